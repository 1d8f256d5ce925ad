/*
 * Writes trampolines. Every moved instruction has a nop in front, whether or not it is probed now,
 * as it may be later. With no uprobe on them the trampolines do just what the code did, which is
 * all that a killed sonde leaves behind.
 */
#include "providers/pid/fast/area.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "inject/mapping.h"
#include "providers/uprobe/uprobe.h"

struct assembly {
    struct area *area;
    size_t next_hook;
};

static int compare_hooks(const void *left, const void *right)
{
    return vector_compare_first_words(left, right)
               ?: (int)((const struct hook *)left)->rank - (int)((const struct hook *)right)->rank;
}

/* The kernel only speeds up a nop that lies within one page. */
static size_t append_nop(struct text *code)
{
    const struct code_bytes *nop = uprobe_best_nop();
    size_t page = getpagesize();

    while (page - code->length % page < nop->size)
        trampoline_append_nop(code);
    text_append(code, nop->bytes, nop->size);
    return code->length - nop->size;
}

static uint64_t append_hooks(void *context, const struct patch_copy *copy,
                             const struct instruction *in, const void *bytes, struct code *code)
{
    struct assembly *assembly = context;
    struct area *area = assembly->area;
    uint64_t start = code_here(code);

    if (copy == area->patcher.copies.items)
        assembly->next_hook = area->moved.count = 0;
    for (; assembly->next_hook < area->hooks.count; assembly->next_hook++) {
        const struct hook *hook = &area->hooks.items[assembly->next_hook];

        if (hook->address > copy->address)
            break;
        if (hook->address == copy->address)
            trampoline_append_call(&code->bytes, code_here(code), &hook->call, in, bytes);
    }
    vector_push(&area->moved, {copy->address, append_nop(&code->bytes)});
    return start;
}

static bool write_trampolines(struct area *area, struct error *error)
{
    struct code code = {area->address};
    bool ok = (patcher_assemble(&area->patcher, &code, append_hooks, &(struct assembly){area}) ||
               error_set(error, "%s is too large for a jump to cross", area->module->name)) &&
              (file_write_all(area->fd, code.bytes.bytes, code.bytes.length) ||
               error_set_errno(error, "can't write trampolines"));

    text_close(&code.bytes);
    return ok;
}

static bool map_trampolines(struct area *area, struct stopped *stopped, struct error *error)
{
    size_t size = patcher_measure(&area->patcher, append_hooks, &(struct assembly){area});
    struct mapping_part part = {.size = ALIGN_UP(size, (size_t)getpagesize()),
                                .protection = PROT_READ | PROT_EXEC};

    area->fd = mapping_create_file("fastprobes", part.size, error);
    if (area->fd < 0 ||
        !mapping_reserve(stopped, part.size, area->module->start, &area->address, error))
        return false;
    snprintf(area->path, sizeof(area->path), "/proc/self/fd/%d", area->fd);
    part.address = area->address;
    return write_trampolines(area, error) && mapping_add(stopped, area->fd, &part, 1, error);
}

bool area_map(struct area *area, struct stopped *stopped, struct error *error)
{
    vector_sort(&area->hooks, compare_hooks);
    if (area->patcher.jumps.count == 0 || map_trampolines(area, stopped, error))
        return true;
    area->patcher.jumps.count = area->moved.count = 0;
    return false;
}

const struct moved *area_find(const struct area *area, uint64_t address)
{
    return area->moved.count == 0 ? NULL
                                  : bsearch(&address, area->moved.items, area->moved.count,
                                            sizeof(struct moved), vector_compare_first_words);
}

void area_close(struct area *area)
{
    file_close(&area->fd);
    patcher_close(&area->patcher);
    vector_close(&area->hooks);
    vector_close(&area->moved);
}
