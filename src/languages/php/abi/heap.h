/*
 * What `sonde leaks` shares with the agent that watches PHP's allocator. One program and its forks
 * use one channel, perhaps as several users, so neither side trusts what it reads there.
 *
 *     struct php_heap_channel | ring of events | a struct php_heap_sender for each tag
 *
 * Most blocks die young, so a new one goes to its process's nursery, and is sent only when another
 * takes its place there. What is outstanding is what has been sent, and what is in the nursery.
 */
#pragma once

#include "abi/heap/drops.h"
#include "abi/heap/ring.h"
#include "languages/php/abi/zend.h"

enum {
    PHP_HEAP_NURSERY_SLOTS = 1 << 13,
    PHP_HEAP_WORD_COUNT_BITS = 15, /* a block that is too large for them is sent at once */
    PHP_HEAP_NODE_BITS = 20,
    PHP_HEAP_FUNCTION_BITS = 17,
    PHP_HEAP_TEXT_BYTES = 8 << 20,
    PHP_HEAP_NAME_BYTES = 512, /* of a class, a function or a file; more is cut off */
    PHP_HEAP_DEPTH = 256,
    PHP_HEAP_SENDER_LIMIT = 1024,

    /* A stack's number is that of its innermost node, or one of these. */
    PHP_STACK_EMPTY = 1,
    PHP_STACK_CUT_SHORT,
    PHP_STACK_UNKNOWN,
    PHP_STACK_FIRST,

    /* Beside EVENT_ALLOCATE and EVENT_RELEASE. */
    PHP_EVENT_PROMOTE = EVENT_POOL_ALLOCATE, /* its size is an age in ticks, above a word count */
    PHP_EVENT_RESET = EVENT_EXIT,            /* a request has ended */
};

struct php_young_block {
    uint64_t address : HEAP_ADDRESS_BITS; /* 0 if the slot is empty */
    uint64_t words : PHP_HEAP_WORD_COUNT_BITS;
    uint64_t has_older : 1; /* a block that belongs in this slot has been sent */
    uint32_t stack;
    uint32_t tick;
};

static inline size_t php_nursery_index(uint64_t address)
{
    return (address >> 3 ^ address >> 16) % PHP_HEAP_NURSERY_SLOTS;
}

/* Of one process. */
struct php_heap_sender {
    _Alignas(HEAP_PAGE_BYTES) struct php_young_block nursery[PHP_HEAP_NURSERY_SLOTS];
    uint32_t owes_reset; /* the ring had no room for that, and nothing has been sent since */

    /* A script of the command line has run, and the rest is left as it was then. */
    uint32_t has_ended;
    uint64_t used_bytes;
    uint64_t committed_bytes;
};

/* Stacks make a tree. */
union php_stack_node {
    uint64_t whole; /* 0 if the slot is empty */
    struct {
        uint64_t caller : PHP_HEAP_NODE_BITS;
        uint64_t function : PHP_HEAP_FUNCTION_BITS;
        uint64_t line : 64 - PHP_HEAP_NODE_BITS - PHP_HEAP_FUNCTION_BITS;
    };
};

struct php_heap_channel {
    struct liveness liveness;

    /* From sonde. */
    uint32_t tick;
    uint32_t has_jit;

    struct heap_ring_ends ends;
    _Alignas(64) uint64_t partial_requests;
    uint64_t untracked_requests;
    uint32_t text_used;
    uint32_t claims_made;
    _Alignas(64) uint32_t claims[PHP_HEAP_SENDER_LIMIT]; /* by tag; 0 if it is free */
    struct heap_drops drops;

    /* Hash tables. A function's text is its name and then its file, each with a NUL. */
    _Alignas(HEAP_PAGE_BYTES) union php_stack_node nodes[1 << PHP_HEAP_NODE_BITS];
    uint64_t function_keys[1 << PHP_HEAP_FUNCTION_BITS];
    uint32_t function_texts[1 << PHP_HEAP_FUNCTION_BITS]; /* 1 + where it starts, or 0 */
    char text[PHP_HEAP_TEXT_BYTES];

    _Alignas(HEAP_PAGE_BYTES) union heap_slot ring[];
};

static inline struct heap_ring php_heap_ring(struct php_heap_channel *channel, uint64_t bits)
{
    return (struct heap_ring){&channel->liveness, &channel->ends, channel->ring, bits};
}

static inline struct php_heap_sender *php_heap_senders(struct php_heap_channel *channel,
                                                       uint64_t ring_bits)
{
    return (struct php_heap_sender *)&channel->ring[UINT64_C(1) << ring_bits];
}

/* In a page that is zeroes again in a child of fork, which then claims a tag of its own. */
struct php_heap_identity {
    struct php_heap_sender *sender;
    uint32_t tag;
    uint32_t claim;
    uint32_t resets_since_end;

    /* A bit for each slot of the nursery that is not all clear. It spares most frees a cache miss.
     */
    uint64_t used_slots[PHP_HEAP_NURSERY_SLOTS / 64];
};

_Static_assert(sizeof(struct php_heap_identity) <= HEAP_PAGE_BYTES, "sonde maps one page");

/* X(exported name, type) for all that the agent calls. A heap is as good as an array of words. */
#define PHP_HEAP_IMPORTS(X)                                                         \
    X(zend_mm_get_heap, uint64_t *(*)(void))                                        \
    X(_zend_mm_alloc, void *(*)(uint64_t *, size_t))                                \
    X(_zend_mm_free, void (*)(uint64_t *, void *))                                  \
    X(_zend_mm_realloc, void *(*)(uint64_t *, void *, size_t))                      \
    X(_zend_mm_block_size, size_t (*)(uint64_t *, void *))                          \
    X(zend_mm_set_custom_handlers, void (*)(uint64_t *, void *, void *, void *))    \
    X(zend_mm_get_custom_handlers, void (*)(uint64_t *, void **, void **, void **)) \
    X(zend_memory_usage, size_t (*)(int))                                           \
    X(sapi_module, const char **)

/*
 * X(exported name, parameter count) for what is patched to lead to the agent's wrap_NAME. All but
 * the last would act otherwise if they saw the custom handlers.
 */
#define PHP_HEAP_WRAPPED(X)       \
    X(shutdown_memory_manager, 2) \
    X(is_zend_mm, 0)              \
    X(is_zend_ptr, 1)             \
    X(zend_mm_gc, 1)              \
    X(_zend_mem_block_size, 1)    \
    X(php_call_shutdown_functions, 0)

enum php_heap_wrapped {
#define PHP_DECLARE_WRAPPED(name, count) WRAPPED_##name,
    PHP_HEAP_WRAPPED(PHP_DECLARE_WRAPPED) PHP_HEAP_WRAPPED_COUNT,
#undef PHP_DECLARE_WRAPPED
};

/* sonde fills in the agent's `php_heap_setup`, and then calls php_heap_join. */
struct php_heap_setup {
    struct php_heap_channel *channel;
    struct php_heap_identity *identity;
    uint64_t sample_bytes;
#define PHP_DECLARE_IMPORT(name, ...) __typeof__(__VA_ARGS__) name;
    PHP_HEAP_IMPORTS(PHP_DECLARE_IMPORT)
#undef PHP_DECLARE_IMPORT
    uint64_t (*originals[PHP_HEAP_WRAPPED_COUNT])(uint64_t, uint64_t);
    uint64_t channel_bytes;
    uint64_t ring_bits;
    uint64_t sender_limit;
    uint64_t seed;
    uint64_t salt;         /* of the hashes of stacks, whose numbers hold only in this channel */
    bool sends_everything; /* and has no use for the nursery */
    const char *executor;
    struct php_layout layout;
};

enum {
    PHP_HEAP_USED_WORD = 2, /* of a heap: memory_get_usage() */
};

/* The agent's `php_heap_found`, for sonde to read. */
struct php_heap_found {
    uint64_t *heap; /* or NULL. It starts with an int that says whether it has custom handlers */
    uint64_t committed_word; /* memory_get_usage(true) */
};

enum php_heap_join_result {
    PHP_HEAP_JOINED,
    PHP_HEAP_IS_YET_TO_COME,
    PHP_HEAP_HAS_OTHER_HANDLERS,
    PHP_HEAP_IS_UNKNOWN,
};
