/* CPython describes the formats in Objects/lnotab_notes.txt and InternalDocs/code_objects.md. */
#include "languages/python/cpython/lines.h"

#include "languages/python/abi/layout.h"
#include "languages/python/abi/stack.h"

enum {
    RANGE_HAS_NO_LINE = -128,

    LOCATION_STARTS = 0x80, /* marks the first byte of an entry */
    LOCATION_SAME_LINE = 10,
    LOCATION_NO_COLUMNS = 13,
    LOCATION_LONG = 14,
    LOCATION_NONE = 15,
    DIGIT_BITS = 6,
    DIGIT_GOES_ON = 1 << DIGIT_BITS,
};

/* 3.9: pairs of how far the position and then the line move. The last line lasts to the end. */
static int64_t line_by_steps(const struct python_lines *lines, int64_t position)
{
    int64_t line = lines->first_line;

    for (size_t at = 0; at + 1 < lines->size; at += 2) {
        if ((position -= lines->bytes[at]) < 0)
            return line;
        line += (int8_t)lines->bytes[at + 1];
    }
    return lines->size < PYTHON_MAX_LINES_BYTES ? line : 0;
}

/* 3.10: pairs of a range's length, and how far its line is from the last one. */
static int64_t line_by_ranges(const struct python_lines *lines, int64_t position)
{
    int64_t line = lines->first_line;

    for (size_t at = 0; at + 1 < lines->size; at += 2) {
        int8_t move = (int8_t)lines->bytes[at + 1];

        line += move == RANGE_HAS_NO_LINE ? 0 : move;
        if ((position -= lines->bytes[at]) < 0)
            return move == RANGE_HAS_NO_LINE ? 0 : line;
    }
    return 0;
}

/* The lowest digit comes first, and its lowest bit is the sign. */
static int64_t signed_number(const struct python_lines *lines, size_t at)
{
    int64_t value = 0;

    for (unsigned shift = 0; at < lines->size && shift < 32; shift += DIGIT_BITS, at++) {
        value |= (int64_t)(lines->bytes[at] % DIGIT_GOES_ON) << shift;
        if (!(lines->bytes[at] & DIGIT_GOES_ON))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: entries whose first byte has their form and how many instructions they cover. */
static int64_t line_by_locations(const struct python_lines *lines, int64_t position)
{
    int64_t line = lines->first_line;

    for (size_t at = 0; at < lines->size; at++) {
        int first = lines->bytes[at];
        int form = first >> 3 & 15;

        if (!(first & LOCATION_STARTS))
            continue;
        if (form == LOCATION_NO_COLUMNS || form == LOCATION_LONG)
            line += signed_number(lines, at + 1);
        else if (form > LOCATION_SAME_LINE && form < LOCATION_NO_COLUMNS)
            line += form - LOCATION_SAME_LINE;
        if ((position -= (int64_t)(first % 8 + 1) * PYTHON_INSTRUCTION_BYTES) < 0)
            return form == LOCATION_NONE ? 0 : line;
    }
    return 0;
}

unsigned python_line_at(const struct python_lines *lines, int32_t position)
{
    int64_t line = position < 0         ? lines->first_line
                   : lines->minor == 9  ? line_by_steps(lines, position)
                   : lines->minor == 10 ? line_by_ranges(lines, position)
                                        : line_by_locations(lines, position);

    return line > 0 && line <= INT32_MAX ? (unsigned)line : 0;
}
