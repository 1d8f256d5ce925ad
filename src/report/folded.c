/* Folded stacks, the plain text that flame graph tools share: "outer;inner weight". */
#include "report/saved_stacks.h"

#include <inttypes.h>
#include <string.h>

struct line {
    const char *frames;
    uint64_t weight;
};

/* The format has no way to quote a semicolon. */
static void append_label(const struct weighted_stacks *stacks, uint32_t frame, struct text *out)
{
    size_t start = out->length;

    weighted_stacks_label(stacks, frame, out);
    for (size_t i = start; i < out->length; i++)
        if (out->bytes[i] == ';')
            out->bytes[i] = ':';
}

static int compare_lines(const void *left, const void *right)
{
    return strcmp(((const struct line *)left)->frames, ((const struct line *)right)->frames);
}

/* A first name that would read as a comment has its # escaped. */
static void write_line(const char *frames, uint64_t weight, struct text *out)
{
    const char *first = frames + strspn(frames, " ");
    bool is_like_comment = first[0] == '#' && (first[1] == ' ' || !strchr(first, ';'));

    text_printf(out, "%s%s %" PRIu64 "\n", is_like_comment ? "\\x23" : "",
                is_like_comment ? first + 1 : frames, weight);
}

void folded_write(const struct weighted_stacks *stacks, struct text *out)
{
    VECTOR(struct line) lines = {0};
    struct arena arena = {0};
    struct text frames = {0};
    uint64_t weight = 0;

    for (size_t i = 0; i < stacks->stacks.count; i++) {
        const struct weighted_stack *stack = &stacks->stacks.items[i];

        text_truncate(&frames, 0);
        for (size_t depth = stack->count; depth-- > 0;) {
            append_label(stacks, stack->frames[depth], &frames);
            text_append_string(&frames, depth > 0 ? ";" : "");
        }
        vector_push(&lines, (struct line){arena_string(&arena, frames.bytes), stack->weight});
    }
    vector_sort(&lines, compare_lines);

    /* Stacks that differ only in what is not shown become one. */
    for (size_t i = 0; i < lines.count; i++) {
        weight += lines.items[i].weight;
        if (i + 1 < lines.count && compare_lines(&lines.items[i], &lines.items[i + 1]) == 0)
            continue;
        write_line(lines.items[i].frames, weight, out);
        weight = 0;
    }
    text_close(&frames);
    vector_close(&lines);
    arena_close(&arena);
}
