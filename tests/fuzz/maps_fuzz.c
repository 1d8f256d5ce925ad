/* Any text as /proc/PID/maps gives mappings that are in order and don't overlap. */
#include <assert.h>

#include "process/mappings.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct mappings mappings = {0};
    uint64_t end = 0;

    mappings_parse(arena_substring(&arena, (const char *)data, size), &arena, &mappings);
    vector_for_each(mapping, &mappings) {
        assert(end <= mapping->start && mapping->start < mapping->end && mapping->path);
        end = mapping->end;
    }
    vector_close(&mappings);
    arena_close(&arena);
    return 0;
}
