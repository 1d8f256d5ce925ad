/* Sums outstanding blocks for each process and stack. */
#include "providers/heap/snapshot.h"

#include "base/text.h"

static struct snapshot_row *row_of(struct snapshot *snapshot, pid_t pid, uint64_t stack)
{
    uint64_t key[] = {pid, stack};
    void **slot = table_put(&snapshot->rows_by_key, key, sizeof(key));

    if (!*slot) {
        struct snapshot_row *row = ARENA_NEW(&snapshot->arena, struct snapshot_row);

        *row = (struct snapshot_row){.pid = pid, .stack = stack, .oldest_ns = UINT64_MAX};
        vector_push_in(&snapshot->arena, &snapshot->rows, row);
        *slot = row;
    }
    return *slot;
}

void snapshot_count(struct snapshot *snapshot, const struct snapshot_block *block)
{
    if (block->size < snapshot->min_size)
        return;

    struct snapshot_row *row = row_of(snapshot, block->pid, block->stack);
    double weight = block->weight ? block->weight : 1;
    uint64_t allocated_ns = MIN(block->allocated_ns, snapshot->now_ns);

    row->bytes_of_any_age += weight * block->size;
    if (snapshot->now_ns - allocated_ns < snapshot->older_than_ns)
        return;
    row->amounts[block->reach].bytes += weight * block->size;
    row->amounts[block->reach].blocks += weight;
    row->variance += weight * (weight - 1) * block->size * block->size;
    if (block->name && !snapshot->is_for_history)
        vector_push_in(
            &snapshot->arena, &row->names,
            {string_escaped(&snapshot->arena, block->name), block->pid, block->descriptor});
    row->oldest_ns = MIN(row->oldest_ns, allocated_ns);
    row->newest_ns = MAX(row->newest_ns, allocated_ns);
}

void snapshot_count_amount(struct snapshot *snapshot, pid_t pid, uint64_t stack,
                           struct amount amount)
{
    struct snapshot_row *row = row_of(snapshot, pid, stack);

    row->amounts[REACH_UNKNOWN].bytes += amount.bytes;
    row->amounts[REACH_UNKNOWN].blocks += amount.blocks;
    row->oldest_ns = row->newest_ns = snapshot->now_ns;
}

void snapshot_judge(struct snapshot *snapshot, pid_t pid, uint64_t stack, struct trend trend)
{
    struct snapshot_row *row = row_of(snapshot, pid, stack);

    row->is_judged = true;
    row->trend = trend;
}

void snapshot_name_process(struct snapshot *snapshot, pid_t pid, const char *name)
{
    *table_put(&snapshot->process_names, &pid, sizeof(pid)) =
        string_escaped(&snapshot->arena, name);
}

const char *snapshot_process_name(const struct snapshot *snapshot, pid_t pid)
{
    const char *name = table_get(&snapshot->process_names, &pid, sizeof(pid));

    return name ? name : "";
}

void snapshot_add_residency(struct snapshot *snapshot, pid_t pid, struct residency residency)
{
    *table_put(&snapshot->resident_pids, &pid, sizeof(pid)) = snapshot;
    snapshot->residency.anonymous += residency.anonymous;
    snapshot->residency.files += residency.files;
    snapshot->residency.older += residency.older;
}

void snapshot_note_drop(struct snapshot *snapshot, const char *key, const char *what,
                        uint64_t count)
{
    vector_push_in(&snapshot->arena, &snapshot->drops, (struct snapshot_drop){key, what, count});
}

void snapshot_close(struct snapshot *snapshot)
{
    table_close(&snapshot->rows_by_key);
    table_close(&snapshot->resident_pids);
    table_close(&snapshot->process_names);
    arena_close(&snapshot->arena);
}
