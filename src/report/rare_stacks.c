/* Keeps a profile that runs for days from growing with every new stack. */
#include "report/weighted_stacks.h"

static int compare_weights(const void *left, const void *right)
{
    return ORDER(((const struct weighted_stack *)right)->weight,
                 ((const struct weighted_stack *)left)->weight);
}

enum extent {
    WHOLE,
    INNERMOST_AND_GROUPS,
    GROUPS,
    NOTHING,
};

static void copy_stack(const struct weighted_stacks *from, const struct weighted_stack *stack,
                       enum extent extent, struct weighted_stacks *to, struct frame_indexes *copies)
{
    VECTOR(uint32_t) indexes = {0};
    bool is_marked = extent == WHOLE;

    for (size_t i = 0; i <= stack->count; i++) {
        const struct weighted_frame *frame =
            i < stack->count ? &from->frames.items[stack->frames[i]] : NULL;
        bool is_group = frame && frame->kind == STACK_GROUP;

        if (!is_marked && (is_group || !frame)) {
            vector_push(&indexes, weighted_stacks_frame(to, &(struct weighted_frame){RARE_STACKS}));
            is_marked = true;
        }
        if (frame && (extent == WHOLE || (is_group && extent != NOTHING) ||
                      (i == 0 && extent == INNERMOST_AND_GROUPS &&
                       !string_equals(frame->function, RARE_STACKS))))
            vector_push(&indexes, weighted_stacks_copy_frame(to, from, stack->frames[i], copies));
    }
    weighted_stacks_add(to, indexes.items, indexes.count, stack->weight);
    vector_close(&indexes);
}

bool weighted_stacks_limit(struct weighted_stacks *stacks, size_t most)
{
    struct weighted_stacks fewer = {stacks->title, stacks->unit, stacks->period_ns,
                                    stacks->duration_ns, stacks->shows_lines};
    struct frame_indexes copies = {0};

    if (stacks->stacks.count <= most)
        return false;
    vector_sort(&stacks->stacks, compare_weights);
    vector_for_each(stack, &stacks->stacks) {
        size_t eighths = fewer.stacks.count * 8 / most;

        copy_stack(stacks, stack,
                   eighths < 4   ? WHOLE
                   : eighths < 6 ? INNERMOST_AND_GROUPS
                   : eighths < 7 ? GROUPS
                                 : NOTHING,
                   &fewer, &copies);
    }
    vector_close(&copies);
    weighted_stacks_close(stacks);
    *stacks = fewer;
    return true;
}
