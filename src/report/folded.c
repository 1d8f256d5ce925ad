/* Folded stacks, the plain text that flame graph tools share: "outer;inner weight". */
#include "report/saved_stacks.h"

#include <ctype.h>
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
        text_printf(out, "%s %" PRIu64 "\n", lines.items[i].frames, weight);
        weight = 0;
    }
    text_close(&frames);
    vector_close(&lines);
    arena_close(&arena);
}

/* Takes the digits off the end of a string. */
static bool take_number(struct saved_string *string, uint64_t *number)
{
    size_t end = string->length;

    while (string->length > 0 && isdigit((unsigned char)string->bytes[string->length - 1]))
        string->length--;
    *number = 0;
    for (size_t i = string->length; i < end && *number <= SAVED_MAX_TOTAL; i++)
        *number = *number * 10 + (uint64_t)(string->bytes[i] - '0');
    return string->length < end;
}

static bool take_character(struct saved_string *string, char wanted)
{
    bool is_there = string->length > 0 && string->bytes[string->length - 1] == wanted;

    string->length -= is_there;
    return is_there;
}

/* Undoes weighted_stacks_label. */
static uint32_t read_frame(struct weighted_stacks *out, struct saved_string label)
{
    struct saved_string rest = label;
    uint64_t line;

    if (take_character(&rest, ')') && take_number(&rest, &line) && take_character(&rest, ':')) {
        const char *open = memrchr(rest.bytes, '(', rest.length);
        size_t at = open ? (size_t)(open - rest.bytes) : 0;

        if (at > 1 && open[-1] == ' ')
            return saved_stacks_frame(out, (struct saved_string){rest.bytes, at - 1},
                                      (struct saved_string){open + 1, rest.length - at - 1}, line,
                                      STACK_NATIVE);
    }
    return saved_stacks_frame(out, label, (struct saved_string){"", 0}, 0, STACK_NATIVE);
}

static void read_frames(struct weighted_stacks *out, struct saved_string line,
                        struct frame_indexes *frames)
{
    for (frames->count = 0; line.length > 0; take_character(&line, ';')) {
        const char *separator = memrchr(line.bytes, ';', line.length);
        size_t start = separator ? (size_t)(separator - line.bytes) + 1 : 0;

        vector_push(frames, read_frame(out, (struct saved_string){line.bytes + start,
                                                                  line.length - start}));
        line.length = start;
    }
}

bool folded_read(const char *bytes, size_t size, struct weighted_stacks *out, struct error *error)
{
    struct frame_indexes frames = {0};
    bool is_sound = true;

    for (size_t at = 0, number = 1; is_sound && at < size; number++) {
        const char *newline = memchr(bytes + at, '\n', size - at);
        struct saved_string line = {bytes + at,
                                    newline ? (size_t)(newline - bytes) - at : size - at};
        uint64_t weight;

        at += line.length + 1;
        take_character(&line, '\r');
        if (line.length == 0)
            continue;
        if (take_number(&line, &weight) && take_character(&line, ' ')) {
            read_frames(out, line, &frames);
            is_sound = saved_stacks_add(out, &frames, weight, error);
        } else {
            is_sound = error_set(error, "line %zu is not a folded stack and its weight", number);
        }
    }
    vector_close(&frames);
    return is_sound;
}
