/* Tells the formats of saved stacks apart by their first bytes. */
#include "report/saved_stacks.h"

#include <limits.h>
#include <string.h>

enum {
    MAX_NAME_BYTES = 16384,
};

uint32_t saved_stacks_frame(struct weighted_stacks *stacks, struct saved_string function,
                            struct saved_string file, uint64_t line, enum stack_kind kind)
{
    struct text name = {0};
    struct text path = {0};

    text_append_escaped(&name, function.bytes, MIN(function.length, MAX_NAME_BYTES));
    text_append_escaped(&path, file.bytes, MIN(file.length, MAX_NAME_BYTES));

    struct weighted_frame frame = {
        .function = name.length > 0 ? name.bytes : "[unknown]",
        .file = path.length > 0 ? path.bytes : NULL,
        .line = line <= UINT_MAX ? (unsigned)line : 0,
        .kind = kind,
    };
    uint32_t index = weighted_stacks_frame(stacks, &frame);

    text_close(&name);
    text_close(&path);
    return index;
}

bool saved_stacks_add(struct weighted_stacks *stacks, const struct frame_indexes *frames,
                      uint64_t weight, struct error *error)
{
    if (weight > SAVED_MAX_TOTAL - stacks->total)
        return error_set(error, "its weights are negative or too large");
    weighted_stacks_add(stacks, frames->items, frames->count, weight);
    return true;
}

static bool starts_with(const char *bytes, size_t size, const char *prefix)
{
    return size >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

/* A folded stack can start with a brace too: "{main};f 3". */
static bool is_json(const char *bytes, size_t size)
{
    size_t at = 1;

    while (at < size && (bytes[at] == ' ' || bytes[at] == '\n' || bytes[at] == '\t'))
        at++;
    return at < size && bytes[0] == '{' && bytes[at] == '"';
}

bool saved_stacks_read(const char *bytes, size_t size, struct weighted_stacks *out,
                       struct error *error)
{
    if (starts_with(bytes, size, "\x1f\x8b") || (size > 0 && memchr(bytes, '\0', size)))
        return pprof_read(bytes, size, out, error);
    if (is_json(bytes, size))
        return stacks_json_read(bytes, size, out, error);
    if (starts_with(bytes, size, "<!DOCTYPE"))
        return error_set(error, "it is a page for a browser");
    return folded_read(bytes, size, out, error);
}
