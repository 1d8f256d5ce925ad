/* Turns an offset into the file, line, column and source line of an error. */
#include "dlang/place.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "dlang/source.h"

/* Of a line too long to show whole, this much is kept before the place. */
enum {
    CONTEXT_BYTES = 200,
};

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

static struct line_mark mark_before(const struct source *source, uint32_t offset)
{
    struct line_mark found = {.line = 1, .file = source->name};

    vector_for_each(mark, &source->marks) {
        if (mark->offset <= offset)
            found = *mark;
    }
    return found;
}

/* Web pages also turn -- into one dash, which cannot be told from a minus sign. */
static void explain_dashes(const struct source *source, uint32_t start, uint32_t end,
                           struct error *error)
{
    vector_for_each(dash, &source->dashes) {
        if (*dash >= start && *dash < end && !error->fix[0])
            error_fix(error, "an en dash (U+2013) or the like on this line was read as -; "
                             "if it stood for --, write that");
    }
}

bool place_mark(struct place place, struct error *error)
{
    const struct source *source = place.source;

    if (!source)
        return false;

    const char *text = source->text;
    uint32_t offset = MIN(place.offset, source->size);
    struct line_mark mark = mark_before(source, offset);
    uint32_t start = mark.offset;

    error->line = mark.line;
    for (uint32_t i = mark.offset; i < offset; i++) {
        if (text[i] == '\n') {
            error->line++;
            start = i + 1;
        }
    }
    error->line = MAX(error->line, 1);

    uint32_t end = start + strcspn(text + start, "\n");

    if (error->tag && string_equals(error->tag, "D_SYNTAX"))
        explain_dashes(source, start, end, error);
    if (offset - start >= sizeof(error->source_line) - 1)
        start = offset - CONTEXT_BYTES;
    error->column = 1;
    for (uint32_t i = start; i < offset; i++)
        error->column += !continues_character(text[i]);
    snprintf(error->file, sizeof(error->file), "%s", mark.file);
    snprintf(error->source_line, sizeof(error->source_line), "%.*s", (int)(MAX(end, start) - start),
             text + start);
    return false;
}

bool place_error(struct place place, struct error *error, const char *tag, const char *format, ...)
{
    struct text message = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&message, format, arguments);
    va_end(arguments);
    error_set(error, "%s", text_string(&message));
    text_close(&message);
    error->tag = tag;
    return place_mark(place, error);
}
