/* See traces.h. One of opcache's variables points to the table, which is known by its contents. */
#include "languages/php/provider/traces.h"

#include <string.h>
#include <sys/mman.h>

#include "languages/php/provider/obstacles.h"
#include "languages/php/zend/tables.h"

enum {
    TRACE_MAX_BYTES = 128,
    VARIABLE_BYTES = 1 << 20, /* searched, of one mapping */
};

/* Code names a lower address in four bytes, which can't be told from other numbers. */
#define LOWEST_CACHE (UINT64_C(1) << 32)

static bool find_cache(const struct process *process, struct php_traces *traces)
{
    for (size_t i = 1; i < process->mappings.count; i++) {
        const struct mapping *cache = &process->mappings.items[i - 1];
        const struct mapping *buffer = &process->mappings.items[i];

        if (php_obstacles_is_cache(cache) && php_obstacles_is_cache(buffer) &&
            (buffer->protection & PROT_EXEC) && (cache->protection & PROT_WRITE) &&
            cache->end == buffer->start && cache->inode == buffer->inode) {
            *traces = (struct php_traces){.cache_start = cache->start,
                                          .buffer_start = buffer->start,
                                          .buffer_end = buffer->end};
            return cache->start >= LOWEST_CACHE;
        }
    }
    return false;
}

static bool has_sound_traces(const struct process *process, struct php_traces *traces,
                             uint32_t count)
{
    for (uint32_t id = 1; id < count; id++) {
        struct zend_trace trace;

        if (!process_read(process, traces->table + id * traces->trace_bytes, &trace,
                          sizeof(trace)) ||
            !php_traces_is_sound(traces, &trace, id))
            return false;
        if (id == 1)
            traces->first_code = trace.code;
    }
    return true;
}

static bool is_table(const struct process *process, struct php_traces *traces)
{
    uint32_t count;

    if (!php_traces_is_cached(traces, traces->table, sizeof(count)) ||
        !process_read(process, traces->table, &count, sizeof(count)) || count < 2 ||
        count > PHP_TRACE_LIMIT)
        return false;
    for (traces->trace_bytes = sizeof(struct zend_trace); traces->trace_bytes <= TRACE_MAX_BYTES;
         traces->trace_bytes += sizeof(uint64_t))
        if (has_sound_traces(process, traces, count))
            return true;
    return false;
}

static bool search_variables(const struct process *process, const struct mapping *mapping,
                             struct php_traces *traces)
{
    uint64_t words[512];

    for (uint64_t at = mapping->start; at < mapping->end && at - mapping->start < VARIABLE_BYTES &&
                                       process_read(process, at, words, sizeof(words));
         at += sizeof(words)) {
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            traces->table = words[i];
            if (is_table(process, traces))
                return true;
        }
    }
    return false;
}

/*
 * A later version may spell addresses in other ways. And a reset of opcache would leave a preloaded
 * function that is barred with its void traces.
 */
static bool can_tell_traces_apart(const struct php_runtime *runtime)
{
    char preloaded[8];

    php_tables_read_setting(runtime, "opcache.preload", preloaded, sizeof(preloaded));
    return php_obstacles_read_jit(runtime) == PHP_JIT_TRACES && !*preloaded &&
           php_obstacles_has_sound_traces(runtime) && runtime->layout->api <= PHP_API_8_5;
}

struct php_traces php_traces_find(const struct php_runtime *runtime)
{
    const struct process *process = runtime->process;
    struct php_traces traces;
    bool may_be_opcaches = false;

    if (!can_tell_traces_apart(runtime) || !find_cache(process, &traces))
        return (struct php_traces){0};

    vector_for_each(mapping, &process->mappings) {
        if (*mapping->path) /* a file's zeroed variables follow it without a name */
            may_be_opcaches =
                mapping->module == runtime->module || strstr(mapping->path, "opcache");
        if (may_be_opcaches && (mapping->protection & PROT_WRITE) &&
            search_variables(process, mapping, &traces))
            return traces;
    }
    return (struct php_traces){0};
}
