/* Reads a pprof profile, ours or another program's. Its parts come in any order, so in passes. */
#include "report/saved_stacks.h"

#include <limits.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/clock.h"
#include "report/pprof.h"

enum {
    MAX_PROFILE_BYTES = 256 << 20,
    MAX_STACK_FRAMES = 1 << 14,
};

struct field {
    uint64_t value;            /* of a number */
    struct saved_string bytes; /* of any field: a lone number reads as a packed list of one */
};

struct reader {
    struct weighted_stacks *out;
    VECTOR(struct saved_string) strings;
    struct table functions; /* a name and a file, by id */
    struct table locations; /* struct frame_indexes by id */
    struct arena arena;
    size_t value_index;
    uint64_t divisor;
    bool is_malformed;
};

static bool take(struct saved_string *from, uint64_t size)
{
    if (size > from->length)
        return false;
    from->bytes += size;
    from->length -= size;
    return true;
}

static bool take_varint(struct saved_string *from, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && take(from, 1); shift += 7) {
        *value |= (uint64_t)(from->bytes[-1] & 0x7f) << shift;
        if (!(from->bytes[-1] & 0x80))
            return true;
    }
    return false;
}

static bool take_contents(struct saved_string *message, uint64_t wire_type, struct field *field)
{
    uint64_t size = wire_type == WIRE_FIXED_64 ? 8 : 4;

    if (wire_type == WIRE_BYTES && !take_varint(message, &size))
        return false;
    field->bytes.bytes = message->bytes;
    if (wire_type == WIRE_NUMBER)
        return take_varint(message, &field->value);
    return (wire_type == WIRE_BYTES || wire_type == WIRE_FIXED_64 || wire_type == WIRE_FIXED_32) &&
           take(message, size);
}

/* Moves on to the next field with this number. */
static bool next_field(struct reader *reader, struct saved_string *message, uint64_t number,
                       struct field *field)
{
    for (uint64_t tag; message->length > 0;) {
        *field = (struct field){0};
        if (!take_varint(message, &tag) || !take_contents(message, tag & 7, field)) {
            reader->is_malformed = true;
            break;
        }
        field->bytes.length = (size_t)(message->bytes - field->bytes.bytes);
        if (tag >> 3 == number)
            return true;
    }
    return false;
}

static uint64_t number_in(struct reader *reader, struct saved_string message, uint64_t number)
{
    struct field field;

    return next_field(reader, &message, number, &field) ? field.value : 0;
}

static struct saved_string string_in(struct reader *reader, struct saved_string message,
                                     uint64_t number)
{
    uint64_t index = number_in(reader, message, number);

    return index < reader->strings.count ? reader->strings.items[index]
                                         : (struct saved_string){"", 0};
}

static bool is(struct saved_string string, const char *wanted)
{
    return string.length == strlen(wanted) && memcmp(string.bytes, wanted, string.length) == 0;
}

/* A count of samples if there is one, as folded stacks hold that. Else the last, as pprof does. */
static bool choose_value(struct reader *reader, struct saved_string profile)
{
    enum weight_unit *unit = &reader->out->unit;
    struct field type;
    size_t count = 0;

    while (*unit != WEIGHT_SAMPLES && next_field(reader, &profile, PROFILE_SAMPLE_TYPE, &type)) {
        struct saved_string name = string_in(reader, type.bytes, VALUE_TYPE_UNIT);

        reader->value_index = count++;
        reader->divisor = is(name, "nanoseconds") ? NS_PER_US : 1;
        if (is(string_in(reader, type.bytes, VALUE_TYPE_NAME), "samples"))
            *unit = WEIGHT_SAMPLES;
        else if (is(name, "nanoseconds") || is(name, "microseconds"))
            *unit = WEIGHT_MICROSECONDS;
        else
            *unit = is(name, "bytes") ? WEIGHT_BYTES : WEIGHT_UNKNOWN;
    }
    return count > 0;
}

static void read_location(struct reader *reader, struct saved_string location)
{
    struct frame_indexes *frames = ARENA_NEW(&reader->arena, struct frame_indexes);
    uint64_t id = number_in(reader, location, LOCATION_ID);
    struct field line;

    *table_put(&reader->locations, &id, sizeof(id)) = frames;
    while (next_field(reader, &location, LOCATION_LINE, &line)) {
        id = number_in(reader, line.bytes, LINE_FUNCTION);

        const struct saved_string *names = table_get(&reader->functions, &id, sizeof(id));

        if (names)
            vector_push_in(&reader->arena, frames,
                           saved_stacks_frame(reader->out, names[0], names[1],
                                              number_in(reader, line.bytes, LINE_NUMBER),
                                              STACK_NATIVE));
    }
}

static void read_function(struct reader *reader, struct saved_string function)
{
    struct saved_string names[] = {string_in(reader, function, FUNCTION_NAME),
                                   string_in(reader, function, FUNCTION_FILE)};
    uint64_t id = number_in(reader, function, FUNCTION_ID);

    *table_put(&reader->functions, &id, sizeof(id)) =
        arena_copy(&reader->arena, names, sizeof(names));
}

static uint64_t weight_of(struct reader *reader, struct saved_string sample)
{
    struct field values;
    uint64_t value;

    for (size_t index = 0; next_field(reader, &sample, SAMPLE_VALUES, &values);)
        while (take_varint(&values.bytes, &value))
            if (index++ == reader->value_index)
                return value / reader->divisor;
    return 0;
}

static bool read_sample(struct reader *reader, struct saved_string sample, struct error *error)
{
    uint64_t weight = weight_of(reader, sample);
    struct frame_indexes frames = {0};
    struct field ids;
    uint64_t id;

    while (next_field(reader, &sample, SAMPLE_LOCATIONS, &ids)) {
        while (take_varint(&ids.bytes, &id)) {
            const struct frame_indexes *lines = table_get(&reader->locations, &id, sizeof(id));

            reader->is_malformed |= !lines;
            for (size_t i = 0; lines && i < lines->count && frames.count < MAX_STACK_FRAMES; i++)
                vector_push(&frames, lines->items[i]);
        }
    }

    bool was_added = saved_stacks_add(reader->out, &frames, weight, error);

    vector_close(&frames);
    return was_added;
}

static bool read_profile(struct reader *reader, struct saved_string profile, struct error *error)
{
    struct saved_string rest;
    struct field field;

    for (rest = profile; next_field(reader, &rest, PROFILE_STRING, &field);)
        vector_push_in(&reader->arena, &reader->strings, field.bytes);
    if (!choose_value(reader, profile))
        return error_set(error, "it is not a pprof profile");
    for (rest = profile; next_field(reader, &rest, PROFILE_FUNCTION, &field);)
        read_function(reader, field.bytes);
    for (rest = profile; next_field(reader, &rest, PROFILE_LOCATION, &field);)
        read_location(reader, field.bytes);
    for (rest = profile; next_field(reader, &rest, PROFILE_SAMPLE, &field);)
        if (!read_sample(reader, field.bytes, error))
            return false;
    reader->out->duration_ns = number_in(reader, profile, PROFILE_DURATION);
    if (reader->out->unit == WEIGHT_SAMPLES)
        reader->out->period_ns = number_in(reader, profile, PROFILE_PERIOD);
    return !reader->is_malformed || error_set(error, "the pprof profile is damaged");
}

static bool gunzip(const char *bytes, size_t size, struct text *out, struct error *error)
{
    z_stream stream = {.next_in = (const Bytef *)bytes, .avail_in = (uInt)MIN(size, UINT_MAX)};
    unsigned char piece[1 << 14];
    int status = inflateInit2(&stream, GZIP_WINDOW_BITS);

    while (status == Z_OK && out->length < MAX_PROFILE_BYTES) {
        stream.next_out = piece;
        stream.avail_out = sizeof(piece);
        status = inflate(&stream, Z_NO_FLUSH);
        text_append(out, piece, sizeof(piece) - stream.avail_out);
    }
    inflateEnd(&stream);
    if (status == Z_OK)
        return error_set(error, "it unpacks to more than %d MiB", MAX_PROFILE_BYTES >> 20);
    return status == Z_STREAM_END || error_set(error, "it is cut short or damaged");
}

bool pprof_read(const char *bytes, size_t size, struct weighted_stacks *out, struct error *error)
{
    struct reader reader = {.out = out};
    struct text plain = {0};
    bool is_gzipped = bytes[0] == 0x1f;
    bool was_read = !is_gzipped || gunzip(bytes, size, &plain, error);
    struct saved_string profile = {is_gzipped ? text_string(&plain) : bytes,
                                   is_gzipped ? plain.length : size};

    was_read = was_read && read_profile(&reader, profile, error);
    table_close(&reader.functions);
    table_close(&reader.locations);
    arena_close(&reader.arena);
    text_close(&plain);
    return was_read;
}
