/* The names that a JIT compiler gives its code, in lines of "START SIZE NAME" in /tmp/perf-PID.map.
 */
#pragma once

#include "base/notice.h"
#include "base/text.h"
#include "process/process.h"

struct perf_symbol {
    uint64_t start;
    uint64_t end;
    uint64_t reach; /* the highest end of this symbol and all before it */
    size_t order;   /* of its line */
    const char *name;
};

/* A zeroed one is empty. */
struct perf_map {
    VECTOR_OF(struct perf_symbol);
    size_t sorted_count;
    size_t line_count;
    size_t name_bytes;
    bool has_lost_lines; /* the oldest, to the limits */
    uint64_t consumed_bytes;
    struct text partial_line;
    struct arena names;
};

/* Reads what has been appended since. A file that belongs to a third user is ignored. */
void perf_map_update(struct perf_map *map, const struct process *process,
                     const struct notifier *notifier);

/* Takes the next bytes of the file, which may end in the middle of a line. */
void perf_map_add(struct perf_map *map, const char *bytes, size_t size);

/* Of the symbols that cover the address, the one written last; or NULL. */
const struct perf_symbol *perf_map_find(struct perf_map *map, uint64_t address);
void perf_map_close(struct perf_map *map);
