/*
 * Reads the JSON of a profile or of a leak report, which have their "stacks" in the same shape.
 * jansson's tree takes ten times the room of its text, so it is given one stack at a time.
 */
#include "report/saved_stacks.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

struct reader {
    struct text text;
    size_t at;
    uint64_t stated_bytes; /* a leak report's total */
    const char *root;      /* the outermost frame of the managed heap that is being read, or NULL */
    struct weighted_stacks *out;
    struct error *error;
};

/* Whether this is a \u escape in the half of the surrogates that `digits` start. */
static bool is_surrogate(const char *at, const char *end, const char *digits)
{
    return end - at >= 6 && at[0] == '\\' && at[1] == 'u' && tolower((unsigned char)at[2]) == 'd' &&
           at[3] && strchr(digits, tolower((unsigned char)at[3]));
}

/* Other programs write things that jansson refuses. In a string they become visible text. */
static void make_strict(const char *at, const char *end, struct text *out)
{
    bool is_in_string = false;

    for (size_t step; at < end; at += MAX(step, 1)) {
        step = string_utf8_length(at, (size_t)(end - at));
        is_in_string ^= *at == '"';
        if (is_surrogate(at, end, "89ab") && is_surrogate(at + 6, end, "cdef"))
            step = 12;
        else if (*at == '\\' && end - at > 1 && strchr("\"\\/bfnrtu", at[1]) &&
                 !is_surrogate(at, end, "89abcdef"))
            step = 2;
        else if (*at == '\\')
            text_append_char(out, '\\');

        if (is_in_string && (step == 0 || (unsigned char)*at < ' ')) {
            text_printf(out, "\\\\x%02x", (unsigned char)*at);
        } else if (!is_in_string && (*at == 'N' || *at == 'I')) { /* NaN and Infinity */
            text_append_char(out, '0');
            while (at + step < end && isalpha((unsigned char)at[step]))
                step++;
        } else {
            text_append(out, at, MAX(step, 1));
        }
    }
}

static bool fail(struct reader *reader)
{
    return error_set(reader->error, "its JSON is damaged at byte %zu", reader->at);
}

static bool accept(struct reader *reader, char wanted)
{
    reader->at += strspn(reader->text.bytes + reader->at, " \t\r\n");
    return reader->text.bytes[reader->at] == wanted && ++reader->at;
}

static bool expect(struct reader *reader, char wanted)
{
    return accept(reader, wanted) || fail(reader);
}

/* An address can be past jansson's integers, and a double holds every weight that we allow. */
static json_t *next_value(struct reader *reader)
{
    json_error_t end;
    json_t *value = json_loadb(
        reader->text.bytes + reader->at, reader->text.length - reader->at,
        JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &end);

    reader->at += (unsigned)end.position;
    if (!value)
        fail(reader);
    return value;
}

/* 0 for what is negative or no number. */
static uint64_t number_of(const json_t *value)
{
    return (uint64_t)MIN(MAX(json_number_value(value), 0), 2.0 * SAVED_MAX_TOTAL);
}

static struct saved_string string_in(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);

    return (struct saved_string){json_is_string(value) ? json_string_value(value) : "",
                                 json_string_length(value)};
}

static uint32_t read_frame(struct weighted_stacks *out, const json_t *frame)
{
    struct saved_string function = string_in(frame, "function");
    const char *module = string_in(frame, "module").bytes;
    const char *kind_name = string_in(frame, "kind").bytes;
    enum stack_kind kind = STACK_KINDS - 1;
    struct text label = {0};

    while (kind > STACK_NATIVE && !string_equals(kind_name, frame_kind_name(kind)))
        kind--;
    if (function.length == 0 && module[0]) {
        text_printf(&label, "[%s]", module);
        function = (struct saved_string){label.bytes, label.length};
    }

    uint32_t index = saved_stacks_frame(out, function, string_in(frame, "file"),
                                        number_of(json_object_get(frame, "line")), kind);

    text_close(&label);
    return index;
}

/* As a plain frame, which is how folded stacks have it. */
static void push_name(struct weighted_stacks *out, const char *name, struct frame_indexes *frames)
{
    if (name[0])
        vector_push(frames, saved_stacks_frame(out, (struct saved_string){name, strlen(name)},
                                               (struct saved_string){""}, 0, STACK_NATIVE));
}

static bool read_stack(struct reader *reader)
{
    json_auto_t *stack = next_value(reader);
    const json_t *listed = json_object_get(stack, "frames");
    struct frame_indexes frames = {0};
    const json_t *weight = NULL;

    if (!json_is_object(stack) || (listed && !json_is_array(listed)))
        return fail(reader);
    for (enum weight_unit unit = WEIGHT_DESCRIPTORS; !weight && unit > WEIGHT_UNKNOWN; unit--)
        if ((weight = json_object_get(stack, weight_unit_name(unit))))
            reader->out->unit = unit;
    if (!json_is_number(weight) || json_number_value(weight) < 0)
        return error_set(
            reader->error,
            "the stack that ends at byte %zu has no number of bytes, samples or microseconds",
            reader->at);
    push_name(reader->out, string_in(stack, "type").bytes, &frames);
    for (size_t i = 0; i < json_array_size(listed); i++)
        vector_push(&frames, read_frame(reader->out, json_array_get(listed, i)));
    push_name(reader->out, reader->root ?: "", &frames);

    bool was_added = saved_stacks_add(reader->out, &frames, number_of(weight), reader->error);

    vector_close(&frames);
    return was_added;
}

static bool read_report(struct reader *reader);

static bool read_managed(struct reader *reader)
{
    for (size_t i = 0; !accept(reader, ']'); i++) {
        reader->root = "";
        if ((i > 0 && !expect(reader, ',')) || !read_report(reader))
            return false;
    }
    reader->root = NULL;
    return true;
}

static bool read_member(struct reader *reader, bool *has_stacks)
{
    json_auto_t *name = next_value(reader);

    if (!json_is_string(name) || !accept(reader, ':'))
        return fail(reader);
    if (string_equals(json_string_value(name), "stacks") && accept(reader, '[')) {
        *has_stacks = true;
        for (size_t i = 0; !accept(reader, ']'); i++)
            if ((i > 0 && !expect(reader, ',')) || !read_stack(reader))
                return false;
        return true;
    }
    if (!reader->root && string_equals(json_string_value(name), "managed") && accept(reader, '['))
        return read_managed(reader);

    json_auto_t *value = next_value(reader);

    if (reader->root && string_equals(json_string_value(name), "heap") && json_is_string(value))
        reader->root =
            arena_format(&reader->out->arena, MANAGED_HEAP_FRAME, json_string_value(value));
    if (string_equals(json_string_value(name), "period_ns"))
        reader->out->period_ns = number_of(value);
    if (string_equals(json_string_value(name), "bytes") ||
        string_equals(json_string_value(name), "descriptors"))
        reader->stated_bytes += number_of(value);
    return value != NULL;
}

static bool read_report(struct reader *reader)
{
    bool has_stacks = false;

    for (size_t i = 0; i == 0 || !accept(reader, '}'); i++)
        if (!expect(reader, i == 0 ? '{' : ',') || !read_member(reader, &has_stacks))
            return false;
    /* Each stack's estimate is rounded. */
    if (reader->stated_bytes > reader->out->total + reader->out->stacks.count)
        reader->out->caveat = "it was saved with --top, so some of its stacks are missing";
    return has_stacks || error_set(reader->error, "its JSON has no \"stacks\"");
}

bool stacks_json_read(const char *bytes, size_t size, struct weighted_stacks *out,
                      struct error *error)
{
    struct reader reader = {.out = out, .error = error};
    bool was_read = true;

    make_strict(bytes, bytes + size, &reader.text);
    /* With --interval there is one report after another, and the last one counts. */
    while (was_read && !accept(&reader, '\0')) {
        weighted_stacks_close(out);
        *out = (struct weighted_stacks){0};
        reader.stated_bytes = 0;
        was_read = read_report(&reader);
    }
    text_close(&reader.text);
    return was_read;
}
