/*
 * Lets go of processes, files and unwind tables. An id may be kept anywhere, even in a script's
 * variable, so stacks stay, and their frames are named before what can name them goes.
 */
#include "stacks/private.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/memory.h"
#include "process/private.h"

enum {
    OWN_MAPPING_BYTES = 1 << 19,
    MOST_SPARE_FILE_BYTES = 4 << 20,
};

#define SWEEP_INTERVAL_NS NS_PER_SECOND
#define FRUGAL_SWEEP_INTERVAL_NS (4 * NS_PER_SECOND)
#define TRIM_INTERVAL_NS (10 * NS_PER_SECOND)

bool stacks_publish(struct stacks *stacks, struct process *process, int fd, const void *key,
                    size_t key_size, const void *value)
{
    if (bpf_map_update_elem(fd, key, value, BPF_ANY) != 0)
        return false;

    void **keys = table_put(&stacks->publishers, (const void *)&process, sizeof(process));
    struct text place = {0};

    if (!*keys)
        *keys = memory_alloc(sizeof(struct table));
    text_append(&place, &fd, sizeof(fd));
    text_append(&place, key, key_size);
    if (!table_get(*keys, place.bytes, place.length)) {
        void **count = table_put(&stacks->published, place.bytes, place.length);

        *count = (void *)((uintptr_t)*count + 1);
        *table_put(*keys, place.bytes, place.length) = process;
    }
    text_close(&place);
    return true;
}

static void withdraw(struct stacks *stacks, struct process *process)
{
    struct table *keys = table_remove(&stacks->publishers, (const void *)&process, sizeof(process));

    if (!keys)
        return;
    table_for_each(place, keys) {
        void **count = table_put(&stacks->published, place->key, place->key_size);
        int fd;

        if ((*count = (void *)((uintptr_t)*count - 1)))
            continue;
        memcpy(&fd, place->key, sizeof(fd));
        bpf_map_delete_elem(fd, place->key + sizeof(fd));
        table_remove(&stacks->published, place->key, place->key_size);
    }
    table_close(keys);
    free(keys);
}

void stacks_close_published(struct stacks *stacks)
{
    table_for_each(entry, &stacks->publishers) {
        table_close(entry->value);
        free(entry->value);
    }
    table_close(&stacks->publishers);
    table_close(&stacks->published);
}

void stack_owner_retire(struct stacks *stacks, struct walked_process *walked)
{
    vector_for_each(stack, &walked->own_stacks)
        for (size_t i = 0; i < (*stack)->count; i++)
            if ((*stack)->entries[i].kind == STACK_JIT)
                stack_names_add(stacks, walked, &(*stack)->entries[i], STACK_SYMBOLS, NULL);
    table_remove(&stacks->walked, (const void *)&walked->process, sizeof(walked->process));
    vector_remove(&stacks->followed, walked);
    vector_close(&walked->own_stacks);
    perf_map_close(&walked->perf_map);
    walked->process = NULL;
    if (walked->has_own_names)
        vector_push(&stacks->retired, walked);
    else
        free(walked);
}

static void forget_process(void *context, struct process *process)
{
    struct stacks *stacks = context;
    struct walked_process *walked =
        table_get(&stacks->walked, (const void *)&process, sizeof(process));

    if (walked)
        stack_owner_retire(stacks, walked);
    withdraw(stacks, process);
    vector_for_each(language, &stacks->languages)
        if (language->namer->forget)
            language->namer->forget(language->self, process);
}

static void close_file(struct stacks *stacks, struct code_file *file)
{
    table_for_each(place, &file->places) {
        struct stack_entry entry;

        memcpy(&entry, place->key, sizeof(entry));
        stack_names_add(stacks, NULL, &entry, STACK_SYMBOLS, NULL);
        stack_names_add(stacks, NULL, &entry, STACK_SOURCE, NULL);
    }
    table_close(&file->places);
    file->elf = NULL;
    stack_tables_publish_role(stacks, file);
    stacks->has_new_idle_files |= file->is_loaded;
}

static void forget_file(void *context, struct elf_file *elf)
{
    struct stacks *stacks = context;
    size_t kept = 0;

    vector_for_each(file, &stacks->open_files) {
        if ((*file)->elf == elf)
            close_file(stacks, *file);
        else
            stacks->open_files.items[kept++] = *file;
    }
    stacks->open_files.count = kept;
}

void stacks_be_frugal(struct stacks *stacks)
{
    stacks->is_frugal = true;
    stacks->statm_fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    mallopt(M_MMAP_THRESHOLD, OWN_MAPPING_BYTES); /* or it grows, and freed tables stay resident */
}

/* The third number in statm. */
static uint64_t resident_file_bytes(const struct stacks *stacks)
{
    char line[128] = "";
    char *at = line;
    uint64_t pages = 0;

    if (pread(stacks->statm_fd, line, sizeof(line) - 1, 0) > 0)
        for (int i = 0; i < 3; i++)
            pages = strtoull(at, &at, 10);
    return pages * (uint64_t)getpagesize();
}

/*
 * Reading a few bytes of a file maps many pages. They go when they have added up: first those of
 * the files that have been named in, which is mostly enough.
 */
static void give_back_pages(struct stacks *stacks)
{
    if (stacks->file_reads < FILE_READS_FOR_A_LOOK)
        return;
    stacks->file_reads = 0;
    if (resident_file_bytes(stacks) < stacks->least_file_bytes + MOST_SPARE_FILE_BYTES)
        return;
    vector_for_each(file, &stacks->open_files) {
        if ((*file)->has_been_read)
            elf_drop_pages((*file)->elf);
        (*file)->has_been_read = false;
    }
    if (resident_file_bytes(stacks) < stacks->least_file_bytes + MOST_SPARE_FILE_BYTES / 2)
        return;
    vector_for_each(file, &stacks->processes->open_files)
        elf_drop_pages(*file);
    stacks->least_file_bytes = resident_file_bytes(stacks);
}

static void give_back_heap(struct stacks *stacks)
{
    if (clock_now_ns() - stacks->trimmed_at_ns < TRIM_INTERVAL_NS)
        return;
    stacks->trimmed_at_ns = clock_now_ns();
    malloc_trim(0);
}

void stacks_evict(struct stacks *stacks)
{
    processes_sweep(stacks->processes,
                    stacks->is_frugal ? FRUGAL_SWEEP_INTERVAL_NS : SWEEP_INTERVAL_NS,
                    &(struct sweep_listener){stacks, forget_process, forget_file});
    if (stacks->has_new_idle_files)
        stack_tables_unload_idle(stacks);
    stacks->has_new_idle_files = false;
    if (stacks->is_frugal) {
        give_back_pages(stacks);
        give_back_heap(stacks);
    }
}
