/* Each holder is followed by its children, the largest first. */
#include "heap/report/holder_tree.h"

#include <inttypes.h>

#include "base/units.h"

#define SMALLEST_SHARE_SHOWN 0.02    /* of its root */
#define SMALLEST_MANAGED_SHARE 0.005 /* of a heap that also has a runtime's many roots */

struct branch {
    const struct holder *holder;
    struct amount kept;
    VECTOR(struct branch *) children;
};

void holder_write_path(const struct holder *holder, struct text *out)
{
    if (holder->parent) {
        holder_write_path(holder->parent, out);
        text_append_string(out, " -> ");
    }
    text_append_string(out, holder->name);
}

static void write_steps(const struct holder *holder, struct json *json)
{
    if (holder->parent)
        write_steps(holder->parent, json);
    json_text(json, NULL, holder->name);
}

void holder_write_json_path(const struct holder *holder, const char *name, struct json *json)
{
    json_begin_array(json, name);
    write_steps(holder, json);
    json_end_array(json);
}

static int compare_branches(const void *left, const void *right)
{
    const struct branch *a = *(struct branch *const *)left;
    const struct branch *b = *(struct branch *const *)right;

    return ORDER(b->kept.bytes, a->kept.bytes) ?: ORDER(a->holder->index, b->holder->index);
}

/* Returns a branch above the roots. */
static const struct branch *grow(const struct report *report, struct arena *arena)
{
    const struct holders *holders = report->snapshot->holders;
    struct branch *branches = ARENA_ARRAY(arena, struct branch, holders->all.count + 1);
    struct branch *top = &branches[holders->all.count];

    for (size_t i = holders->all.count; i-- > 0;) {
        const struct holder *holder = holders->all.items[i];
        struct branch *parent = holder->parent ? &branches[holder->parent->index] : top;

        branches[i].holder = holder;
        amount_add(&branches[i].kept, report->held[i]);
        amount_add(&parent->kept, branches[i].kept);
        vector_sort(&branches[i].children, compare_branches);
        if (branches[i].kept.blocks > 0)
            vector_push_in(arena, &parent->children, &branches[i]);
    }
    vector_sort(&top->children, compare_branches);
    return top;
}

static void write_branch(const struct branch *branch, double fewest_bytes, struct text *out)
{
    const struct holder *holder = branch->holder;

    text_printf(out, "%12s %10" PRIu64 "  %*s%s%s\n",
                units_format_size(amount_rounded(branch->kept.bytes)).string,
                amount_rounded(branch->kept.blocks), 2 * (int)holder->depth, "",
                holder->parent ? "-> " : "", holder->name);
    vector_for_each(child, &branch->children)
        if ((*child)->kept.bytes >= fewest_bytes)
            write_branch(*child, fewest_bytes, out);
}

void holder_tree_as_text(const struct report *report, uint64_t most_roots, struct text *out)
{
    struct arena arena = {0};
    const struct branch *top = grow(report, &arena);
    double fewest_bytes = report->is_managed ? top->kept.bytes * SMALLEST_MANAGED_SHARE : 0;

    if (top->children.count > 0)
        text_printf(out, "\nHolders:\n%12s %10s  %s\n", "KEPT ALIVE", "BLOCKS", "PATH");
    for (size_t i = 0; i < top->children.count && i < most_roots; i++)
        write_branch(top->children.items[i],
                     MAX(top->children.items[i]->kept.bytes * SMALLEST_SHARE_SHOWN, fewest_bytes),
                     out);
    if (top->children.count > most_roots)
        text_printf(out, "%25sand %" PRIu64 " more\n", "", top->children.count - most_roots);
    arena_close(&arena);
}

static void write_children(const struct branch *branch, struct json *json)
{
    vector_for_each(child, &branch->children) {
        json_begin_object(json, NULL);
        holder_write_json_path((*child)->holder, "path", json);
        json_unsigned(json, "bytes", amount_rounded((*child)->kept.bytes));
        json_unsigned(json, "blocks", amount_rounded((*child)->kept.blocks));
        json_end_object(json);
        write_children(*child, json);
    }
}

void holder_tree_as_json(const struct report *report, struct json *json)
{
    struct arena arena = {0};

    json_begin_array(json, "holders");
    write_children(grow(report, &arena), json);
    json_end_array(json);
    arena_close(&arena);
}
