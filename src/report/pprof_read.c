/* Reads a pprof profile, ours or another program's. */
#include "report/saved_stacks.h"

#include <limits.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/clock.h"
#include "pprof.pb-c.h"

enum {
    MAX_PROFILE_BYTES = 256 << 20,
    MAX_DECODED_GIB = 2,
    MAX_STACK_FRAMES = 1 << 14,
};

struct reader {
    struct weighted_stacks *out;
    const Pprof__Profile *profile;
    struct table functions; /* by id */
    struct table locations; /* struct frame_indexes by id */
    struct arena arena;
    uint64_t decoded_bytes;
    size_t value_index;
    uint64_t divisor;
};

static bool is_too_large(const struct reader *reader)
{
    return reader->decoded_bytes >> 30 >= MAX_DECODED_GIB;
}

/* Two bytes of a message can take a hundred once decoded, so the file's size is no limit. */
static void *allocate(void *context, size_t size)
{
    struct reader *reader = context;

    reader->decoded_bytes += size;
    return is_too_large(reader) ? NULL : arena_alloc(&reader->arena, size);
}

static void leave_to_arena(void *context, void *block)
{
    (void)context;
    (void)block;
}

static struct saved_string string_at(const Pprof__Profile *profile, uint64_t index)
{
    const ProtobufCBinaryData *found = index < profile->n_strings ? &profile->strings[index] : NULL;

    return found && found->len ? (struct saved_string){(const char *)found->data, found->len}
                               : (struct saved_string){"", 0};
}

static bool is(struct saved_string string, const char *wanted)
{
    return string.length == strlen(wanted) && memcmp(string.bytes, wanted, string.length) == 0;
}

/* A count of samples if there is one, as folded stacks hold that. Else the last, as pprof does. */
static void choose_value(struct reader *reader)
{
    const Pprof__Profile *profile = reader->profile;
    enum weight_unit *unit = &reader->out->unit;

    for (size_t i = 0; i < profile->n_sample_types && *unit != WEIGHT_SAMPLES; i++) {
        struct saved_string name = string_at(profile, profile->sample_types[i]->unit);

        reader->value_index = i;
        reader->divisor = is(name, "nanoseconds") ? NS_PER_US : 1;
        if (is(string_at(profile, profile->sample_types[i]->name), "samples"))
            *unit = WEIGHT_SAMPLES;
        else if (is(name, "nanoseconds") || is(name, "microseconds"))
            *unit = WEIGHT_MICROSECONDS;
        else
            *unit = is(name, "bytes") ? WEIGHT_BYTES : WEIGHT_UNKNOWN;
    }
}

static void read_location(struct reader *reader, const Pprof__Location *location)
{
    struct frame_indexes *frames = ARENA_NEW(&reader->arena, struct frame_indexes);

    *table_put(&reader->locations, &location->id, sizeof(uint64_t)) = frames;
    for (size_t i = 0; i < location->n_lines; i++) {
        const Pprof__Line *line = location->lines[i];
        const Pprof__Function *function =
            table_get(&reader->functions, &line->function_id, sizeof(uint64_t));

        if (function)
            vector_push_in(&reader->arena, frames,
                           saved_stacks_frame(reader->out,
                                              string_at(reader->profile, function->name),
                                              string_at(reader->profile, function->file),
                                              line->number, STACK_NATIVE));
    }
}

static bool read_sample(struct reader *reader, const Pprof__Sample *sample, struct error *error)
{
    size_t index = reader->value_index;
    uint64_t weight = index < sample->n_values ? sample->values[index] / reader->divisor : 0;
    struct frame_indexes frames = {0};
    bool is_sound = true;

    for (size_t depth = 0; is_sound && depth < sample->n_location_ids; depth++) {
        const struct frame_indexes *lines =
            table_get(&reader->locations, &sample->location_ids[depth], sizeof(uint64_t));

        is_sound = lines || error_set(error, "the pprof profile is damaged");
        for (size_t i = 0; lines && i < lines->count && frames.count < MAX_STACK_FRAMES; i++)
            vector_push(&frames, lines->items[i]);
    }
    is_sound = is_sound && saved_stacks_add(reader->out, &frames, weight, error);
    vector_close(&frames);
    return is_sound;
}

static bool read_profile(struct reader *reader, const char *bytes, size_t size, struct error *error)
{
    const Pprof__Profile *profile = reader->profile = pprof__profile__unpack(
        &(ProtobufCAllocator){allocate, leave_to_arena, reader}, size, (const uint8_t *)bytes);

    if (is_too_large(reader))
        return error_set(error, "it takes more than %d GiB to decode", MAX_DECODED_GIB);
    if (!profile || profile->n_sample_types == 0)
        return error_set(error, "it is not a pprof profile, or is damaged");
    choose_value(reader);
    reader->out->duration_ns = profile->duration_ns;
    reader->out->period_ns = reader->out->unit == WEIGHT_SAMPLES ? profile->period : 0;
    for (size_t i = 0; i < profile->n_functions; i++)
        *table_put(&reader->functions, &profile->functions[i]->id, sizeof(uint64_t)) =
            profile->functions[i];
    for (size_t i = 0; i < profile->n_locations; i++)
        read_location(reader, profile->locations[i]);
    for (size_t i = 0; i < profile->n_samples; i++)
        if (!read_sample(reader, profile->samples[i], error))
            return false;
    return true;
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
    bool was_read = bytes[0] == 0x1f
                        ? gunzip(bytes, size, &plain, error) &&
                              read_profile(&reader, text_string(&plain), plain.length, error)
                        : read_profile(&reader, bytes, size, error);

    table_close(&reader.functions);
    table_close(&reader.locations);
    arena_close(&reader.arena);
    text_close(&plain);
    return was_read;
}
