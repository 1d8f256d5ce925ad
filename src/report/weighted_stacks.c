/* Keeps each distinct frame and each distinct stack once. */
#include "report/weighted_stacks.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "languages/language.h"

uint32_t weighted_stacks_frame(struct weighted_stacks *stacks, const struct weighted_frame *frame)
{
    const char *names[] = {frame->function, frame->module, frame->file, frame->label};
    size_t starts[COUNT_OF(names)];
    struct text *key = &stacks->key;

    text_truncate(key, 0);
    text_append(key, (uint32_t[]){frame->line, frame->kind}, sizeof(uint32_t[2]));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        starts[i] = key->length;
        text_append(key, names[i] ?: "", strlen(names[i] ?: "") + 1);
    }

    void **index = table_put(&stacks->frame_indexes, key->bytes, key->length);

    if (!*index) {
        struct weighted_frame copy = *frame;
        const char *kept = table_key_of(index);

        copy.function = kept + starts[0];
        copy.module = frame->module ? kept + starts[1] : NULL;
        copy.file = frame->file ? kept + starts[2] : NULL;
        vector_push(&stacks->frames, copy);
        *index = (void *)stacks->frames.count;
    }
    return (uint32_t)((uintptr_t)*index - 1);
}

uint32_t weighted_stacks_copy_frame(struct weighted_stacks *to, const struct weighted_stacks *from,
                                    uint32_t frame, struct frame_indexes *copies)
{
    while (copies->count <= frame)
        vector_push(copies, UINT32_MAX);
    if (copies->items[frame] == UINT32_MAX)
        copies->items[frame] = weighted_stacks_frame(to, &from->frames.items[frame]);
    return copies->items[frame];
}

size_t weighted_stacks_find(struct weighted_stacks *stacks, const uint32_t *frames, size_t count)
{
    uint32_t nothing;

    if (count == 0) {
        nothing = weighted_stacks_frame(stacks, &(struct weighted_frame){"[no stack]"});
        frames = &nothing;
        count = 1;
    }

    size_t size = count * sizeof(*frames);
    void **index = table_put(&stacks->stack_indexes, frames, size);

    if (!*index) {
        vector_push(&stacks->stacks,
                    (struct weighted_stack){(const void *)table_key_of(index), count});
        *index = (void *)stacks->stacks.count;
    }
    return (uintptr_t)*index - 1;
}

void weighted_stacks_add(struct weighted_stacks *stacks, const uint32_t *frames, size_t count,
                         uint64_t weight)
{
    if (weight == 0)
        return;

    size_t index = weighted_stacks_find(stacks, frames, count);

    stacks->stacks.items[index].weight += weight;
    stacks->total += weight;
}

void weighted_stacks_scale(struct weighted_stacks *stacks, long double factor)
{
    long double exact = 0;

    /* Rounding the running sum keeps many light stacks from all rounding the same way. */
    stacks->total = 0;
    vector_for_each(stack, &stacks->stacks) {
        exact += stack->weight * factor;
        stack->weight = (uint64_t)llroundl(exact) - stacks->total;
        stacks->total += stack->weight;
    }
}

void weighted_stacks_close(struct weighted_stacks *stacks)
{
    vector_close(&stacks->frames);
    vector_close(&stacks->stacks);
    table_close(&stacks->frame_indexes);
    table_close(&stacks->stack_indexes);
    text_close(&stacks->key);
    arena_close(&stacks->arena);
}

void weighted_stacks_label(const struct weighted_stacks *stacks, uint32_t frame, struct text *out)
{
    const struct weighted_frame *named = &stacks->frames.items[frame];

    text_append_string(out, named->function);
    if (stacks->shows_lines && named->file && named->line)
        text_printf(out, " (%s:%u)", string_basename(named->file), named->line);
}

struct units_label weight_format(enum weight_unit unit, uint64_t weight)
{
    struct units_label label;

    if (unit == WEIGHT_BYTES)
        return units_format_size(weight);
    if (unit == WEIGHT_MICROSECONDS && weight > 0)
        return units_format_duration(weight * NS_PER_US);
    if (unit == WEIGHT_MILLIONTHS)
        snprintf(label.string, sizeof(label.string), "%.15g", (double)weight / WEIGHT_ONE);
    else
        snprintf(label.string, sizeof(label.string), "%" PRIu64, weight);
    return label;
}

const char *weight_unit_name(enum weight_unit unit)
{
    static const char *const names[] = {
        [WEIGHT_UNKNOWN] = "",
        [WEIGHT_SAMPLES] = "samples",
        [WEIGHT_MICROSECONDS] = "microseconds",
        [WEIGHT_BYTES] = "bytes",
        [WEIGHT_DESCRIPTORS] = "descriptors",
        [WEIGHT_MILLIONTHS] = "millionths",
    };

    return names[unit];
}

const char *frame_kind_name(enum stack_kind kind)
{
    static const char *const names[] = {
        [STACK_KERNEL] = "kernel", [STACK_JIT] = "jit", [STACK_GROUP] = "group"};

    for_each_language(language)
        if (language->kind == kind)
            return language->name;
    return names[kind];
}
