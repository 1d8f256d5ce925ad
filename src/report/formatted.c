/* printf()'s conversions. The checker has already matched each with a value that it can show. */
#include "report/formatted.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"

enum {
    WIDEST = 1 << 16, /* a * may take its number from a target */
    C_FLAGS = FORMAT_SIGN | FORMAT_SPACE | FORMAT_ALTERNATE | FORMAT_ZERO,
};

static int signed_width(const struct format_piece *piece)
{
    return piece->flags & FORMAT_LEFT ? -piece->width : piece->width;
}

/* A C format that takes the width, the precision and then a value with this length modifier. */
static const char *c_format(char buffer[16], unsigned flags, const char *length, char conversion)
{
    char *end = buffer;

    *end++ = '%';
    if (flags & FORMAT_SIGN)
        *end++ = '+';
    if (flags & FORMAT_SPACE)
        *end++ = ' ';
    if (flags & FORMAT_ALTERNATE)
        *end++ = '#';
    if (flags & FORMAT_ZERO)
        *end++ = '0';
    end = stpcpy(stpcpy(end, "*.*"), length);
    end[0] = conversion;
    end[1] = '\0';
    return buffer;
}

static void print_grouped(struct text *out, uint64_t number, bool is_signed, int width)
{
    struct text digits = {0};
    struct text grouped = {0};

    print_decimal(&digits, number, is_signed, 0);
    for (size_t i = 0; i < digits.length; i++) {
        if (i > 0 && digits.bytes[i - 1] != '-' && (digits.length - i) % 3 == 0)
            text_append_char(&grouped, ',');
        text_append_char(&grouped, digits.bytes[i]);
    }
    print_padded(out, grouped.bytes, grouped.length, width);
    text_close(&digits);
    text_close(&grouped);
}

/* %d follows the sign of the value's type, and the other conversions their own. */
static void print_integer(struct text *out, const struct format_piece *piece,
                          const struct value *value)
{
    char letter = piece->conversion;
    bool is_signed = letter == 'i' || (letter == 'd' && value->is_signed);
    unsigned size = value->kind == VALUE_INTEGER ? value->size : sizeof(uint64_t);
    unsigned shift = 64 - 8 * MIN(piece->size && piece->size < size ? piece->size : size, 8);
    uint64_t number = value->number << shift;
    bool is_decimal = letter == 'd' || letter == 'i' || letter == 'u';
    char buffer[16];

    number = is_signed ? (uint64_t)((int64_t)number >> shift) : number >> shift;
    if (is_decimal && piece->flags & FORMAT_GROUP) {
        print_grouped(out, number, is_signed, signed_width(piece));
    } else if (is_decimal && !(piece->flags & C_FLAGS) && piece->precision < 0) {
        print_decimal(out, number, is_signed, signed_width(piece));
    } else {
        if (is_decimal)
            letter = is_signed || (letter == 'd' && (int64_t)number >= 0) ? 'd' : 'u';
        text_printf(out, c_format(buffer, piece->flags, "ll", letter == 'p' ? 'x' : letter),
                    signed_width(piece), piece->precision, (unsigned long long)number);
    }
}

static void print_real(struct text *out, const struct format_piece *piece,
                       const struct value *value)
{
    union {
        float narrow;
        double middle;
        long double wide;
    } real = {0};
    long double number = (long double)(int64_t)value->number;
    char buffer[16];

    if (value->kind == VALUE_BYTES) {
        memcpy(&real, value->bytes, MIN(value->size, sizeof(real)));
        number = value->size == sizeof(float)    ? real.narrow
                 : value->size == sizeof(double) ? real.middle
                                                 : real.wide;
    }
    text_printf(out, c_format(buffer, piece->flags, "L", piece->conversion), signed_width(piece),
                piece->precision, number);
}

static void append_c_escaped(struct text *out, const char *bytes, size_t length)
{
    static const char special[] = "\a\b\f\n\r\t\v\"\\";
    static const char letters[] = "abfnrtv\"\\";

    for (size_t i = 0; i < length; i++) {
        const char *found = bytes[i] ? strchr(special, bytes[i]) : NULL;

        if (found)
            text_printf(out, "\\%c", letters[found - special]);
        else if (bytes[i] == '\0')
            text_append_string(out, "\\0");
        else if (bytes[i] < ' ' || bytes[i] > '~')
            text_printf(out, "\\%03o", (unsigned char)bytes[i]);
        else
            text_append_char(out, bytes[i]);
    }
}

static void append_code_point(struct text *out, uint32_t point)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

    text_append_char(out, (char)(leads[more] | point >> 6 * more));
    while (more-- > 0)
        text_append_char(out, (char)(0x80 | (point >> 6 * more & 0x3f)));
}

static void append_wide_string(struct text *out, const struct value *value)
{
    uint32_t point;

    for (size_t at = 0; at + sizeof(point) <= value->size; at += sizeof(point)) {
        memcpy(&point, value->bytes + at, sizeof(point));
        if (point == 0)
            break;
        append_code_point(out, point);
    }
}

static void append_time(struct text *out, uint64_t time_ns, const char *layout)
{
    time_t seconds = (time_t)((int64_t)time_ns / (int64_t)NS_PER_SECOND);
    struct tm parts = {0};
    char buffer[64];

    localtime_r(&seconds, &parts);
    text_append(out, buffer, strftime(buffer, sizeof(buffer), layout, &parts));
}

static size_t string_length(const struct value *value)
{
    if (!value->bytes)
        return 0;
    return value->kind == VALUE_BYTES ? strnlen(value->bytes, value->size) : value->size;
}

/* As in DTrace, this may ask DNS. What has no name is shown as it is. */
static void append_host_name(struct text *out, const struct value *value)
{
    struct addrinfo *found = NULL;
    char name[NI_MAXHOST];

    text_append(out, value->bytes, string_length(value));
    if (getaddrinfo(text_string(out), NULL, &(struct addrinfo){.ai_flags = AI_NUMERICHOST},
                    &found) != 0)
        return;
    if (getnameinfo(found->ai_addr, found->ai_addrlen, name, sizeof(name), NULL, 0, NI_NAMEREQD) ==
        0) {
        text_truncate(out, 0);
        text_append_string(out, name);
    }
    freeaddrinfo(found);
}

static void append_service_name(struct text *out, uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port)};
    char name[NI_MAXSERV] = "";

    getnameinfo((struct sockaddr *)&address, sizeof(address), NULL, 0, name, sizeof(name), 0);
    text_append_string(out, name);
}

/* What a conversion that yields words stands for, before precision, escaping and padding. */
static void append_words(const struct printer *printer, const struct format_piece *piece,
                         const struct value *value, struct text *out)
{
    char character = (char)value->number;

    switch (piece->conversion) {
    case 'a':
    case 'A':
        if (value->kind == VALUE_SYMBOL)
            text_append(out, value->bytes, value->size);
        else
            printer->namer.address(printer->namer.context, value->number, piece->conversion == 'A',
                                   out);
        break;
    case 'c':
        append_code_point(out, (uint32_t)value->number);
        break;
    case 'C':
        append_c_escaped(out, &character, 1);
        break;
    case 's':
        append_wide_string(out, value);
        break;
    case 'I':
        append_host_name(out, value);
        break;
    case 'P':
        append_service_name(out, (uint16_t)value->number);
        break;
    case 'S':
        append_c_escaped(out, value->bytes, string_length(value));
        break;
    case 'T':
        append_time(out, value->number, "%a, %d %b %Y %T %Z");
        break;
    default:
        append_time(out, value->number, "%Y %b %e %T");
    }
}

static void print_cut(const struct printer *printer, const struct format_piece *piece,
                      const char *bytes, size_t length)
{
    /* Unlike C, DTrace takes a precision of 0 as none. */
    if (piece->precision > 0)
        length = MIN(length, (size_t)piece->precision);
    print_string(printer, bytes, length, signed_width(piece));
}

/* Scripts write binary files with %c, so it is escaped only on a terminal. */
static void print_character(const struct printer *printer, const struct format_piece *piece,
                            char character)
{
    if (printer->is_terminal)
        print_string(printer, &character, 1, signed_width(piece));
    else
        print_padded(printer->out, &character, 1, signed_width(piece));
}

void print_conversion(const struct printer *printer, const struct format_piece *piece,
                      const struct value *value)
{
    char letter = piece->conversion;

    if (letter == 's' && !piece->is_wide) {
        print_cut(printer, piece, value->bytes, string_length(value));
    } else if (letter == 'd' || strchr("iopuxX", letter)) {
        print_integer(printer->out, piece, value);
    } else if (letter == 'c' && !piece->is_wide) {
        print_character(printer, piece, (char)value->number);
    } else if (letter == 'k') {
        bool has_indent = piece->flags & FORMAT_LEFT || piece->width;

        print_stack(printer, value->number,
                    has_indent ? (unsigned)piece->width : printer->style->stack_indent);
    } else if (strchr("eEfgG", letter)) {
        print_real(printer->out, piece, value);
    } else {
        struct text words = {0};

        append_words(printer, piece, value, &words);
        print_cut(printer, piece, text_string(&words), words.length);
        text_close(&words);
    }
}

static const struct value *take(const struct format_arguments *arguments, size_t *used)
{
    static const struct value nothing = {.size = sizeof(uint64_t)};

    return *used < arguments->count ? &arguments->values[(*used)++] : &nothing;
}

static int take_amount(const struct format_arguments *arguments, size_t *used)
{
    int64_t amount = (int64_t)take(arguments, used)->number;

    return (int)MAX(MIN(amount, WIDEST), -WIDEST);
}

void print_formatted(const struct printer *printer, const struct format *format,
                     const struct format_arguments *arguments)
{
    size_t used = 0;
    size_t aggregations = 0;

    vector_for_each(written, format) {
        struct format_piece piece = *written;

        if (piece.text && piece.text[0])
            text_append_string(printer->out, piece.text);
        if (piece.flags & FORMAT_STAR_WIDTH) {
            int width = take_amount(arguments, &used);

            piece.flags |= width < 0 ? FORMAT_LEFT : 0;
            piece.width = abs(width);
        }
        if (piece.flags & FORMAT_STAR_PRECISION)
            piece.precision = take_amount(arguments, &used);
        if (piece.flags & FORMAT_AGGREGATION && arguments->aggregation)
            arguments->aggregation(arguments->context, &piece, aggregations++);
        else if (piece.conversion)
            print_conversion(printer, &piece, take(arguments, &used));
    }
}
