/*
 * Writes a pprof profile: a gzipped protocol buffer, with a location and a function a frame.
 * Messages that follow each other merge into one, so it is packed a small part at a time.
 */
#include "report/saved_stacks.h"

#include <assert.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "pprof.pb-c.h"

/* The designated fields of a message, and its address. */
#define MESSAGE(Type, descriptor, ...) \
    (&(Pprof__##Type){PROTOBUF_C_MESSAGE_INIT(&pprof__##descriptor##__descriptor), __VA_ARGS__})
#define ONE(field, ...)                                  \
    .n_##field = 1, .field = (__typeof__(__VA_ARGS__)[]) \
    {                                                    \
        __VA_ARGS__                                      \
    }
#define PUT(writer, ...) put(writer, MESSAGE(Profile, profile, __VA_ARGS__))

enum {
    MEMORY_LEVEL = 7, /* of zlib's 9. More takes longer to clear than it saves */
};

struct writer {
    struct text packed;
    struct table strings;
};

static void put(struct writer *writer, const Pprof__Profile *part)
{
    size_t start = writer->packed.length;

    text_repeat(&writer->packed, '\0', pprof__profile__get_packed_size(part));
    pprof__profile__pack(part, (uint8_t *)writer->packed.bytes + start);
}

static uint64_t string_index(struct writer *writer, const char *string)
{
    void **index = table_put_string(&writer->strings, string);
    ProtobufCBinaryData bytes = {strlen(string), (uint8_t *)string};

    if (!*index) {
        *index = (void *)writer->strings.count;
        PUT(writer, ONE(strings, bytes));
    }
    return (uintptr_t)*index - 1;
}

static void put_type(struct writer *writer, const char *name, const char *unit, uint64_t period)
{
    Pprof__ValueType *type = MESSAGE(ValueType, value_type, .name = string_index(writer, name));

    type->unit = string_index(writer, unit);
    PUT(writer, ONE(sample_types, type), .period_type = period ? type : NULL, .period = period);
}

static void put_header(struct writer *writer, const struct weighted_stacks *stacks)
{
    /* It says that everything is named already, so that pprof looks for no binary. */
    Pprof__Mapping *mapping =
        MESSAGE(Mapping, mapping, .id = 1, .has_functions = true, .has_files = true,
                .has_lines = true, .has_inlined_frames = true);

    string_index(writer, "");
    if (stacks->unit == WEIGHT_BYTES)
        put_type(writer, "inuse_space", "bytes", 0);
    else if (stacks->unit == WEIGHT_DESCRIPTORS)
        put_type(writer, "descriptors", "count", 0);
    else if (stacks->unit == WEIGHT_MICROSECONDS)
        put_type(writer, "off-cpu", "microseconds", 0);
    else
        put_type(writer, "samples", "count", 0);
    if (stacks->period_ns != 0)
        put_type(writer, "cpu", "nanoseconds", stacks->period_ns);
    PUT(writer, ONE(mappings, mapping), .time_ns = stacks->began_wall_ns,
        .duration_ns = stacks->duration_ns);
    if (stacks->title)
        PUT(writer, ONE(comments, string_index(writer, stacks->title)));
}

static void put_frame(struct writer *writer, uint64_t id, const struct weighted_frame *frame)
{
    uint64_t name = string_index(writer, frame->function);
    uint64_t file = string_index(writer, frame->file ? frame->file : "");
    Pprof__Function *function = MESSAGE(Function, function, .id = id, .name = name, .file = file);
    Pprof__Line *line = MESSAGE(Line, line, .function_id = id, .number = frame->line);
    Pprof__Location *location =
        MESSAGE(Location, location, .id = id, .mapping_id = 1, ONE(lines, line));

    PUT(writer, ONE(functions, function), ONE(locations, location));
}

static void put_sample(struct writer *writer, const struct weighted_stacks *stacks,
                       const struct weighted_stack *stack)
{
    uint64_t period_ns = stacks->period_ns;
    VECTOR(uint64_t) ids = {0};
    VECTOR(Pprof__Label *) labels = {0};
    struct arena arena = {0};

    for (size_t i = 0; i < stack->count; i++) {
        const struct weighted_frame *frame = &stacks->frames.items[stack->frames[i]];

        if (!frame->label) {
            vector_push(&ids, (uint64_t)stack->frames[i] + 1);
            continue;
        }

        Pprof__Label *label = MESSAGE(Label, label, .key = string_index(writer, frame->label));

        label->text = string_index(writer, frame->function);
        vector_push_in(&arena, &labels, arena_copy(&arena, label, sizeof(*label)));
    }

    uint64_t values[] = {stack->weight, stack->weight * period_ns};
    Pprof__Sample *sample =
        MESSAGE(Sample, sample, .n_location_ids = ids.count, .location_ids = ids.items,
                .n_values = period_ns ? 2 : 1, .values = values, .n_labels = labels.count,
                .labels = labels.items);

    PUT(writer, ONE(samples, sample));
    vector_close(&ids);
    arena_close(&arena);
}

static void append_gzipped(const struct text *plain, struct text *out)
{
    z_stream stream = {.next_in = (const Bytef *)plain->bytes, .avail_in = (uInt)plain->length};
    unsigned char piece[1 << 14];
    int status = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                              Z_DEFAULT_STRATEGY);

    while (status == Z_OK) {
        stream.next_out = piece;
        stream.avail_out = sizeof(piece);
        status = deflate(&stream, Z_FINISH);
        text_append(out, piece, sizeof(piece) - stream.avail_out);
    }
    assert(status == Z_STREAM_END);
    deflateEnd(&stream);
}

void pprof_write(const struct weighted_stacks *stacks, struct text *out)
{
    struct writer writer = {0};

    put_header(&writer, stacks);
    for (size_t i = 0; i < stacks->frames.count; i++)
        if (!stacks->frames.items[i].label)
            put_frame(&writer, i + 1, &stacks->frames.items[i]);
    vector_for_each(stack, &stacks->stacks)
        put_sample(&writer, stacks, stack);
    append_gzipped(&writer.packed, out);
    text_close(&writer.packed);
    table_close(&writer.strings);
}
