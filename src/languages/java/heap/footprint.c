/*
 * From pagemap, since smaps would keep the process from mapping memory for 10 ms a gigabyte. Of a
 * large heap, only so many stretches are looked at.
 */
#include "languages/java/heap/footprint.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/procfs.h"

enum {
    PAGES_IN_A_STRETCH = 512,
    MOST_STRETCHES = 512,
    PRESENT_BIT = 63,
};

struct range {
    uint64_t start;
    uint64_t end;
};

static uint64_t resident_bytes(int pagemap, uint64_t start, uint64_t end, uint64_t stride)
{
    uint64_t page_bytes = getpagesize();
    uint64_t entries[PAGES_IN_A_STRETCH];
    uint64_t bytes = 0;

    for (uint64_t page = start / page_bytes; page < end / page_bytes; page += stride) {
        uint64_t pages = MIN(stride, end / page_bytes - page);
        size_t count = MIN(pages, COUNT_OF(entries));
        uint64_t present = 0;

        if (pread(pagemap, entries, count * sizeof(*entries), (off_t)(page * sizeof(*entries))) !=
            (ssize_t)(count * sizeof(*entries)))
            break;
        for (size_t i = 0; i < count; i++)
            present += entries[i] >> PRESENT_BIT;
        bytes += present * pages / MAX(count, 1) * page_bytes;
    }
    return bytes;
}

void footprint_measure(const struct process *process, uint64_t start, uint64_t end,
                       struct runtime_figures *out)
{
    VECTOR(struct range) ranges = {0};
    char path[sizeof(process->memory_directory) + sizeof("/pagemap")];
    struct text maps = {0};

    snprintf(path, sizeof(path), "%s/pagemap", process->memory_directory);

    int pagemap = open(path, O_RDONLY | O_CLOEXEC);

    if (procfs_read(&maps, "%s/maps", process->memory_directory) && maps.length > 0)
        *out = (struct runtime_figures){0};
    for (const char *line = text_string(&maps); strchr(line, '\n'); line = strchr(line, '\n') + 1) {
        char *rest;
        uint64_t low = strtoull(line, &rest, 16);
        uint64_t high = strtoull(rest + 1, &rest, 16);
        struct range range = {MAX(low, start), MIN(high, end)};

        if (range.start < range.end && string_starts_with(rest, " rw-p")) {
            vector_push(&ranges, range);
            out->committed += range.end - range.start;
        }
    }

    uint64_t stride = MAX(out->committed / getpagesize() / MOST_STRETCHES, PAGES_IN_A_STRETCH);

    vector_for_each(range, &ranges)
        out->resident += resident_bytes(pagemap, range->start, range->end, stride);
    vector_close(&ranges);
    text_close(&maps);
    file_close(&pagemap);
}
