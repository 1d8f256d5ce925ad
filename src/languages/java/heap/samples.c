/* Most samples are garbage, so a stack's methods are read only once one of its own has survived. */
#include "languages/java/heap/samples.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "languages/java/abi/names.h"
#include "languages/java/abi/stable_name.h"
#include "languages/java/frames/frames.h"
#include "languages/java/hotspot/classes.h"

enum {
    MOST_EMPTY_STACKS = 1 << 15,
};

static size_t frame_count(const struct sampled_stack *stack)
{
    return (stack->size - JAVA_SAMPLE_CLASS_BYTES) / sizeof(struct java_sampled_frame);
}

static struct sampled_stack *get_stack(struct samples *samples, const struct java_sample_cell *cell,
                                       uint64_t now_ns)
{
    size_t size = JAVA_SAMPLE_CLASS_BYTES + cell->frame_count * sizeof(*cell->stack.frames);
    uint64_t hash = table_hash(&cell->stack, size);
    struct sampled_stack *stack;

    /* The table would keep a second copy of a key that was the whole content. */
    while ((stack = table_get(&samples->stacks, &hash, sizeof(hash))) &&
           (stack->size != size || memcmp(stack->content, &cell->stack, size) != 0))
        hash++;
    if (!stack) {
        stack = memory_alloc(sizeof(*stack) + size);
        *stack = (struct sampled_stack){++samples->last_number, now_ns, .size = size};
        memcpy(stack->content, &cell->stack, size);
        *table_put(&samples->stacks, &hash, sizeof(hash)) = stack;
        *table_put(&samples->stacks_by_number, &stack->number, sizeof(stack->number)) = stack;
    }
    return stack;
}

void samples_add(struct samples *samples, const struct java_sample_cell *cell, uint64_t now_ns)
{
    struct sampled_stack *stack = get_stack(samples, cell, now_ns);
    double chance = -expm1(-(double)cell->size / cell->sample_bytes);

    stack->sample_count++;
    vector_push(samples, {stack, cell->handle, cell->size, 1 / chance, now_ns, cell->ticket,
                          cell->slot, cell->collections});
}

static void read_sources(struct samples *samples, struct sampled_stack *stack)
{
    const struct hotspot *vm = samples->vm;
    struct java_source source;

    for (size_t i = 0; i < frame_count(stack); i++) {
        uint64_t id = stack->content->frames[i].method_id;
        void **slot = table_put(&samples->sources, &id, sizeof(id));

        if (!*slot && java_source_read(vm, hotspot_pointer(vm, id), &samples->arena, &source))
            *slot = arena_copy(&samples->arena, &source, sizeof(source));
    }
    stack->has_sources = true;
}

static void note_survivor(struct samples *samples, struct sample *sample)
{
    sample->has_survived = true;
    samples->collected_ns = MAX(samples->collected_ns, sample->born_ns);
    if (!sample->stack->has_sources)
        read_sources(samples, sample->stack);
}

/* Until there are too many, they are kept for their first sample's time and their deaths. */
static void forget_empty_stacks(struct samples *samples)
{
    VECTOR(uint64_t) hashes = {0};

    if (samples->stacks.count < 2 * samples->count + MOST_EMPTY_STACKS)
        return;
    table_for_each(entry, &samples->stacks) {
        if (((struct sampled_stack *)entry->value)->sample_count == 0) {
            vector_push(&hashes, 0);
            memcpy(&vector_last(&hashes), entry->key, sizeof(uint64_t));
        }
    }
    vector_for_each(hash, &hashes) {
        struct sampled_stack *stack = table_remove(&samples->stacks, hash, sizeof(*hash));

        free(table_remove(&samples->stacks_by_number, &stack->number, sizeof(stack->number)));
    }
    vector_close(&hashes);
}

static void remove_dead(struct samples *samples)
{
    size_t kept = 0;

    vector_for_each(sample, samples) {
        if (!sample->is_dead) {
            samples->items[kept++] = *sample;
            continue;
        }
        samples->last_dead_ticket = MAX(samples->last_dead_ticket, sample->ticket);
        samples->collected_ns = MAX(samples->collected_ns, sample->born_ns);
        sample->stack->sample_count--;
        sample->stack->deaths.count++;
        sample->stack->deaths.late += sample->has_survived;
        samples->deaths++;
    }
    samples->count = kept;
    forget_empty_stacks(samples);
}

/*
 * A concurrent collector spares what is allocated while it works, and no count says when that
 * began. But it has examined all that is older than an object which it has freed. Where there is
 * garbage enough for that rule, a count that is in doubt can wait.
 */
void samples_note_survey(struct samples *samples, const struct survey *survey)
{
    bool is_collected = survey->collections != samples->collections;

    remove_dead(samples);

    uint64_t doubt = samples->deaths > samples->count ? survey->false_collections : 0;

    vector_for_each(sample, samples) {
        if (sample->has_survived)
            continue;
        if (sample->ticket < samples->last_dead_ticket ||
            sample->collections + doubt < survey->collections)
            note_survivor(samples, sample);
        else if (sample->collections < survey->collections)
            is_collected = false;
    }
    if (is_collected)
        samples->collected_ns = MAX(samples->collected_ns, survey->time_ns);
    samples->collections = survey->collections;
    samples->marked_ns = MAX(samples->marked_ns, survey->marked_ns);
}

void samples_note_search(struct samples *samples, uint64_t time_ns)
{
    remove_dead(samples);
    vector_for_each(sample, samples)
        note_survivor(samples, sample);
    samples->collected_ns = samples->marked_ns = time_ns;
}

double samples_count(struct samples *samples, pid_t pid, struct snapshot *snapshot)
{
    uint64_t marked_ns = MIN(samples->marked_ns, samples->collected_ns);
    VECTOR(struct sampled_stack *) stacks = {0};
    double untried_bytes = 0;

    vector_for_each(sample, samples) {
        struct sampled_stack *stack = sample->stack;

        if (!sample->has_survived) {
            untried_bytes += sample->weight * sample->size;
            continue;
        }
        if (stack->all.end_ns == 0) {
            stack->marked = (struct cohorts){stack->first_ns, marked_ns};
            stack->all = (struct cohorts){stack->first_ns, samples->collected_ns};
            vector_push(&stacks, stack);
        }
        cohorts_add(&stack->marked, sample->born_ns, sample->size, sample->weight);
        cohorts_add(&stack->all, sample->born_ns, sample->size, sample->weight);
        snapshot_count(snapshot,
                       &(struct snapshot_block){pid, stack->number, sample->size, sample->born_ns,
                                                .weight = sample->weight});
    }
    vector_for_each(item, &stacks) {
        struct sampled_stack *stack = *item;

        snapshot_judge(snapshot, pid, stack->number,
                       growth_judge(&stack->marked, &stack->all, stack->deaths));
        stack->all.end_ns = 0;
    }
    vector_close(&stacks);
    return untried_bytes;
}

const struct sampled_stack *samples_find_stack(const struct samples *samples, uint64_t number)
{
    return table_get(&samples->stacks_by_number, &number, sizeof(number));
}

static const char *escape(struct arena *arena, const char *name)
{
    return name ? string_escaped(arena, name) : NULL;
}

void samples_name_stack(const struct samples *samples, const struct sampled_stack *stack,
                        struct arena *arena, struct stack_frames *out)
{
    struct text label = {0};

    out->is_cut_short = frame_count(stack) > JAVA_SAMPLE_FRAMES;
    for (size_t i = 0; i < MIN(frame_count(stack), JAVA_SAMPLE_FRAMES); i++) {
        const struct java_sampled_frame *sampled = &stack->content->frames[i];
        const struct java_source *source =
            table_get(&samples->sources, &sampled->method_id, sizeof(sampled->method_id));
        struct stack_frame frame = {STACK_JAVA, .function = "[unloaded method]"};

        if (source)
            java_frame_describe(source, MAX(sampled->bytecode, 0), &label, &frame);
        frame.function = escape(arena, frame.function);
        frame.file = escape(arena, frame.file);
        frame.label = escape(arena, frame.label);
        vector_push(out, frame);
    }
    text_close(&label);
}

const char *samples_name_class(const struct sampled_stack *stack, struct arena *arena)
{
    char *descriptor = arena_substring(arena, stack->content->class,
                                       strnlen(stack->content->class, JAVA_SAMPLE_CLASS_BYTES));
    char *hidden = strchr(descriptor, '.');
    struct text name = {0};

    if (hidden && hidden[1]) /* JVMTI's mark before a hidden class's address */
        memcpy(hidden, ";", sizeof(";"));
    if (!java_next_parameter(&(const char *){descriptor}, &name))
        text_append_string(&name, descriptor);

    char *kept = arena_string(arena, text_string(&name));

    java_make_name_stable(kept);
    text_close(&name);
    return kept;
}

void samples_close(struct samples *samples)
{
    table_for_each(entry, &samples->stacks)
        free(entry->value);
    table_close(&samples->stacks);
    table_close(&samples->stacks_by_number);
    table_close(&samples->sources);
    arena_close(&samples->arena);
    vector_close(samples);
}
