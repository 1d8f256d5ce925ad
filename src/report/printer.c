/* Single values as text. Every record passes through here, so the common ones avoid printf. */
#include "report/printer.h"

#include <stdlib.h>
#include <string.h>

enum {
    TRACED_STRING_WIDTH = 33,
    KEY_STRING_WIDTH = 50,
    DUMP_ROW_BYTES = 16,
};

void print_padded(struct text *out, const char *bytes, size_t length, int width)
{
    size_t wanted = (size_t)labs(width);
    size_t padding = wanted > length ? wanted - length : 0;

    if (padding && width > 0)
        text_repeat(out, ' ', padding);
    text_append(out, bytes, length);
    if (padding && width < 0)
        text_repeat(out, ' ', padding);
}

void print_decimal(struct text *out, uint64_t number, bool is_signed, int width)
{
    char digits[24];
    char *end = digits + sizeof(digits);
    char *first = end;
    bool is_negative = is_signed && (int64_t)number < 0;
    uint64_t rest = is_negative ? 0 - number : number;

    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (is_negative)
        *--first = '-';
    print_padded(out, first, (size_t)(end - first), width);
}

static bool is_plain_ascii(const char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (bytes[i] < ' ' || bytes[i] > '~')
            return false;
    return true;
}

/* A carriage return on its own could hide what a line says. */
static bool is_layout(const char *bytes, size_t available)
{
    return bytes[0] == '\n' || bytes[0] == '\t' ||
           (bytes[0] == '\r' && available > 1 && bytes[1] == '\n');
}

void print_string(const struct printer *printer, const char *bytes, size_t length, int width)
{
    if (is_plain_ascii(bytes, length) || printer->style->has_raw_strings ||
        (printer->literals && table_get(printer->literals, bytes, length))) {
        print_padded(printer->out, bytes, length, width);
        return;
    }

    struct text escaped = {0};
    size_t from = 0;

    for (size_t at = 0; at < length; at++) {
        if (!is_layout(bytes + at, length - at))
            continue;
        text_append_escaped(&escaped, bytes + from, at - from);
        text_append_char(&escaped, bytes[at]);
        from = at + 1;
    }
    text_append_escaped(&escaped, bytes + from, length - from);
    print_padded(printer->out, escaped.bytes, escaped.length, width);
    text_close(&escaped);
}

void print_stack(const struct printer *printer, uint64_t id, unsigned indent)
{
    struct text lines = {0};

    printer->namer.stack(printer->namer.context, id, &lines);
    text_append_char(printer->out, '\n');
    for (const char *line = text_string(&lines); *line;) {
        size_t length = strcspn(line, "\n") + 1;

        text_repeat(printer->out, ' ', indent);
        text_append(printer->out, line, length);
        line += length;
    }
    text_close(&lines);
}

void print_dump(struct text *out, const char *bytes, size_t size)
{
    text_append_string(out, "\n             0  1  2  3  4  5  6  7  8  9  a  b  c  d  e  f"
                            "  0123456789abcdef\n");
    for (size_t row = 0; row < size; row += DUMP_ROW_BYTES) {
        size_t count = MIN(size - row, DUMP_ROW_BYTES);

        text_printf(out, "%10zx:", row);
        for (size_t i = row; i < row + count; i++)
            text_printf(out, " %02x", (unsigned char)bytes[i]);
        text_repeat(out, ' ', 3 * (DUMP_ROW_BYTES - count) + 2);
        for (size_t i = row; i < row + count; i++)
            text_append(out, is_plain_ascii(bytes + i, 1) ? bytes + i : ".", 1);
        text_append_char(out, '\n');
    }
}

/* `widths` are for integers of 1, 2, 4 and 8 bytes. */
static void print_column(const struct printer *printer, const struct value *value,
                         const int widths[4], int string_width)
{
    switch (value->kind) {
    case VALUE_INTEGER:
        text_append_char(printer->out, ' ');
        print_decimal(printer->out, value->number, value->is_signed,
                      widths[(value->size > 1) + (value->size > 2) + (value->size > 4)]);
        break;
    case VALUE_STRING:
    case VALUE_SYMBOL:
        text_append_string(printer->out, "  ");
        print_string(printer, value->bytes, value->size,
                     value->kind == VALUE_STRING ? -string_width : -KEY_STRING_WIDTH);
        break;
    case VALUE_STACK:
        print_stack(printer, value->number, printer->style->stack_indent);
        break;
    default:
        print_dump(printer->out, value->bytes, value->size);
    }
}

void print_traced(const struct printer *printer, const struct value *value)
{
    if (printer->style->is_quiet && value->kind == VALUE_INTEGER)
        print_decimal(printer->out, value->number, value->is_signed, 0);
    else if (printer->style->is_quiet && value->kind == VALUE_STRING)
        print_string(printer, value->bytes, value->size, 0);
    else
        print_column(printer, value, (const int[]){3, 5, 10, value->is_signed ? 19 : 20},
                     TRACED_STRING_WIDTH);
}

/* As in DTrace, the columns for one and two bytes have no room for a sign. */
void print_key(const struct printer *printer, const struct value *value)
{
    struct value shown = *value;

    if (value->kind == VALUE_INTEGER && value->size <= 2)
        shown.number &= value->size == 1 ? UINT8_MAX : UINT16_MAX;
    print_column(printer, &shown, (const int[]){3, 5, 8, 16}, KEY_STRING_WIDTH);
}
