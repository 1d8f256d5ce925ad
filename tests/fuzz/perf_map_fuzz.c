/* Any bytes as a perf map give the same symbols however they are split, and each can be found. */
#include <assert.h>

#include "stacks/perf_map.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    struct perf_map whole = {0};
    struct perf_map split = {0};

    perf_map_add(&whole, bytes, size);
    perf_map_add(&split, bytes, size / 2);
    perf_map_find(&split, 0);
    perf_map_add(&split, bytes + size / 2, size - size / 2);
    assert(whole.count == split.count);
    vector_for_each(symbol, &whole) {
        const struct perf_symbol *found = perf_map_find(&split, symbol->start);

        assert(found && found->order >= symbol->order);
    }
    perf_map_close(&whole);
    perf_map_close(&split);
    return 0;
}
