/*
 * Every way into PHP's allocator, inlined or not, first tests one flag of the heap, and calls the
 * custom handlers if it is set. Ours pass each call on to the same heap, so its blocks, figures and
 * limit stay what they were. But PHP takes the flag to mean that the heap is not in use: it would
 * not reset it after a request, not collect it at the limit, and not know its pointers. So the flag
 * is off while the allocator runs, and while the functions that sonde has wrapped do.
 */
#include <string.h>

#include "agents/common/gaps.h"
#include "languages/php/agent/heap/agent.h"
#include "languages/php/agent/heap/arch/opline.h"

enum {
    FIRST_WORD_AFTER_BINS = 34,
    HEAP_WORDS = 48,
};

AGENT_EXPORT struct php_heap_setup php_heap_setup;
AGENT_EXPORT struct php_heap_found php_heap_found;

static int64_t bytes_until_sample;
static bool is_watching; /* this request, as far as the agent knows */

static inline volatile int *flag_of(uint64_t *heap)
{
    return (volatile int *)heap;
}

static inline bool has_gone(void)
{
    return __builtin_expect(sonde_has_gone(&php_heap_setup.channel->liveness), false);
}

/* In this order, the flag ends up off wherever a sonde that leaves has stopped the thread. */
static inline bool raise_flag(uint64_t *heap)
{
    *flag_of(heap) = 1;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (!has_gone())
        return true;
    *flag_of(heap) = 0;
    return false;
}

static int64_t next_gap(void)
{
    php_heap_setup.seed += heap_mix(1);
    return gap_from(php_heap_setup.seed, php_heap_setup.sample_bytes);
}

static __attribute__((noinline)) void *record(void *block, uint64_t size, const void *opline)
{
    bytes_until_sample = php_heap_setup.sample_bytes ? next_gap() : 0;

    const struct php_heap_sender *sender = block ? blocks_sender() : NULL;

    if (sender) {
        __builtin_prefetch(&sender->nursery[php_nursery_index((uintptr_t)block)], 1);
        blocks_add((uintptr_t)block, size, stacks_number(opline));
    } else if (block) {
        ADD(php_heap_setup.channel->untracked_requests, 1);
        *flag_of(php_heap_found.heap) = is_watching = false;
    }
    return block;
}

static inline void *count(void *block, uint64_t size, const void *opline)
{
    bytes_until_sample -= (int64_t)size;
    return __builtin_expect(bytes_until_sample < 0, false) ? record(block, size, opline) : block;
}

/* At the memory limit the call may never return, and the flag is off until the next request. */
static void *on_allocate(size_t size)
{
    const void *opline = opline_in_register();
    uint64_t *heap = php_heap_found.heap;
    uint64_t used = heap[PHP_HEAP_USED_WORD];

    *flag_of(heap) = 0;

    void *block = php_heap_setup._zend_mm_alloc(heap, size);

    return raise_flag(heap) ? count(block, heap[PHP_HEAP_USED_WORD] - used, opline) : block;
}

static __attribute__((noinline)) void remove_and_free(void *block)
{
    if (has_gone())
        *flag_of(php_heap_found.heap) = 0;
    else
        blocks_remove((uintptr_t)block);
    php_heap_setup._zend_mm_free(php_heap_found.heap, block);
}

static void on_free(void *block)
{
    if (has_gone() || __builtin_expect(blocks_may_have((uintptr_t)block), false))
        remove_and_free(block);
    else
        php_heap_setup._zend_mm_free(php_heap_found.heap, block);
}

static void *on_reallocate(void *old, size_t size)
{
    const void *opline = opline_in_register();
    uint64_t *heap = php_heap_found.heap;
    uint64_t used = heap[PHP_HEAP_USED_WORD];

    *flag_of(heap) = 0;

    void *block = php_heap_setup._zend_mm_realloc(heap, old, size);
    bool has_changed = block && (block != old || heap[PHP_HEAP_USED_WORD] != used);
    uint64_t new_size = has_changed ? php_heap_setup._zend_mm_block_size(heap, block) : 0;

    if (!raise_flag(heap) || !has_changed)
        return block;
    if (blocks_may_have((uintptr_t)old))
        blocks_remove((uintptr_t)old);
    return count(block, new_size, opline);
}

/* Lowers the flag if it is ours: an extension may have put its handlers in our place. */
static bool hide(void)
{
    uint64_t *heap = php_heap_found.heap;
    void *allocate = NULL, *release, *reallocate;

    if (heap && *flag_of(heap))
        php_heap_setup.zend_mm_get_custom_handlers(heap, &allocate, &release, &reallocate);
    if (allocate != on_allocate)
        return false;
    *flag_of(heap) = 0;
    return true;
}

static bool find_figures(uint64_t *heap)
{
    if (heap[PHP_HEAP_USED_WORD] != php_heap_setup.zend_memory_usage(false))
        return false;
    for (size_t word = FIRST_WORD_AFTER_BINS; !php_heap_found.committed_word && word < HEAP_WORDS;
         word++)
        if (heap[word] == php_heap_setup.zend_memory_usage(true))
            php_heap_found.committed_word = word;
    return php_heap_found.committed_word != 0;
}

/* Leaves the flag off. */
static enum php_heap_join_result set_handlers(void)
{
    uint64_t *heap = php_heap_setup.zend_mm_get_heap();

    if (!heap)
        return PHP_HEAP_IS_YET_TO_COME;
    hide();
    if (*flag_of(heap) || (php_heap_found.heap && php_heap_found.heap != heap))
        return PHP_HEAP_HAS_OTHER_HANDLERS;
    if (!find_figures(heap))
        return PHP_HEAP_IS_UNKNOWN;
    php_heap_found.heap = heap;
    php_heap_setup.zend_mm_set_custom_handlers(heap, on_allocate, on_free, on_reallocate);
    if (*flag_of(heap) != 1) {
        php_heap_setup.zend_mm_set_custom_handlers(heap, NULL, NULL, NULL);
        return PHP_HEAP_IS_UNKNOWN;
    }
    *flag_of(heap) = 0;
    is_watching = true;
    stacks_forget_addresses();
    return PHP_HEAP_JOINED;
}

static uint64_t call_hidden(enum php_heap_wrapped function, uint64_t argument)
{
    bool was_hidden = hide();
    uint64_t result = php_heap_setup.originals[function](argument, 0);

    if (was_hidden)
        raise_flag(php_heap_found.heap);
    return result;
}

#define DECLARE_WRAPPER(name, count) \
    AGENT_EXPORT uint64_t wrap_##name(uint64_t first, uint64_t second);
PHP_HEAP_WRAPPED(DECLARE_WRAPPER)

#define DEFINE_HIDING_WRAPPER(name)                       \
    uint64_t wrap_##name(uint64_t first, uint64_t second) \
    {                                                     \
        (void)second;                                     \
        return call_hidden(WRAPPED_##name, first);        \
    }
DEFINE_HIDING_WRAPPER(is_zend_mm)
DEFINE_HIDING_WRAPPER(is_zend_ptr)
DEFINE_HIDING_WRAPPER(zend_mm_gc)
DEFINE_HIDING_WRAPPER(_zend_mem_block_size)

static void stop_watching(void)
{
    if (!hide() && is_watching)
        ADD(php_heap_setup.channel->partial_requests, 1);
    is_watching = false;
}

/* The request that preloads ends like a script, but PHP's startup then resets the heap again. */
static bool script_has_ended(bool is_for_good)
{
    struct php_heap_identity *identity = php_heap_setup.identity;

    if (!identity->sender)
        return false;
    if (identity->sender->has_ended && !is_for_good && identity->resets_since_end++ > 0)
        identity->resets_since_end = identity->sender->has_ended = false;
    return identity->sender->has_ended;
}

/* PHP calls this at the end of its startup too, which is where a command is first watched. */
uint64_t wrap_shutdown_memory_manager(uint64_t first, uint64_t second)
{
    bool is_for_good = (uint8_t)second;

    stop_watching();
    if (is_for_good)
        php_heap_found.heap = NULL;
    php_heap_setup.originals[WRAPPED_shutdown_memory_manager](first, second);
    if (has_gone() || script_has_ended(is_for_good))
        return 0;
    blocks_reset();
    if (is_for_good)
        return 0;
    if (set_handlers() == PHP_HEAP_JOINED)
        raise_flag(php_heap_found.heap);
    else
        ADD(php_heap_setup.channel->untracked_requests, 1);
    return 0;
}

/* A script's process has only the one request, and what that held at its end is the answer. */
uint64_t wrap_php_call_shutdown_functions(uint64_t first, uint64_t second)
{
    php_heap_setup.originals[WRAPPED_php_call_shutdown_functions](first, second);

    const char *server = *php_heap_setup.sapi_module;
    const uint64_t *heap = php_heap_found.heap;

    if (has_gone() || !heap || strlen(server) != strlen("cli") || memcmp(server, "cli", 3) != 0)
        return 0;
    stop_watching();

    struct php_heap_sender *sender = blocks_sender();

    if (sender) {
        sender->used_bytes = heap[PHP_HEAP_USED_WORD];
        sender->committed_bytes = heap[php_heap_found.committed_word];
        sender->has_ended = true;
    }
    return 0;
}

enum php_heap_join_result php_heap_join(void);
void php_heap_leave(void);

/* sonde raises the flag itself, once the wrappers are in place. */
AGENT_EXPORT enum php_heap_join_result php_heap_join(void)
{
    php_heap_found.heap = php_heap_setup.zend_mm_get_heap();
    *php_heap_setup.identity = (struct php_heap_identity){0};
    bytes_until_sample = next_gap();
    is_watching = false;
    blocks_sender();
    return set_handlers();
}

AGENT_EXPORT void php_heap_leave(void)
{
    if (php_heap_found.heap == php_heap_setup.zend_mm_get_heap())
        hide();
}
