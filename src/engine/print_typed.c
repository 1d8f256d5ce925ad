/* Walking a type. */
#include "engine/print_typed.h"

#include <inttypes.h>
#include <string.h>

#include "report/formatted.h"

enum {
    MARGIN = 44, /* clear of the columns that name the probe */
};

struct walk {
    const struct printer *printer;
    const char *bytes;
    size_t size;
    struct text closing; /* braces that wait for the next line: "..." goes before them */
    bool is_cut_short;
};

static void print_item(struct walk *walk, const struct member *item, unsigned depth);

static void close_braces(struct walk *walk)
{
    text_append(walk->printer->out, walk->closing.bytes, walk->closing.length);
    text_truncate(&walk->closing, 0);
}

static uint64_t read_integer(const struct walk *walk, const struct member *item)
{
    size_t size = MIN(type_size(item->type), sizeof(uint64_t));
    unsigned width = item->bit_width ? item->bit_width : 8 * (unsigned)size;
    uint64_t number = 0;

    if (width == 0)
        return 0;
    memcpy(&number, walk->bytes + item->offset, MIN(size, walk->size - item->offset));
    number <<= 64 - width - item->bit_offset;
    return item->type->is_signed ? (uint64_t)((int64_t)number >> (64 - width))
                                 : number >> (64 - width);
}

static bool is_zero(const struct walk *walk, const struct member *item)
{
    size_t end = MIN(walk->size, (size_t)item->offset + type_size(item->type));

    if (item->bit_width)
        return read_integer(walk, item) == 0;
    for (size_t at = item->offset; at < end; at++)
        if (walk->bytes[at])
            return false;
    return true;
}

static void print_integer(const struct walk *walk, const struct member *item)
{
    const struct type *type = item->type;
    struct text *out = walk->printer->out;
    uint64_t number = read_integer(walk, item);

    if (type->enumerators) {
        vector_for_each(enumerator, type->enumerators) {
            if ((uint64_t)enumerator->value == number) {
                print_string(walk->printer, enumerator->name, strlen(enumerator->name), 0);
                return;
            }
        }
    }
    if (type->kind == TYPE_POINTER)
        text_printf(out, "0x%" PRIx64, number);
    else if (strstr(type->name, "char") && number >= ' ' && number <= '~')
        text_printf(out, "'%c'", (char)number);
    else
        print_decimal(out, number, type->is_signed, 0);
}

static void print_scalar(const struct walk *walk, const struct member *item)
{
    struct value value = {VALUE_BYTES, .bytes = walk->bytes + item->offset,
                          .size = MIN(type_size(item->type), walk->size - item->offset)};
    struct format_piece piece = {.precision = -1};

    if (item->type->kind == TYPE_STRING) {
        piece.conversion = 'S';
        text_append_char(walk->printer->out, '"');
        print_conversion(walk->printer, &piece, &value);
        text_append_char(walk->printer->out, '"');
    } else if (item->type->kind == TYPE_FLOAT) {
        piece.conversion = 'g';
        print_conversion(walk->printer, &piece, &value);
    } else {
        print_integer(walk, item);
    }
}

static void print_elements(struct walk *walk, const struct member *array, unsigned depth)
{
    struct member element = {"", array->type->target, array->offset};
    bool is_text = strstr(element.type->name, "char") && type_size(element.type) == 1;

    for (uint32_t i = 0; i < array->type->count && element.offset < walk->size; i++) {
        if (is_text && is_zero(walk, &element))
            break;
        print_item(walk, &element, depth);
        element.offset += type_size(element.type);
    }
}

static void print_members(struct walk *walk, const struct member *record, unsigned depth)
{
    vector_for_each(declared, type_members(record->type)) {
        struct member member = *declared;

        member.offset += record->offset;
        if (walk->is_cut_short || type_size(member.type) == 0)
            continue;
        walk->is_cut_short = member.offset >= walk->size;
        if (walk->is_cut_short)
            text_printf(walk->printer->out, "%*s...\n", MARGIN + depth, "");
        else if (!is_zero(walk, &member))
            print_item(walk, &member, depth);
    }
}

static const char *shown_name(const struct type *type)
{
    if (type_is_record(type) && strpbrk(type->name, "({<"))
        return type->kind == TYPE_STRUCT ? "struct" : "union";
    return type->name;
}

static void print_item(struct walk *walk, const struct member *item, unsigned depth)
{
    struct text *out = walk->printer->out;
    const char *name = shown_name(item->type);
    const char *end = depth > 0 ? ",\n" : "\n";

    close_braces(walk);
    text_repeat(out, ' ', MARGIN + depth);
    if (item->name[0]) {
        text_append_char(out, '.');
        text_append_escaped(out, item->name, strlen(item->name));
        text_append_string(out, " = ");
    }
    text_append_char(out, '(');
    text_append_escaped(out, name, strlen(name));
    text_append_char(out, ')');
    if (type_is_record(item->type)) {
        text_append_string(out, " {\n");
        print_members(walk, item, depth + 1);
        text_printf(&walk->closing, "%*s}%s", MARGIN + depth, "", end);
    } else if (item->type->kind == TYPE_ARRAY) {
        text_append_string(out, " [\n");
        print_elements(walk, item, depth + 1);
        close_braces(walk);
        text_printf(out, "%*s]%s", MARGIN + depth, "", end);
    } else {
        print_scalar(walk, item);
        text_append_string(out, end);
    }
}

void print_typed(const struct printer *printer, const struct type *type, const char *bytes,
                 size_t size)
{
    struct walk walk = {printer, bytes, size};

    print_item(&walk, &(struct member){"", type}, 0);
    close_braces(&walk);
    text_close(&walk.closing);
}
