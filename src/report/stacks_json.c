/*
 * Stacks as JSON: {"stacks": [{"samples": 3, "frames": [{"function": ...}, ...]}, ...]}, where the
 * weight is named after its unit. A leak report has the same shape, so this reads those too.
 */
#include "report/saved_stacks.h"

#include <ctype.h>
#include <string.h>

#include "report/json.h"

enum {
    MAX_NESTING = 64,
};

static void write_frame(struct json *json, const struct weighted_frame *frame)
{
    json_begin_object(json, NULL);
    json_string(json, "function", frame->function);
    json_string(json, "kind", frame_kind_name(frame->kind));
    if (frame->module)
        json_string(json, "module", frame->module);
    if (frame->file) {
        json_string(json, "file", frame->file);
        json_unsigned(json, "line", frame->line);
    }
    json_end_object(json);
}

void stacks_json_write(const struct weighted_stacks *stacks, struct text *out)
{
    struct json json = {.out = out};

    json_begin_object(&json, NULL);
    json_string(&json, "title", stacks->title);
    json_string(&json, "unit", weight_unit_name(stacks->unit));
    json_unsigned(&json, "total", stacks->total);
    json_unsigned(&json, "duration_ns", stacks->duration_ns);
    if (stacks->period_ns != 0)
        json_unsigned(&json, "period_ns", stacks->period_ns);
    json_begin_array(&json, "stacks");
    for (size_t i = 0; i < stacks->stacks.count; i++) {
        const struct weighted_stack *stack = &stacks->stacks.items[i];

        json_begin_object(&json, NULL);
        json_unsigned(&json, weight_unit_name(stacks->unit), stack->weight);
        json_begin_array(&json, "frames");
        for (size_t depth = 0; depth < stack->count; depth++)
            write_frame(&json, &stacks->frames.items[stack->frames[depth]]);
        json_end_array(&json);
        json_end_object(&json);
    }
    json_end_array(&json);
    json_end_object(&json);
}

/* Once it has failed, it is at its end, so every loop stops. */
struct parser {
    const char *at;
    const char *end;
    const char *failed_at;
    struct text name; /* of the member whose value comes next */
    struct weighted_stacks *out;
};

static bool fail(struct parser *parser)
{
    if (!parser->failed_at)
        parser->failed_at = parser->at;
    parser->at = parser->end;
    return false;
}

static int peek(struct parser *parser)
{
    while (parser->at < parser->end && isspace((unsigned char)*parser->at))
        parser->at++;
    return parser->at < parser->end ? *parser->at : '\0';
}

static bool accept(struct parser *parser, char wanted)
{
    bool is_there = peek(parser) == wanted;

    parser->at += is_there;
    return is_there;
}

static bool expect(struct parser *parser, char wanted)
{
    return accept(parser, wanted) || fail(parser);
}

static void append_code_point(struct text *out, unsigned long code)
{
    unsigned following = code < 0x80 ? 0 : code < 0x800 ? 1 : 2;

    text_append_char(out, (char)(following ? 0xff80 >> following | code >> 6 * following : code));
    while (following-- > 0)
        text_append_char(out, (char)(0x80 | (code >> 6 * following & 0x3f)));
}

static void read_escape(struct parser *parser, struct text *out)
{
    static const char letters[] = "bfnrt";
    char letter = *parser->at++;
    const char *known = letter ? strchr(letters, letter) : NULL;
    char digits[5] = "";

    if (letter == 'u' && parser->end - parser->at >= 4) {
        memcpy(digits, parser->at, 4);
        parser->at += 4;
        append_code_point(out, strtoul(digits, NULL, 16) & 0xffff);
    } else {
        text_append(out, known ? &"\b\f\n\r\t"[known - letters] : &letter, 1);
    }
}

static bool read_string(struct parser *parser, struct text *out)
{
    text_truncate(out, 0);
    for (expect(parser, '"'); parser->at < parser->end;) {
        char next = *parser->at++;

        if (next == '"')
            return true;
        if (next == '\\' && parser->at < parser->end)
            read_escape(parser, out);
        else
            text_append_char(out, next);
    }
    return fail(parser);
}

/* A number, true, false or null. Gives the whole part of a number that is not negative, or 0. */
static uint64_t read_word(struct parser *parser)
{
    uint64_t number = 0;

    if (!isalnum((unsigned char)peek(parser)) && peek(parser) != '-')
        return fail(parser);
    for (; parser->at < parser->end && isdigit((unsigned char)*parser->at); parser->at++)
        number = MIN(number * 10 + (uint64_t)(*parser->at - '0'), SAVED_MAX_TOTAL + 1);
    while (parser->at < parser->end &&
           (isalnum((unsigned char)*parser->at) || (*parser->at && strchr("+-.", *parser->at))))
        parser->at++;
    return number;
}

/* For `for (size_t i = 0; next_element(parser, i); i++)`, which takes the brackets too. */
static bool next_item(struct parser *parser, size_t index, const char brackets[2])
{
    return (index > 0 || expect(parser, brackets[0])) && !accept(parser, brackets[1]) &&
           (index == 0 || expect(parser, ','));
}

static bool next_element(struct parser *parser, size_t index)
{
    return next_item(parser, index, "[]");
}

static bool next_member(struct parser *parser, size_t index)
{
    return next_item(parser, index, "{}") && read_string(parser, &parser->name) &&
           expect(parser, ':');
}

static bool member_is(const struct parser *parser, const char *name)
{
    return string_equals(text_string(&parser->name), name);
}

static void skip_value(struct parser *parser, unsigned nesting)
{
    if (nesting > MAX_NESTING)
        fail(parser);
    else if (peek(parser) == '"')
        read_string(parser, &parser->name);
    else if (peek(parser) == '{')
        for (size_t i = 0; next_member(parser, i); i++)
            skip_value(parser, nesting + 1);
    else if (peek(parser) == '[')
        for (size_t i = 0; next_element(parser, i); i++)
            skip_value(parser, nesting + 1);
    else
        read_word(parser);
}

static struct saved_string view(const struct text *text)
{
    return (struct saved_string){text_string(text), text->length};
}

static uint32_t read_frame(struct parser *parser)
{
    enum {
        FUNCTION,
        MODULE,
        FILE_NAME,
        KIND,
        STRINGS
    };
    static const char *const names[STRINGS] = {"function", "module", "file", "kind"};
    struct text strings[STRINGS] = {0};
    enum stack_kind kind = STACK_KINDS - 1;
    uint64_t line = 0;

    for (size_t i = 0; next_member(parser, i); i++) {
        size_t which = 0;

        while (which < STRINGS && !member_is(parser, names[which]))
            which++;
        if (which < STRINGS && peek(parser) == '"')
            read_string(parser, &strings[which]);
        else if (member_is(parser, "line"))
            line = read_word(parser);
        else
            skip_value(parser, 0);
    }
    while (kind > STACK_NATIVE &&
           !string_equals(text_string(&strings[KIND]), frame_kind_name(kind)))
        kind--;
    if (strings[FUNCTION].length == 0 && strings[MODULE].length > 0)
        text_printf(&strings[FUNCTION], "[%s]", strings[MODULE].bytes);

    uint32_t frame = saved_stacks_frame(parser->out, view(&strings[FUNCTION]),
                                        view(&strings[FILE_NAME]), line, kind);

    for (size_t i = 0; i < STRINGS; i++)
        text_close(&strings[i]);
    return frame;
}

static bool read_stack(struct parser *parser, struct error *error)
{
    struct frame_indexes frames = {0};
    uint64_t weight = 0;

    for (size_t i = 0; next_member(parser, i); i++) {
        enum weight_unit unit = WEIGHT_BYTES;

        while (unit > WEIGHT_UNKNOWN && !member_is(parser, weight_unit_name(unit)))
            unit--;
        if (unit != WEIGHT_UNKNOWN) {
            parser->out->unit = unit;
            weight = read_word(parser);
        } else if (member_is(parser, "frames")) {
            for (size_t depth = 0; next_element(parser, depth); depth++)
                vector_push(&frames, read_frame(parser));
        } else {
            skip_value(parser, 0);
        }
    }

    bool was_added = saved_stacks_add(parser->out, &frames, weight, error);

    vector_close(&frames);
    return was_added;
}

static bool read_report(struct parser *parser, struct error *error)
{
    bool has_stacks = false;

    for (size_t i = 0; next_member(parser, i); i++) {
        if (member_is(parser, "period_ns")) {
            parser->out->period_ns = read_word(parser);
        } else if (member_is(parser, "stacks") && peek(parser) == '[') {
            has_stacks = true;
            for (size_t index = 0; next_element(parser, index); index++)
                if (!read_stack(parser, error))
                    return false;
        } else {
            skip_value(parser, 0);
        }
    }
    return has_stacks || parser->failed_at || error_set(error, "its JSON has no \"stacks\"");
}

bool stacks_json_read(const char *bytes, size_t size, struct weighted_stacks *out,
                      struct error *error)
{
    struct parser parser = {bytes, bytes + size, .out = out};
    bool was_read = true;

    /* With --interval there is one report after another, and the last one counts. */
    while (was_read && peek(&parser) != '\0') {
        weighted_stacks_close(out);
        *out = (struct weighted_stacks){0};
        was_read = read_report(&parser, error);
    }
    text_close(&parser.name);
    if (was_read && parser.failed_at)
        return error_set(error, "its JSON is damaged at byte %td", parser.failed_at - bytes);
    return was_read;
}
