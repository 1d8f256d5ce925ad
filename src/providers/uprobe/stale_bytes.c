/* See stale_bytes.h. */
#include "providers/uprobe/stale_bytes.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/breakpoint.h"
#include "base/clock.h"
#include "base/file.h"
#include "providers/uprobe/uprobe.h"

enum {
    PAGE_BYTES = 4096,
    MOST_NAPS = 300,
};

enum task {
    COUNT_BREAKPOINTS,
    REMOVE_BREAKPOINTS,
    RESTORE_ALL_ELSE,
};

static size_t restore_page(const struct module *module, int memory_fd, uint64_t page,
                           enum task task)
{
    size_t unit = breakpoint_instruction.size;
    uint8_t copy[PAGE_BYTES];
    size_t skipped = 0;
    size_t size;
    size_t count = 0;

    /* Some linkers start the code in the middle of a page. */
    while (skipped < PAGE_BYTES && !elf_is_code(module->elf, page + skipped - module->bias))
        skipped += unit;

    const uint8_t *original = elf_bytes_at(module->elf, page + skipped - module->bias, &size);

    size = MIN(size, PAGE_BYTES - skipped);
    if (size == 0 || !process_read(module->process, page + skipped, copy, size) ||
        memcmp(copy, original, size) == 0)
        return 0;
    for (size_t at = 0; at + unit <= size; at += unit) {
        bool is_breakpoint = memcmp(copy + at, breakpoint_instruction.bytes, unit) == 0;

        if (is_breakpoint == (task != RESTORE_ALL_ELSE) &&
            memcmp(copy + at, original + at, unit) != 0 &&
            (task == COUNT_BREAKPOINTS ||
             pwrite(memory_fd, original + at, unit, (off_t)(page + skipped + at)) > 0))
            count++;
    }
    return count;
}

static size_t restore(const struct module *module, uint64_t start, uint64_t end, enum task task)
{
    char path[64];
    size_t count = 0;

    snprintf(path, sizeof(path), "%s/mem", module->process->memory_directory);

    int fd = open(path, O_WRONLY | O_CLOEXEC);

    for (uint64_t page = start; page < end; page += PAGE_BYTES) {
        const struct mapping *mapping = process_mapping_at(module->process, page);

        if (mapping && (mapping->protection & PROT_EXEC))
            count += restore_page(module, fd, page, task);
    }
    file_close(&fd);
    return count;
}

size_t stale_bytes_remove_breakpoints(const struct module *module, uint64_t start, uint64_t end)
{
    return restore(module, start, end, REMOVE_BREAKPOINTS);
}

/* A close waits for the thread that the loader's probe holds, but the breakpoints go before that.
 */
void stale_bytes_drop_links(const struct module *module, struct links *links)
{
    uprobe_close_in_background(links);
    for (unsigned naps = 0; naps < MOST_NAPS; naps++) {
        clock_sleep_ns(NS_PER_MS);
        if (restore(module, module->start, module->end, COUNT_BREAKPOINTS) == 0)
            break;
    }
    restore(module, module->start, module->end, RESTORE_ALL_ELSE);
}
