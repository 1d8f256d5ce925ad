/* Reads a pprof profile, ours or another program's, to the figures that `go tool pprof` shows. */
#include "report/saved_stacks.h"

#include <ctype.h>
#include <limits.h>
#include <regex.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/clock.h"
#include "pprof.pb-c.h"

enum {
    MAX_PROFILE_BYTES = 256 << 20,
    MAX_DECODED_GIB = 2,
    MAX_FRAMES = 100000000, /* in all samples: a location of two bytes can stand for thousands */
    MAX_SAMPLE_TYPES = 64,
    MAX_PATTERN_BYTES = 4096,
    MAX_PATTERN_REPEATS = 8,
};

static const struct unit {
    const char *name; /* also in the plural */
    const char *symbol;
    enum weight_unit unit;
    long double factor;
} units[] = {
    {"nanosecond", "ns", WEIGHT_MICROSECONDS, 1e-3L},
    {"microsecond", "us", WEIGHT_MICROSECONDS, 1},
    {"millisecond", "ms", WEIGHT_MICROSECONDS, 1e3L},
    {"second", "s", WEIGHT_MICROSECONDS, 1e6L},
    {"byte", "b", WEIGHT_BYTES, 1},
    {"kilobyte", "kb", WEIGHT_BYTES, 1 << 10},
    {"megabyte", "mb", WEIGHT_BYTES, 1 << 20},
    {"gigabyte", "gb", WEIGHT_BYTES, 1 << 30},
};

struct pattern {
    regex_t compiled;
    bool is_given;
};

struct reader {
    struct weighted_stacks *out;
    const Pprof__Profile *profile;
    struct table mappings;  /* by id */
    struct table functions; /* by id */
    struct table locations; /* struct frame_indexes by id */
    struct arena arena;
    uint64_t decoded_bytes;
    size_t value_index;
    long double factor;
    long double exact_total;
    uint64_t frame_count;
    struct pattern drop;
    struct pattern keep;
    VECTOR(bool) is_dropped; /* by frame: it goes, with all that it calls */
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

static const char *escaped_at(struct reader *reader, uint64_t index)
{
    struct saved_string string = string_at(reader->profile, index);

    return string_escaped(&reader->arena, arena_substring(&reader->arena, string.bytes,
                                                          MIN(string.length, NAME_MAX)));
}

static struct unit unit_of(struct reader *reader, const Pprof__ValueType *type)
{
    const char *name = type ? escaped_at(reader, type->unit) : "";

    for (const struct unit *unit = units; unit < units + COUNT_OF(units); unit++) {
        size_t length = strlen(unit->name);

        if (strcasecmp(name, unit->symbol) == 0 ||
            (strncasecmp(name, unit->name, length) == 0 && strlen(name) <= length + 1))
            return *unit;
    }
    return (struct unit){.factor = 1};
}

/* Whether the values are a count of samples and that times the period, as in a CPU profile. */
static bool is_count_and_time(struct reader *reader)
{
    const Pprof__Profile *profile = reader->profile;
    bool is_so = profile->n_sample_types == 2 &&
                 is(string_at(profile, profile->sample_types[0]->name), "samples");

    for (size_t i = 0; is_so && i < profile->n_samples; i++)
        is_so = profile->samples[i]->n_values == 2 &&
                profile->samples[i]->values[1] == profile->samples[i]->values[0] * profile->period;
    return is_so;
}

/* The profile's default, or else the last. The count stands in for a time, as folded stacks hold
 * it. */
static bool choose_value(struct reader *reader, struct error *error)
{
    const Pprof__Profile *profile = reader->profile;
    struct weighted_stacks *out = reader->out;
    const char *wanted = out->wanted_type ?: escaped_at(reader, profile->default_sample_type);
    struct text names = {0};
    bool is_found = false;

    reader->value_index = is_count_and_time(reader) ? 0 : profile->n_sample_types - 1;
    for (size_t i = 0; i < MIN(profile->n_sample_types, MAX_SAMPLE_TYPES) && !is_found; i++) {
        const char *name = escaped_at(reader, profile->sample_types[i]->name);

        text_printf(&names, "%s%s", i ? ", " : "", name);
        if ((is_found = wanted[0] && string_equals(name, wanted)))
            reader->value_index = i;
    }
    if (!is_found && out->wanted_type) {
        error_set(error, "it has no sample type '%s'", wanted);
        error_fix(error, "It has: %s.", names.bytes);
    }
    text_close(&names);
    if (!is_found && out->wanted_type)
        return false;

    const Pprof__ValueType *type = profile->sample_types[reader->value_index];
    struct unit unit = unit_of(reader, type);
    struct unit of_period = unit_of(reader, profile->period_type);

    out->sample_type = arena_string(&out->arena, escaped_at(reader, type->name));
    out->unit = string_equals(out->sample_type, "samples") ? WEIGHT_SAMPLES : unit.unit;
    reader->factor = unit.factor;
    if (out->unit == WEIGHT_SAMPLES && of_period.unit == WEIGHT_MICROSECONDS)
        out->period_ns =
            (uint64_t)MIN(profile->period * of_period.factor * NS_PER_US + 0.5L, SAVED_MAX_TOTAL);
    out->has_other_types = profile->n_sample_types > 1 && out->unit != WEIGHT_SAMPLES;
    return true;
}

/* regcomp() copies what is repeated, and follows back references, so those are limited. */
static void compile(struct reader *reader, uint64_t index, struct pattern *out)
{
    struct saved_string source = string_at(reader->profile, index);
    const char *whole = arena_format(&reader->arena, "^(%.*s)$",
                                     (int)MIN(source.length, MAX_PATTERN_BYTES), source.bytes);
    size_t repeats = 0;
    bool is_plain = source.length <= MAX_PATTERN_BYTES;

    for (const char *at = whole; *at; at++) {
        repeats += *at == '+' || (at[0] == ')' && strchr("*?", at[1]));
        is_plain &= *at != '{' && !(at[0] == '\\' && isdigit((unsigned char)at[1]));
    }
    out->is_given = source.length > 0 && is_plain && repeats <= MAX_PATTERN_REPEATS &&
                    regcomp(&out->compiled, whole, REG_EXTENDED | REG_NOSUB) == 0;
    if (source.length > 0 && !out->is_given)
        reader->out->caveat = "its pattern of frames to drop is too intricate, and is ignored";
}

static bool matches(const struct pattern *pattern, const char *name)
{
    return pattern->is_given && regexec(&pattern->compiled, name, 0, NULL, 0) == 0;
}

/* Patterns are for names without their arguments. */
static bool is_dropped(struct reader *reader, const char *function)
{
    static const char anonymous[] = "(anonymous namespace)";
    const char *end = strchrnul(function, '(');

    while (string_starts_with(end, anonymous) || string_starts_with(end, "()("))
        end = strchrnul(end + 1, '(');

    const char *name = arena_substring(&reader->arena, function, (size_t)(end - function));

    return matches(&reader->drop, name) && !matches(&reader->keep, name);
}

static void add_frame(struct reader *reader, struct frame_indexes *frames, struct saved_string name,
                      struct saved_string file, uint64_t line)
{
    uint32_t frame = saved_stacks_frame(reader->out, name, file, line, STACK_NATIVE);

    reader->decoded_bytes += name.length + file.length;
    if (frame == reader->is_dropped.count)
        vector_push(&reader->is_dropped,
                    reader->drop.is_given &&
                        is_dropped(reader, reader->out->frames.items[frame].function));
    vector_push_in(&reader->arena, frames, frame);
}

static void read_location(struct reader *reader, const Pprof__Location *location)
{
    const Pprof__Profile *profile = reader->profile;
    struct frame_indexes *frames = ARENA_NEW(&reader->arena, struct frame_indexes);

    *table_put(&reader->locations, &location->id, sizeof(uint64_t)) = frames;
    for (size_t i = 0; i < location->n_lines && !is_too_large(reader); i++) {
        const Pprof__Line *line = location->lines[i];
        const Pprof__Function *function =
            table_get(&reader->functions, &line->function_id, sizeof(uint64_t));

        if (function)
            add_frame(reader, frames, string_at(profile, function->name ?: function->system_name),
                      string_at(profile, function->file), line->number);
    }
    if (frames->count > 0)
        return;

    const Pprof__Mapping *mapping =
        table_get(&reader->mappings, &location->mapping_id, sizeof(uint64_t));
    const char *file = string_basename(mapping ? escaped_at(reader, mapping->file) : "");
    const char *label = arena_format(&reader->arena, "[%s]", file[0] ? file : "unknown");

    add_frame(reader, frames, (struct saved_string){label, strlen(label)},
              (struct saved_string){"", 0}, 0);
    reader->out->caveat = "code that has no names in it is counted by its file; "
                          "go tool pprof -proto PROGRAM FILE adds them";
}

/* Cuts the stack at the outermost frame to drop that has a frame to keep outside it. */
static void prune(const struct reader *reader, struct frame_indexes *frames)
{
    size_t at = frames->count;

    while (at > 0 && reader->is_dropped.items[frames->items[at - 1]])
        at--;
    while (at > 0 && !reader->is_dropped.items[frames->items[at - 1]])
        at--;
    frames->count -= at;
    if (at > 0)
        memmove(frames->items, frames->items + at, frames->count * sizeof(*frames->items));
}

/* The running sum is what is rounded, so that values of under a microsecond add up. */
static uint64_t weight_of(struct reader *reader, const Pprof__Sample *sample)
{
    uint64_t value =
        reader->value_index < sample->n_values ? sample->values[reader->value_index] : 0;

    reader->exact_total += value * reader->factor;
    if (value > INT64_MAX || reader->exact_total > SAVED_MAX_TOTAL)
        return UINT64_MAX;
    return (uint64_t)(reader->exact_total + 0.5L) - reader->out->total;
}

static bool read_sample(struct reader *reader, const Pprof__Sample *sample, struct error *error)
{
    struct frame_indexes frames = {0};
    bool is_sound = true;

    for (size_t depth = 0; is_sound && depth < sample->n_location_ids; depth++) {
        const struct frame_indexes *lines =
            table_get(&reader->locations, &sample->location_ids[depth], sizeof(uint64_t));

        if (!lines)
            is_sound = error_set(error, "the pprof profile is damaged");
        else if ((reader->frame_count += lines->count) > MAX_FRAMES)
            is_sound = error_set(error, "its samples have more than %d frames", MAX_FRAMES);
        for (size_t i = 0; lines && is_sound && i < lines->count; i++)
            vector_push(&frames, lines->items[i]);
    }
    prune(reader, &frames);
    is_sound = is_sound && saved_stacks_add(reader->out, &frames, weight_of(reader, sample), error);
    vector_close(&frames);
    return is_sound;
}

static bool check_size(const struct reader *reader, struct error *error)
{
    return !is_too_large(reader) ||
           error_set(error, "it takes more than %d GiB to decode", MAX_DECODED_GIB);
}

static bool read_profile(struct reader *reader, const char *bytes, size_t size, struct error *error)
{
    if (size > MAX_PROFILE_BYTES)
        return error_set(error, "it is no text, and past the %d MiB of a pprof profile",
                         MAX_PROFILE_BYTES >> 20);

    const Pprof__Profile *profile = reader->profile = pprof__profile__unpack(
        &(ProtobufCAllocator){allocate, leave_to_arena, reader}, size, (const uint8_t *)bytes);

    if (!check_size(reader, error))
        return false;
    if (!profile || profile->n_sample_types == 0)
        return error_set(error, "it is not a pprof profile, or is damaged");
    if (!choose_value(reader, error))
        return false;
    reader->out->duration_ns = profile->duration_ns;
    compile(reader, profile->drop_frames, &reader->drop);
    compile(reader, profile->keep_frames, &reader->keep);
    for (size_t i = 0; i < profile->n_mappings; i++)
        *table_put(&reader->mappings, &profile->mappings[i]->id, sizeof(uint64_t)) =
            profile->mappings[i];
    for (size_t i = 0; i < profile->n_functions; i++)
        *table_put(&reader->functions, &profile->functions[i]->id, sizeof(uint64_t)) =
            profile->functions[i];
    for (size_t i = 0; i < profile->n_locations && !is_too_large(reader); i++)
        read_location(reader, profile->locations[i]);
    for (size_t i = 0; i < profile->n_samples; i++)
        if (!check_size(reader, error) || !read_sample(reader, profile->samples[i], error))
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
        if (status == Z_STREAM_END && stream.avail_in > 0) /* one gzip member may follow another */
            status = inflateReset(&stream);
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

    if (reader.drop.is_given)
        regfree(&reader.drop.compiled);
    if (reader.keep.is_given)
        regfree(&reader.keep.compiled);
    vector_close(&reader.is_dropped);
    table_close(&reader.mappings);
    table_close(&reader.functions);
    table_close(&reader.locations);
    arena_close(&reader.arena);
    text_close(&plain);
    return was_read;
}
