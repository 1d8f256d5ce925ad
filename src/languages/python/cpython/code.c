/* See code.h. */
#include "languages/python/cpython/code.h"

#include <string.h>

#include "languages/python/cpython/host_objects.h"
#include "languages/python/cpython/lines.h"

enum {
    UTF8_MAX_BYTES = 4,
    ESCAPED_BYTES = 0xdc00, /* where a file name's bytes go if they are not UTF-8 */
};

bool python_code_read(struct python_code *code, const struct process *process,
                      const struct python_view *view, uint64_t address)
{
    struct python_reader reader = {*view, process};

    if (!python_read_code(&reader, address))
        return false;
    code->minor = view->layout.minor;
    code->first_line = (int32_t)reader.first_line;
    for (enum python_part part = 0; part < PYTHON_PARTS; part++) {
        struct python_contents contents;

        if (!python_find_contents(&reader, part, reader.parts[part], &contents))
            return false;
        code->widths[part] = contents.width;
        text_repeat(&code->parts[part], '\0', contents.size);
        if (contents.size > 0 &&
            !process_read(process, contents.address, code->parts[part].bytes, contents.size))
            return false;
    }
    return true;
}

void python_code_close(struct python_code *code)
{
    for (size_t part = 0; part < PYTHON_PARTS; part++)
        text_close(&code->parts[part]);
}

static char *put_utf8(char *out, uint32_t character)
{
    if (character < 0x80 || (character & ~0x7fU) == ESCAPED_BYTES + 0x80) {
        *out++ = (char)(character ? character : '?');
        return out;
    }

    unsigned following = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;

    *out++ = (char)(0xff80 >> following | character >> 6 * following);
    while (following-- > 0)
        *out++ = (char)(0x80 | (character >> 6 * following & 0x3f));
    return out;
}

const char *python_code_string(const struct python_code *code, enum python_part part,
                               struct arena *arena)
{
    const struct text *raw = &code->parts[part];
    size_t width = code->widths[part];

    if (raw->length == 0 || width == 0 || width > sizeof(uint32_t))
        return "?";

    char *string = arena_alloc(arena, raw->length * UTF8_MAX_BYTES + sizeof("..."));
    char *end = string;

    for (size_t at = 0; at + width <= raw->length; at += width) {
        uint32_t character = 0;

        memcpy(&character, raw->bytes + at, width);
        end = put_utf8(end, character);
    }
    if (raw->length == PYTHON_MAX_STRING_BYTES)
        memcpy(end, "...", sizeof("..."));
    return string;
}

unsigned python_code_line(const struct python_code *code, int32_t position)
{
    const struct text *table = &code->parts[PYTHON_LINES];
    struct python_lines lines = {(const uint8_t *)table->bytes, table->length, code->minor,
                                 code->first_line};

    return python_line_at(&lines, position);
}
