/* See peak.h. */
#include "providers/heap/blocks/peak.h"

#define FEWEST_BLOCKS 0.5 /* less is what rounding has left of sampled ones */

struct stack_peak {
    uint32_t stack;
    struct amount now;
    struct amount at_high;
    uint64_t high; /* the one that `at_high` is of */
};

static struct amount at_last_high(const struct peak *peak, const struct stack_peak *record)
{
    return record->high == peak->highs ? record->at_high : record->now;
}

void peak_change(struct peak *peak, uint32_t stack, struct amount change)
{
    void **slot = table_put(&peak->stacks, &stack, sizeof(stack));

    if (!*slot)
        *slot = arena_copy(&peak->arena, &(struct stack_peak){stack}, sizeof(struct stack_peak));

    struct stack_peak *record = *slot;

    record->at_high = at_last_high(peak, record);
    record->high = peak->highs;
    record->now.bytes += change.bytes;
    record->now.blocks += change.blocks;
    peak->bytes += change.bytes;
    if (peak->bytes > peak->highest_bytes) {
        peak->highest_bytes = peak->bytes;
        peak->highs++;
    }
}

void peak_count(const struct peak *peak, pid_t pid, uint64_t stack_base, struct snapshot *snapshot)
{
    table_for_each(entry, &peak->stacks) {
        const struct stack_peak *record = entry->value;
        struct amount amount = at_last_high(peak, record);

        if (amount.blocks > FEWEST_BLOCKS)
            snapshot_count_amount(snapshot, pid, stack_base + record->stack, amount);
    }
}

void peak_close(struct peak *peak)
{
    table_close(&peak->stacks);
    arena_close(&peak->arena);
}
