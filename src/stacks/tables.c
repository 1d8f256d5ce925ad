/*
 * Gives the kernel the unwind tables of files, and takes back those that were used least lately.
 * A walk that needs a table which is not there is cut short and counted, and asks for it.
 */
#include "stacks/private.h"

#include <errno.h>
#include <string.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "elf/private.h"
#include "stacks/unwind_table.h"

enum {
    MOST_IDLE_TABLES = 2048,
    MOST_IDLE_CHUNKS = 4096,
    CHUNK_BYTES = 4096, /* as the kernel allocates them */
    CHUNKS_FREED_AT_ONCE = 64,
    SMALL_TABLE_CHUNKS = 16,
    REST_PER_RELOAD = 200, /* times what it cost, so that too many large programs cost no more */
};

struct sending {
    struct stacks *stacks;
    struct code_file *file;
};

void stacks_limit_tables(struct stacks *stacks, size_t bytes)
{
    stacks->most_chunks = bytes / CHUNK_BYTES;
}

static void delete_chunks(struct stacks *stacks, const struct code_file *file)
{
    for (uint32_t i = 0; i < file->chunk_count; i++)
        bpf_map_delete_elem(stacks->chunks_fd, &(uint32_t){file->table.root - i});
    stacks->chunk_count -= file->chunk_count;
}

static void unload(struct stacks *stacks, struct code_file *file)
{
    uint64_t hint = stack_file_hint(&file->inode);

    bpf_map_delete_elem(stacks->files_fd, &file->key);
    bpf_map_delete_elem(stacks->files_fd, &hint);
    delete_chunks(stacks, file);
    file->was_crowded_out = file->elf && (file->chunk_count > SMALL_TABLE_CHUNKS || file->failure);
    file->chunk_count = 0;
    file->is_loaded = false;
}

/* A large table of a program that no longer runs is the first to go. */
static uint64_t worth_of(const struct code_file *file)
{
    return !file->elf && file->chunk_count > SMALL_TABLE_CHUNKS ? file->use
                                                                : file->use + UINT64_MAX / 2;
}

static int compare_worths(const void *left, const void *right)
{
    return ORDER(worth_of(*(struct code_file *const *)right),
                 worth_of(*(struct code_file *const *)left));
}

/* A table outlasts its descriptor, so that the first stack of a program's next run is whole. */
void stack_tables_unload_idle(struct stacks *stacks)
{
    size_t tables = 0, chunks = 0, kept = 0;

    vector_sort(&stacks->loaded_files, compare_worths);
    vector_for_each(each, &stacks->loaded_files) {
        struct code_file *file = *each;

        tables += !file->elf;
        chunks += file->elf ? 0 : file->chunk_count;
        if (!file->elf && (tables > MOST_IDLE_TABLES || chunks > MOST_IDLE_CHUNKS))
            unload(stacks, file);
        else
            stacks->loaded_files.items[kept++] = file;
    }
    stacks->loaded_files.count = kept;
}

static bool make_room(struct stacks *stacks)
{
    if (!stacks->most_chunks || stacks->chunk_count < stacks->most_chunks)
        return true;
    stacks->has_been_full = true;
    vector_sort(&stacks->loaded_files, compare_worths);
    while (stacks->loaded_files.count > 0 &&
           stacks->chunk_count + CHUNKS_FREED_AT_ONCE > stacks->most_chunks)
        unload(stacks, stacks->loaded_files.items[--stacks->loaded_files.count]);
    errno = EFBIG;
    return stacks->chunk_count < stacks->most_chunks;
}

static bool send_chunk(void *context, const union unwind_chunk *chunk)
{
    const struct sending *sending = context;
    struct stacks *stacks = sending->stacks;

    if (!make_room(stacks) ||
        bpf_map_update_elem(stacks->chunks_fd, &stacks->next_chunk, chunk, BPF_ANY) != 0) {
        sending->file->failure = errno;
        return false;
    }
    sending->file->table.root = stacks->next_chunk++;
    sending->file->chunk_count++;
    stacks->chunk_count++;
    return true;
}

static void describe_code(const struct elf_file *elf, struct stack_file *out)
{
    uint64_t last_shift = 0;

    vector_for_each(segment, &elf->segments) {
        if (segment->p_type != PT_LOAD)
            continue;
        if (segment->p_flags & PF_X) {
            out->code_offset = (uint32_t)segment->p_offset;
            out->code_size = (uint32_t)segment->p_filesz;
            out->code_shift = (uint32_t)(segment->p_vaddr - segment->p_offset - last_shift);
            return;
        }
        last_shift = segment->p_vaddr - segment->p_offset;
    }
}

/* The walker can't ask for the vDSO's, so that one stays. */
static void enter(struct stacks *stacks, struct code_file *file)
{
    file->is_loaded = true;
    file->use = ++stacks->use_count;
    if (file->key != STACK_VDSO_KEY)
        vector_push(&stacks->loaded_files, file);
}

void stack_tables_publish_role(struct stacks *stacks, struct code_file *file)
{
    enum stack_file_role role = file->elf ? file->role : STACK_ROLE_UNKNOWN;

    if (!file->is_loaded || file->failure || file->table.state != STACK_FILE_LOADED ||
        file->table.role == role)
        return;
    file->table.role = role;
    bpf_map_update_elem(stacks->files_fd, &file->key, &file->table, BPF_EXIST);
}

static void send_table(struct stacks *stacks, struct code_file *file)
{
    uint64_t hint = stack_file_hint(&file->inode);

    /* The walker tells tables apart by their roots, so an empty one has a number too. */
    file->table = (struct stack_file){
        stacks->next_chunk++, .state = file->is_agent ? STACK_FILE_AGENT : STACK_FILE_LOADED};

    int levels = unwind_table_build(file->elf, stacks->next_chunk, send_chunk,
                                    &(struct sending){stacks, file});

    enter(stacks, file);
    file->table.levels = (uint8_t)levels;
    describe_code(file->elf, &file->table);
    if (!elf_is_native(file->elf))
        file->table.state = STACK_FILE_WANTED; /* for good, so that walks end there */
    if (levels >= 0 &&
        bpf_map_update_elem(stacks->files_fd, &file->key, &file->table, BPF_ANY) == 0) {
        bpf_map_update_elem(stacks->files_fd, &hint, &file->table, BPF_ANY);
        stack_tables_publish_role(stacks, file);
        return;
    }
    file->failure = levels < 0 ? file->failure : errno;
    delete_chunks(stacks, file);
    file->chunk_count = 0;
    notice(stacks->notifier, "stacks will end at %s, as its unwind table could not be loaded: %s",
           file->name,
           file->failure == E2BIG   ? "too many files are in use"
           : file->failure == EFBIG ? "it is too large for a served profile of the whole machine"
                                    : strerror(file->failure));
}

void stack_tables_load(struct stacks *stacks, struct code_file *file)
{
    if (file->is_loaded || stacks->files_fd < 0 || file->is_awaited)
        return;
    if (!file->was_crowded_out) {
        send_table(stacks, file);
        return;
    }
    file->is_awaited = true;
    vector_push(&stacks->awaited_files, file);
}

void stack_tables_mark_generated(struct stacks *stacks, struct code_file *file)
{
    bpf_map_update_elem(stacks->files_fd, &file->key,
                        &(struct stack_file){.state = STACK_FILE_GENERATED}, BPF_ANY);
    if (!file->is_loaded)
        enter(stacks, file);
    stacks->has_new_idle_files = true;
}

void stack_tables_reload(struct stacks *stacks)
{
    if (stacks->awaited_files.count == 0)
        return;
    if (clock_now_ns() < stacks->next_reload_ns) {
        if (!stacks->has_told_of_crowding)
            notice(stacks->notifier,
                   "the programs that run need more than %zu MB of unwind tables, so some stacks "
                   "will be cut short. A profile of chosen targets has no such limit",
                   stacks->most_chunks * CHUNK_BYTES >> 20);
        stacks->has_told_of_crowding = true;
        return;
    }

    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    struct code_file *file = stacks->awaited_files.items[0];

    memmove((void *)stacks->awaited_files.items, (void *)(stacks->awaited_files.items + 1),
            --stacks->awaited_files.count * sizeof(file));
    file->is_awaited = false;
    if (file->elf)
        send_table(stacks, file);
    else /* so that the next process to use it asks again */
        bpf_map_delete_elem(stacks->files_fd, &file->key);
    stacks->next_reload_ns =
        clock_now_ns() + (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) * REST_PER_RELOAD;
}
