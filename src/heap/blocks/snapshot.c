/* Sums outstanding blocks for each process and stack. */
#include "heap/blocks/snapshot.h"

#include "base/text.h"

static struct census_row *row_of(struct census *census, pid_t pid, uint64_t stack)
{
    uint64_t key[] = {pid, stack};
    void **slot = table_put(&census->rows_by_key, key, sizeof(key));

    if (!*slot) {
        struct census_row *row = ARENA_NEW(&census->arena, struct census_row);

        *row = (struct census_row){.pid = pid, .stack = stack, .oldest_ns = UINT64_MAX};
        vector_push_in(&census->arena, &census->rows, row);
        *slot = row;
    }
    return *slot;
}

void census_count(struct census *census, const struct census_block *block)
{
    if (block->size < census->min_size)
        return;

    struct census_row *row = row_of(census, block->pid, block->stack);
    double weight = block->weight ? block->weight : 1;
    uint64_t allocated_ns = MIN(block->allocated_ns, census->now_ns);

    row->bytes_of_any_age += weight * block->size;
    if (census->now_ns - allocated_ns < census->older_than_ns)
        return;
    row->amounts[block->reach].bytes += weight * block->size;
    row->amounts[block->reach].blocks += weight;
    row->oldest_ns = MIN(row->oldest_ns, allocated_ns);
    row->newest_ns = MAX(row->newest_ns, allocated_ns);
}

void census_name_process(struct census *census, pid_t pid, const char *name)
{
    *table_put(&census->process_names, &pid, sizeof(pid)) = string_escaped(&census->arena, name);
}

const char *census_process_name(const struct census *census, pid_t pid)
{
    const char *name = table_get(&census->process_names, &pid, sizeof(pid));

    return name ? name : "";
}

void census_note_drop(struct census *census, const char *key, const char *what, uint64_t count)
{
    vector_push_in(&census->arena, &census->drops, (struct census_drop){key, what, count});
}

void census_close(struct census *census)
{
    table_close(&census->rows_by_key);
    table_close(&census->process_names);
    arena_close(&census->arena);
}
