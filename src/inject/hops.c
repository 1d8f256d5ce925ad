/*
 * A context that is parked on a hop has the hop's address in a word of the process's memory. A
 * search of all of it prolongs the stop, so it is only made in a small process.
 */
#include "inject/hops.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "arch/trampoline.h"
#include "base/file.h"
#include "base/memory.h"
#include "inject/room.h"

#define PAGE_IS_IN_USE (UINT64_C(3) << 62) /* present or swapped, in pagemap */
#define MOST_MAPPED_BYTES (UINT64_C(2) << 30)

enum {
    MOST_SEARCHED_BYTES = 32 << 20,
    PAGES_IN_A_READ = 512,
};

struct search {
    const struct process *process;
    const struct hops *hops; /* sorted */
    bool *is_in_use;         /* for each */
    int pagemap_fd;
    uint64_t *page;
    size_t page_bytes;
    size_t searched_bytes;
};

static void note_word(struct search *search, uint64_t word)
{
    const struct hops *hops = search->hops;

    if (word < hops->items[0] || word > vector_last(hops))
        return;

    const uint64_t *hop =
        bsearch(&word, hops->items, hops->count, sizeof(word), vector_compare_first_words);

    if (hop)
        search->is_in_use[hop - hops->items] = true;
}

static bool search_page(struct search *search, uint64_t address)
{
    search->searched_bytes += search->page_bytes;
    if (search->searched_bytes > MOST_SEARCHED_BYTES ||
        !process_read(search->process, address, search->page, search->page_bytes))
        return false;
    for (size_t i = 0; i < search->page_bytes / sizeof(uint64_t); i++)
        note_word(search, search->page[i]);
    return true;
}

static bool search_mapping(struct search *search, const struct mapping *mapping)
{
    uint64_t states[PAGES_IN_A_READ];
    uint64_t end = mapping->end / search->page_bytes;

    for (uint64_t first = mapping->start / search->page_bytes; first < end;
         first += PAGES_IN_A_READ) {
        size_t count = MIN(end - first, (uint64_t)PAGES_IN_A_READ);

        if (pread(search->pagemap_fd, states, count * sizeof(*states),
                  (off_t)(first * sizeof(*states))) != (ssize_t)(count * sizeof(*states)))
            return false;
        for (size_t i = 0; i < count; i++)
            if ((states[i] & PAGE_IS_IN_USE) &&
                !search_page(search, (first + i) * search->page_bytes))
                return false;
    }
    return true;
}

static bool is_sondes(const struct mapping *mapping)
{
    return string_starts_with(mapping->path, "/memfd:sonde-") ||
           string_equals(mapping->path, "anon_inode:bpf-map");
}

/* False unless it was whole. pagemap does not show all the pages of a shared mapping. */
static bool search_memory(struct search *search)
{
    uint64_t mapped_bytes = 0;

    vector_for_each(mapping, &search->process->mappings) {
        if (!(mapping->protection & PROT_WRITE) || is_sondes(mapping))
            continue;
        mapped_bytes += mapping->end - mapping->start;
        if (mapping->is_shared || mapped_bytes > MOST_MAPPED_BYTES ||
            !search_mapping(search, mapping))
            return false;
    }
    return true;
}

static void erase(const struct stopped *stopped, uint64_t hop)
{
    const struct module *module = process_module_at(stopped->process, hop);
    size_t available = 0;
    const uint8_t *padding =
        module ? elf_bytes_at(module->elf, hop - module->bias, &available) : NULL;
    struct error ignored;

    if (padding && available >= TRAMPOLINE_JUMP_BYTES)
        stopped_write(stopped, hop, padding, TRAMPOLINE_JUMP_BYTES, &ignored);
}

void hops_erase(struct stopped *stopped, struct hops *hops)
{
    struct search search = {stopped->process, hops, .page_bytes = getpagesize()};
    struct error ignored;
    char path[PATH_MAX];

    if (hops->count == 0 || room_in_use(stopped->process) > MOST_SEARCHED_BYTES ||
        !process_refresh(stopped->process, &ignored))
        return;
    vector_sort(hops, vector_compare_first_words);
    snprintf(path, sizeof(path), "%s/pagemap", stopped->process->memory_directory);
    search.pagemap_fd = open(path, O_RDONLY | O_CLOEXEC);
    search.is_in_use = memory_alloc(hops->count * sizeof(bool));
    search.page = memory_alloc(search.page_bytes);
    vector_for_each(thread, &stopped->threads)
        note_word(&search, thread->pc);
    if (search_memory(&search))
        for (size_t i = 0; i < hops->count; i++)
            if (!search.is_in_use[i])
                erase(stopped, hops->items[i]);
    free(search.page);
    free(search.is_in_use);
    file_close(&search.pagemap_fd);
}
