/*
 * A stack is known by the texts of its names and its lines, since PHP reuses addresses from request
 * to request. A hash of them all finds its number in a cache, and only a miss goes to the channel.
 */
#include "languages/php/agent/heap/agent.h"

enum {
    CACHE_SLOTS = 1 << 15,
    PROBE_LIMIT = 64,
};

#define NODE_MASK ((UINT64_C(1) << PHP_HEAP_NODE_BITS) - 1)
#define FUNCTION(type, function, member) ZEND_MEMBER(type, function, php_heap_setup.layout.member)
#define EXECUTOR(type, member) \
    ZEND_MEMBER(type, php_heap_setup.executor, php_heap_setup.layout.member)

struct place {
    const struct zend_frame *frame;
    uint64_t function_key;
    uint32_t line;
};

static uint64_t cache[CACHE_SLOTS]; /* the top of a hash, above a stack's number */
static struct place places[PHP_HEAP_DEPTH];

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

/* The VM saves the opline only where it could throw, so the saved one may be stale or garbage. */
static inline uint32_t line_of(const struct zend_frame *frame, const struct zend_opline *opline)
{
    const struct zend_function *function = frame->function;

    if (function->type == FUNCTION_BUILT_IN)
        return 0;
    if (opline && is_opline_of(function, opline))
        return opline->line;
    if (__builtin_expect(is_opline_of(function, frame->opline), true))
        return frame->opline->line;
    opline = EXECUTOR(struct zend_opline *, opline_before_exception);
    return is_opline_of(function, opline) ? opline->line : FUNCTION(uint32_t, function, line_start);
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

static __attribute__((noinline)) uint32_t intern_stack(size_t depth, bool is_cut_short)
{
    struct php_heap_channel *channel = php_heap_setup.channel;
    uint32_t stack = is_cut_short ? PHP_STACK_CUT_SHORT : PHP_STACK_EMPTY;
    bool is_new = false;

    while (stack && depth-- > 0) {
        const struct place *place = &places[depth];
        uint32_t function = intern(channel->function_keys, PHP_HEAP_FUNCTION_BITS,
                                   place->function_key ?: 1, &is_new);
        union php_stack_node node = {.caller = stack, .function = function, .line = place->line};

        if (function && is_new)
            name_function(function, place->frame);
        stack =
            function ? intern(&channel->nodes->whole, PHP_HEAP_NODE_BITS, node.whole, &is_new) : 0;
    }
    return stack ?: PHP_STACK_UNKNOWN;
}

uint32_t stacks_number(const struct zend_opline *opline)
{
    const struct zend_frame *frame = EXECUTOR(struct zend_frame *, current_execute_data);
    uint64_t hash = php_heap_setup.salt;
    size_t depth = 0;

    /* Compiled code keeps the saved opline more up to date than the register. */
    if (LOAD(php_heap_setup.channel->has_jit))
        opline = NULL;
    for (; frame && depth < PHP_HEAP_DEPTH; frame = frame->previous, opline = NULL) {
        const struct zend_function *function = frame->function;

        if (!function || (function->type == FUNCTION_BUILT_IN && !function->name))
            continue;

        struct place place = {frame, key_of(frame), line_of(frame, opline)};

        hash = heap_hash_add(hash, place.function_key + ((uint64_t)place.line << 32));
        places[depth++] = place;
    }
    hash = heap_hash_add(hash, frame != NULL);

    uint64_t *cached = &cache[(hash ^ hash >> 40) % CACHE_SLOTS];

    if (__builtin_expect((*cached ^ hash) > NODE_MASK, false))
        *cached = (hash & ~NODE_MASK) | intern_stack(depth, frame != NULL);
    if ((*cached & NODE_MASK) == PHP_STACK_UNKNOWN)
        ADD(php_heap_setup.channel->drops.counts.stacks, 1);
    return *cached & NODE_MASK;
}
