/* The tracing JIT's table of what it has compiled, which sonde finds and the agent reads. */
#pragma once

#include <stdbool.h>

#include "languages/php/abi/zend.h"

enum {
    PHP_TRACE_LIMIT = 1 << 14,
};

/* The start of a zend_jit_trace_info. The first of the table has only the count, as its id. */
struct zend_trace {
    uint32_t id;
    uint32_t root;   /* its own id, unless it is a side trace */
    uint32_t parent; /* whose exit it begins at */
    uint32_t link;   /* the root that it ends by jumping to, or 0 */
    uint32_t exit_count;
    uint32_t side_count; /* of a root */
    uint32_t code_bytes;
    uint32_t rest[5];
    uint64_t function; /* this and the next, of a root */
    uint64_t opline;
    uint64_t code;
    uint64_t exits;
    uint64_t stack_map;
};

/* Addresses that a whole pool shares. */
struct php_traces {
    uint64_t table; /* or 0, if the agent must do without */
    uint64_t trace_bytes;
    uint64_t cache_start;
    uint64_t buffer_start; /* of the JIT. The cache ends here */
    uint64_t buffer_end;
    uint64_t first_code; /* before it lie the JIT's stubs, such as those that count calls */
};

static inline bool php_traces_is_cached(const struct php_traces *traces, uint64_t address,
                                        uint64_t bytes)
{
    return address >= traces->cache_start && address < traces->buffer_start &&
           bytes <= traces->buffer_start - address && address % sizeof(uint64_t) == 0;
}

static inline bool php_traces_is_code(const struct php_traces *traces, uint64_t address,
                                      uint64_t bytes)
{
    return address >= traces->buffer_start && address < traces->buffer_end &&
           bytes <= traces->buffer_end - address;
}

static inline bool php_traces_is_sound(const struct php_traces *traces,
                                       const struct zend_trace *trace, uint32_t id)
{
    bool is_root = trace->root == id;

    return trace->id == id && trace->root > 0 && trace->root <= id && trace->parent < id &&
           trace->link <= id && is_root == (trace->parent == 0) &&
           php_traces_is_code(traces, trace->code, trace->code_bytes) &&
           (!is_root || php_traces_is_cached(traces, trace->opline, sizeof(struct zend_opline)));
}
