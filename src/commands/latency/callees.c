/* Builds the tree of --callees from the stacks that a function's calls were seen in. */
#include <string.h>

#include "commands/latency/summary.h"
#include "stacks/stacks.h"

static struct callee *child_named(struct arena *arena, struct callee *parent, const char *name)
{
    vector_for_each(child, &parent->children)
        if (string_equals((*child)->name, name))
            return *child;

    struct callee *child = ARENA_NEW(arena, struct callee);

    child->name = arena_string(arena, name);
    vector_push_in(arena, &parent->children, child);
    return child;
}

/* Whether the frame's name, such as "a.B.run" or "ns::run(int)", is that of the probe's function.
 */
static bool is_frame_of(const struct stack_frame *frame, const struct row *row)
{
    const char *wanted = row->language == &native_language ? row->entry->function : row->label;
    size_t length = strcspn(wanted, "(");

    return frame->kind == row->language->kind && frame->function &&
           strcspn(frame->function, "(") == length && memcmp(frame->function, wanted, length) == 0;
}

/* How many frames are inside the function's outermost call; all of them if it has none. */
static size_t frames_inside(const struct stack_frames *frames, const struct row *row)
{
    /* One overload may have called another. */
    for (size_t i = frames->count; strchr(row->label, '(') && i > 0; i--)
        if (frames->items[i - 1].label && string_ends_with(row->label, frames->items[i - 1].label))
            return i - 1;
    for (size_t i = frames->count; row->entry && i > 0; i--)
        if (is_frame_of(&frames->items[i - 1], row))
            return i - 1;
    return frames->count;
}

static void add(struct callee *callee, const struct amount *amount)
{
    callee->amount.on_cpu_ns += amount->on_cpu_ns;
    callee->amount.off_cpu_ns += amount->off_cpu_ns;
}

static void add_place(struct arena *arena, struct callee *callee, const struct stack_frame *caller,
                      const struct amount *amount)
{
    uint64_t ns = amount->on_cpu_ns + amount->off_cpu_ns;

    if (!caller || !caller->file || !caller->line)
        return;
    vector_for_each(place, &callee->places) {
        if (place->line == caller->line && string_equals(place->file, caller->file)) {
            place->ns += ns;
            return;
        }
    }
    vector_push_in(arena, &callee->places, (struct call_place){caller->file, caller->line, ns});
}

static int compare_places(const void *left, const void *right)
{
    return ORDER(((const struct call_place *)right)->ns, ((const struct call_place *)left)->ns);
}

static int compare_callees(const void *left, const void *right)
{
    const struct amount *a = &(*(struct callee *const *)left)->amount;
    const struct amount *b = &(*(struct callee *const *)right)->amount;

    return ORDER(b->on_cpu_ns + b->off_cpu_ns, a->on_cpu_ns + a->off_cpu_ns);
}

static void sort_tree(struct callee *callee)
{
    vector_sort(&callee->places, compare_places);
    vector_sort(&callee->children, compare_callees);
    vector_for_each(child, &callee->children)
        sort_tree(*child);
}

/*
 * Between a language's own frames, those of its virtual machine only get in the way. Of those that
 * the innermost has called, the first stands for all.
 */
static bool is_worth_showing(const struct stack_frames *frames, size_t index,
                             const struct language *language)
{
    if (language == &native_language || frames->items[index].kind != STACK_NATIVE)
        return true;
    for (size_t i = 0; i < index; i++)
        if (frames->items[i].kind != STACK_NATIVE)
            return false;
    return index + 1 == frames->count || frames->items[index + 1].kind != STACK_NATIVE;
}

void summary_make_callees(struct latency *latency, struct arena *arena, struct summary *summary)
{
    struct host *host = session_host(latency->session);
    struct stack_frames frames = {0};
    struct text name = {0};

    summary->callees.name = summary->row->label;
    table_for_each(entry, &summary->account->callees) {
        struct callee *callee = &summary->callees;
        uint64_t id;

        memcpy(&id, entry->key, sizeof(id));
        frames.count = frames.is_cut_short = 0;
        stacks_name(host->stacks, id, STACK_SYMBOLS, &frames);
        add(callee, entry->value);

        size_t inside = frames_inside(&frames, summary->row);

        /* What lies between the function and the stump is not known. */
        if (inside == frames.count && frames.is_cut_short) {
            callee = child_named(arena, callee, "[cut short]");
            add(callee, entry->value);
        }

        const struct stack_frame *caller = inside < frames.count ? &frames.items[inside] : NULL;

        for (size_t i = inside; i > 0; i--) {
            if (!latency->settings->shows_native &&
                !is_worth_showing(&frames, i - 1, summary->row->language))
                continue;
            text_truncate(&name, 0);
            stack_frame_label(&frames.items[i - 1], &name);
            callee = child_named(arena, callee, text_string(&name));
            add(callee, entry->value);
            add_place(arena, callee, caller, entry->value);
            caller = &frames.items[i - 1];
        }
    }
    sort_tree(&summary->callees);
    text_close(&name);
    vector_close(&frames);
}
