/*
 * A stack is known by the texts of its names and its lines, since PHP reuses addresses from request
 * to request. A hash of them all finds its number in a cache, and only a miss goes to the channel.
 * Within a request, addresses serve to find a frame's part of that hash again.
 */
#include "languages/php/agent/heap/agent.h"

enum {
    CACHE_SLOTS = 1 << 15,
    KNOWN_FRAME_BITS = 9,
    PROBE_LIMIT = 64,
};

#define NODE_MASK ((UINT64_C(1) << PHP_HEAP_NODE_BITS) - 1)
#define FUNCTION(type, function, member) ZEND_MEMBER(type, function, php_heap_setup.layout.member)
#define EXECUTOR(type, member) \
    ZEND_MEMBER(type, php_heap_setup.executor, php_heap_setup.layout.member)

struct known_frame {
    const struct zend_function *function;
    const struct zend_opline *opline;
    uint64_t hash;
};

static uint64_t cache[CACHE_SLOTS]; /* the top of a hash, above a stack's number */
static struct known_frame known_frames[1 << KNOWN_FRAME_BITS];
static const struct zend_frame *frames[PHP_HEAP_DEPTH]; /* of a stack that is being interned */

static __attribute__((noinline)) uint64_t hash_text(const struct zend_string *string)
{
    uint64_t hash = ZEND_HASH_SEED;

    for (size_t i = 0; i < string->length && i < PHP_HEAP_NAME_BYTES; i++)
        hash = hash * ZEND_HASH_FACTOR + string->text[i];
    return hash;
}

static inline uint64_t hash_of(const struct zend_string *string)
{
    return !string                                     ? 0
           : __builtin_expect(string->hash != 0, true) ? string->hash
                                                       : hash_text(string);
}

static inline const struct zend_string *file_of(const struct zend_function *function)
{
    return function->type == FUNCTION_BUILT_IN ? NULL
                                               : FUNCTION(struct zend_string *, function, filename);
}

/* PHP's hashes of like texts are close together, so each is spread in its own way. */
static inline uint64_t key_of(const struct zend_frame *frame)
{
    const struct zend_function *function = frame->function;

    return hash_of(file_of(function)) * UINT64_C(0xbf58476d1ce4e5b9) +
           (function->name ? hash_of(function->name) * UINT64_C(0x94d049bb133111eb)
                           : frame->previous != NULL) +
           (function->scope ? hash_of(function->scope->name) : 0);
}

static inline bool is_opline_of(const struct zend_function *function, const void *opline)
{
    uint64_t offset = (uintptr_t)opline - FUNCTION(uintptr_t, function, opcodes);

    return offset < FUNCTION(uint32_t, function, last) * sizeof(struct zend_opline) &&
           offset % sizeof(struct zend_opline) == 0;
}

static inline bool is_shown(const struct zend_frame *frame)
{
    return frame->function && (frame->function->type != FUNCTION_BUILT_IN || frame->function->name);
}

/* The VM saves the opline only where it could throw, so the saved one may be stale or garbage. */
static inline const struct zend_opline *running_opline(const struct zend_frame *frame,
                                                       const struct zend_opline *in_register)
{
    const struct zend_function *function = frame->function;

    if (!function || function->type == FUNCTION_BUILT_IN)
        return NULL;

    /* Compiled code keeps the saved one more up to date than the register. */
    return is_opline_of(function, in_register) && !LOAD(php_heap_setup.channel->has_jit)
               ? in_register
               : frame->opline;
}

static uint32_t line_of(const struct zend_function *function, const struct zend_opline *opline)
{
    if (function->type == FUNCTION_BUILT_IN)
        return 0;
    if (!is_opline_of(function, opline))
        opline = EXECUTOR(struct zend_opline *, opline_before_exception);
    return is_opline_of(function, opline) ? opline->line : FUNCTION(uint32_t, function, line_start);
}

/* Closures, trampolines and the code of a file may be freed before the request ends. */
static __attribute__((noinline)) uint64_t hash_frame(const struct zend_frame *frame,
                                                     const struct zend_opline *opline,
                                                     struct known_frame *known)
{
    const struct zend_function *function = frame->function;
    uint64_t hash =
        is_shown(frame) ? key_of(frame) + ((uint64_t)line_of(function, opline) << 32) : 0;

    if (function && function->name &&
        !(function->flags & (php_heap_setup.layout.closure_flag | FUNCTION_IS_TRAMPOLINE)) &&
        (function->type == FUNCTION_BUILT_IN || is_opline_of(function, opline)))
        *known = (struct known_frame){function, opline, hash};
    return hash;
}

void stacks_forget_addresses(void)
{
    for (size_t i = 0; i < 1 << KNOWN_FRAME_BITS; i++)
        known_frames[i] = (struct known_frame){0};
}

/* That of an anonymous class goes on after a NUL. With `out` NULL, it only measures. */
static size_t put_text(char *out, size_t at, const char *text, size_t limit)
{
    for (size_t i = 0; i < limit && i < PHP_HEAP_NAME_BYTES && text[i]; i++, at++)
        if (out)
            out[at] = text[i];
    return at;
}

static size_t put_string(char *out, size_t at, const struct zend_string *string)
{
    return string ? put_text(out, at, string->text, string->length) : at;
}

static size_t put_function(char *out, const struct zend_frame *frame)
{
    const struct zend_function *function = frame->function;
    size_t at = 0;

    if (!function->name)
        at = put_text(out, at, frame->previous ? "{include}" : "{main}", SIZE_MAX);
    else if (function->scope)
        at = put_text(out, put_string(out, at, function->scope->name), "::", SIZE_MAX);
    return put_string(out, put_string(out, at, function->name) + 1, file_of(function)) + 1;
}

static void name_function(uint32_t number, const struct zend_frame *frame)
{
    struct php_heap_channel *channel = php_heap_setup.channel;
    size_t size = put_function(NULL, frame);
    uint64_t start = ADD(channel->text_used, size);

    if (start + size > PHP_HEAP_TEXT_BYTES)
        return;
    put_function(&channel->text[start], frame);
    __atomic_store_n(&channel->function_texts[number], start + 1, __ATOMIC_RELEASE);
}

/* The slot that has this key now. Both tables leave out their first few. 0 if it is too full. */
static uint32_t intern(uint64_t *table, unsigned bits, uint64_t key, bool *is_new)
{
    uint64_t home = heap_mix(key ^ key >> 29) >> (64 - bits);

    for (uint64_t i = 0; i < PROBE_LIMIT; i++) {
        uint32_t slot = (home + i) & ((1U << bits) - 1);

        if (slot < PHP_STACK_FIRST)
            continue;
        *is_new = !LOAD(table[slot]) && CLAIM(table[slot], key);
        if (LOAD(table[slot]) == key)
            return slot;
    }
    return 0;
}

static __attribute__((noinline)) uint32_t intern_stack(const struct zend_frame *top,
                                                       const struct zend_opline *opline)
{
    struct php_heap_channel *channel = php_heap_setup.channel;
    const struct zend_frame *frame = top;
    size_t depth = 0;
    bool is_new = false;

    for (; frame && depth < PHP_HEAP_DEPTH; frame = frame->previous)
        frames[depth++] = frame;

    uint32_t stack = frame ? PHP_STACK_CUT_SHORT : PHP_STACK_EMPTY;

    while (stack && depth-- > 0) {
        frame = frames[depth];
        if (!is_shown(frame))
            continue;

        uint32_t function =
            intern(channel->function_keys, PHP_HEAP_FUNCTION_BITS, key_of(frame) ?: 1, &is_new);
        union php_stack_node node = {
            .caller = stack,
            .function = function,
            .line = line_of(frame->function, frame == top ? opline : frame->opline),
        };

        if (function && is_new)
            name_function(function, frame);
        stack =
            function ? intern(&channel->nodes->whole, PHP_HEAP_NODE_BITS, node.whole, &is_new) : 0;
    }
    return stack ?: PHP_STACK_UNKNOWN;
}

uint32_t stacks_number(const struct zend_opline *in_register)
{
    const struct zend_frame *top = EXECUTOR(struct zend_frame *, current_execute_data);

    if (!top)
        return PHP_STACK_EMPTY;

    const struct zend_opline *top_opline = running_opline(top, in_register);
    const struct zend_opline *opline = top_opline;
    const struct zend_frame *frame = top;
    uint64_t hash = php_heap_setup.salt;

    for (size_t depth = 1;; depth++, opline = frame->opline) {
        uint64_t addresses = (uintptr_t)frame->function + (uintptr_t)opline;
        struct known_frame *known = &known_frames[heap_mix(addresses) >> (64 - KNOWN_FRAME_BITS)];
        bool is_known = known->function == frame->function && known->opline == opline;

        hash = heap_hash_add(hash, __builtin_expect(is_known, true)
                                       ? known->hash
                                       : hash_frame(frame, opline, known));
        if (!(frame = frame->previous) || depth == PHP_HEAP_DEPTH)
            break;
    }
    hash = heap_hash_add(hash, frame != NULL);

    uint64_t *cached = &cache[(hash ^ hash >> 40) % CACHE_SLOTS];

    if (__builtin_expect((*cached ^ hash) > NODE_MASK, false))
        *cached = (hash & ~NODE_MASK) | intern_stack(top, top_opline);
    if ((*cached & NODE_MASK) == PHP_STACK_UNKNOWN)
        ADD(php_heap_setup.channel->drops.counts.stacks, 1);
    return *cached & NODE_MASK;
}
