/* Tells the formats of saved stacks apart by their first bytes. */
#include "report/saved_stacks.h"

#include <iconv.h>
#include <limits.h>
#include <string.h>

#include "base/memory.h"

enum {
    MAX_NAME_BYTES = 16384,
};

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define START(bytes) bytes, sizeof(bytes) - 1

static const char pprof_fix[] = "Convert it: go tool pprof -proto PROGRAM FILE > new.pprof";

static const struct other_format {
    const char *start;
    size_t size;
    const char *name;
    const char *fix;
} other_formats[] = {
    {START("<!DOCTYPE"), "a page for a browser"},
    {START("<?xml"), "a picture"},
    {START("PERFILE2"), "perf's own recording", "Fold it: perf script | stackcollapse-perf.pl"},
    {START("FLR\0"), "a Java flight recording", "Fold it: jfrconv -o collapsed"},
    {START("\0\0\0\0\0\0\0\0\3\0\0\0\0\0\0\0"), "a CPU profile of gperftools, without names",
     pprof_fix},
    {START("heap profile: "), "a heap profile in pprof's old text form", pprof_fix},
    {START("heap_v2/"), "a heap profile of jemalloc", "Fold it: jeprof --collapsed PROGRAM FILE"},
    {START("goroutine profile: "), "a profile in Go's text form", "Fetch it without debug=1."},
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

static size_t skip_space(const char *bytes, size_t size, size_t at)
{
    while (at < size && bytes[at] && strchr(" \t\r\n", bytes[at]))
        at++;
    return at;
}

/* A folded stack can start with a brace too: "{main};f 3". */
static bool is_json(const char *bytes, size_t size)
{
    size_t brace = skip_space(bytes, size, 0);
    size_t quote = skip_space(bytes, size, brace + 1);

    return quote < size && bytes[brace] == '{' && bytes[quote] == '"';
}

static bool read_text(const char *bytes, size_t size, struct weighted_stacks *out,
                      struct error *error)
{
    size_t mark = starts_with(bytes, size, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;

    bytes += mark;
    size -= mark;
    return (is_json(bytes, size) ? stacks_json_read : folded_read)(bytes, size, out, error);
}

/* PowerShell's > writes it. */
static bool read_utf16(const char *bytes, size_t size, struct weighted_stacks *out,
                       struct error *error)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    size_t room = 2 * size;
    char *text = memory_alloc(room);
    char *end = text;
    bool is_open = (intptr_t)converter != -1;
    bool was_read = is_open && iconv(converter, (char **)&bytes, &size, &end, &room) != (size_t)-1
                        ? read_text(text, (size_t)(end - text), out, error)
                        : error_set_errno(error, "its UTF-16 can't be converted");

    if (is_open)
        iconv_close(converter);
    free(text);
    return was_read;
}

bool saved_stacks_read(const char *bytes, size_t size, struct weighted_stacks *out,
                       struct error *error)
{
    for (const struct other_format *other = other_formats;
         other < other_formats + COUNT_OF(other_formats); other++) {
        if (size >= other->size && memcmp(bytes, other->start, other->size) == 0) {
            error_set(error, "it is %s", other->name);
            return other->fix && error_fix(error, "%s", other->fix);
        }
    }
    if (starts_with(bytes, size, "\xff\xfe") || starts_with(bytes, size, "\xfe\xff"))
        return read_utf16(bytes, size, out, error);
    if (starts_with(bytes, size, "\x1f\x8b") || (size > 0 && memchr(bytes, '\0', size)))
        return pprof_read(bytes, size, out, error);
    return read_text(bytes, size, out, error);
}
