/* Reads folded stacks as profilers, scripts and editors leave them, and bpftrace's maps of stacks.
 */
#include "report/saved_stacks.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum {
    MAX_NUMBER_BYTES = 64,
};

struct reader {
    struct weighted_stacks *out;
    struct frame_indexes frames;
    VECTOR(double) fractions; /* of the weight of each stack in `out`, if any has one */
    size_t stack_lines;
    size_t lines_with_two_weights;
    bool is_in_map_key;
    struct error *error;
};

static bool starts_with(struct saved_string string, const char *prefix)
{
    return string.length >= strlen(prefix) && memcmp(string.bytes, prefix, strlen(prefix)) == 0;
}

static bool take_suffix(struct saved_string *string, const char *suffix)
{
    size_t length = strlen(suffix);
    bool is_there = string->length >= length &&
                    memcmp(string->bytes + string->length - length, suffix, length) == 0;

    string->length -= is_there ? length : 0;
    return is_there;
}

/* Takes the longest run of these characters off the end. */
static struct saved_string take_run(struct saved_string *string, const char *characters)
{
    size_t end = string->length;

    while (string->length > 0 && string->bytes[string->length - 1] &&
           strchr(characters, string->bytes[string->length - 1]))
        string->length--;
    return (struct saved_string){string->bytes + string->length, end - string->length};
}

static struct saved_string trimmed(struct saved_string string)
{
    take_run(&string, " \t");
    while (string.length > 0 && isblank((unsigned char)string.bytes[0]))
        string = (struct saved_string){string.bytes + 1, string.length - 1};
    return string;
}

static bool take_number(struct saved_string *string, const char *characters, long double *number)
{
    struct saved_string run = take_run(string, characters);
    char digits[MAX_NUMBER_BYTES] = "";
    char *end;

    memcpy(digits, run.bytes, MIN(run.length, sizeof(digits) - 1));
    *number = strtold(digits, &end);
    return run.length > 0 && (size_t)(end - digits) == run.length;
}

static bool take_integer(struct saved_string *string, long double *number)
{
    return take_number(string, "0123456789", number);
}

static bool take_weight(struct saved_string *line, long double *weight)
{
    return take_number(line, "0123456789.eE+-", weight) && take_run(line, " \t").length > 0;
}

/* How a method ran, and bpftrace's offsets, differ between runs of the same function. */
static struct saved_string without_annotations(struct saved_string label)
{
    struct saved_string rest = label;
    long double offset;

    if (take_suffix(&rest, "]") && take_run(&rest, "ji01").length == 1 && take_suffix(&rest, "_["))
        return rest;
    rest = label;
    return take_integer(&rest, &offset) && take_suffix(&rest, "+") && rest.length ? rest : label;
}

/* Undoes weighted_stacks_label, whose form is py-spy's too. */
static void add_frame(struct reader *reader, struct saved_string label)
{
    struct saved_string function = without_annotations(label);
    struct saved_string file = {"", 0};
    struct saved_string rest = function;
    long double line = 0;

    if (take_suffix(&rest, ")") && take_integer(&rest, &line) && take_suffix(&rest, ":")) {
        const char *open = memrchr(rest.bytes, '(', rest.length);
        size_t at = open ? (size_t)(open - rest.bytes) : 0;

        if (at > 1 && open[-1] == ' ') {
            function.length = at - 1;
            file = (struct saved_string){open + 1, rest.length - at - 1};
        }
    }
    line = file.length ? MIN(line, SAVED_MAX_TOTAL) : 0;
    vector_push(&reader->frames,
                saved_stacks_frame(reader->out, function, file, (uint64_t)line, STACK_NATIVE));
}

static bool add_stack(struct reader *reader, long double weight)
{
    struct weighted_stacks *out = reader->out;
    uint64_t whole = weight >= 0 && weight <= SAVED_MAX_TOTAL ? (uint64_t)weight : UINT64_MAX;

    if (!saved_stacks_add(out, &reader->frames, whole, reader->error))
        return false;
    if (weight > whole) {
        size_t index = weighted_stacks_find(out, reader->frames.items, reader->frames.count);

        while (reader->fractions.count <= index)
            vector_push(&reader->fractions, 0);
        reader->fractions.items[index] += (double)(weight - whole);
    }
    reader->frames.count = 0;
    return true;
}

static bool read_stack(struct reader *reader, struct saved_string line, long double weight)
{
    struct saved_string rest = line;
    long double other;

    reader->stack_lines++;
    reader->lines_with_two_weights += take_weight(&rest, &other);
    for (line = trimmed(line); line.length > 0; take_suffix(&line, ";")) {
        const char *separator = memrchr(line.bytes, ';', line.length);
        size_t start = separator ? (size_t)(separator - line.bytes) + 1 : 0;

        add_frame(reader, (struct saved_string){line.bytes + start, line.length - start});
        line.length = start;
    }
    return add_stack(reader, weight);
}

/* "@[", a frame on each line with the innermost first, and "]: 12". Other keys become frames. */
static bool read_map_line(struct reader *reader, struct saved_string line)
{
    struct saved_string key = line;
    long double weight;

    reader->is_in_map_key = !(take_weight(&key, &weight) && take_suffix(&key, "]:"));
    key = reader->is_in_map_key ? line : key;
    take_run(&key, ", ");
    if (starts_with(key, ","))
        key = (struct saved_string){key.bytes + 1, key.length - 1};
    if (trimmed(key).length > 0)
        add_frame(reader, trimmed(key));
    return reader->is_in_map_key || add_stack(reader, weight);
}

/* A JavaScript method's name can start with # too. */
static bool is_remark(struct saved_string line)
{
    return line.length == 0 || starts_with(line, "# ") ||
           (starts_with(line, "#") && !memchr(line.bytes, ';', line.length)) ||
           (starts_with(line, "Attach") && take_run(&line, "s.").bytes &&
            take_suffix(&line, " probe"));
}

static bool read_line(struct reader *reader, struct saved_string line, size_t number)
{
    long double weight;

    take_run(&line, " \t");
    if (reader->is_in_map_key)
        return read_map_line(reader, line);
    if (is_remark(trimmed(line)))
        return true;

    const char *key = starts_with(line, "@") ? memchr(line.bytes, '[', line.length) : NULL;
    struct saved_string frames = line;
    bool has_weight = take_weight(&frames, &weight);
    struct saved_string rest = frames;

    if (key && (!has_weight || take_suffix(&rest, "]:")))
        return read_map_line(
            reader, (struct saved_string){key + 1, line.length - (size_t)(key + 1 - line.bytes)});
    if (has_weight)
        return read_stack(reader, frames, weight);
    return error_set(reader->error,
                     "line %zu is not a folded stack and its weight, such as 'main;parse 1200.5'",
                     number);
}

/* Fractions of a total that is too large for millionths are too small to matter. */
static void add_fractions(struct reader *reader)
{
    struct weighted_stacks *out = reader->out;
    bool are_whole = true;

    vector_for_each(fraction, &reader->fractions)
        are_whole &= llround(*fraction * WEIGHT_ONE) % WEIGHT_ONE == 0;
    if (!are_whole && out->total + reader->stack_lines < SAVED_MAX_TOTAL / WEIGHT_ONE) {
        out->unit = WEIGHT_MILLIONTHS;
        weighted_stacks_scale(out, WEIGHT_ONE);
    }
    for (size_t i = 0; i < reader->fractions.count; i++) {
        uint64_t more = llround(reader->fractions.items[i] * (out->unit ? WEIGHT_ONE : 1));

        out->stacks.items[i].weight += more;
        out->total += more;
    }
}

bool folded_read(const char *bytes, size_t size, struct weighted_stacks *out, struct error *error)
{
    struct reader reader = {out, .error = error};
    bool is_sound = true;

    for (size_t at = 0, number = 1; is_sound && at < size; at++, number++) {
        size_t start = at;

        while (at < size && bytes[at] != '\n' && bytes[at] != '\r')
            at++;
        is_sound = read_line(&reader, (struct saved_string){bytes + start, at - start}, number);
        at += at + 1 < size && bytes[at] == '\r' && bytes[at + 1] == '\n';
    }
    if (is_sound && reader.is_in_map_key)
        is_sound = error_set(error, "it ends in the middle of a stack");
    if (is_sound && reader.stack_lines > 0 && reader.lines_with_two_weights == reader.stack_lines)
        is_sound = error_set(error, "each line has two weights, so it is a comparison already");
    add_fractions(&reader);
    vector_close(&reader.frames);
    vector_close(&reader.fractions);
    return is_sound;
}
