/*
 * A stack is known by its functions alone, since lines and addresses move with each edit, and by
 * none of the standard libraries', whose names depend on the debug files that a machine has.
 */
#include "heap/report/baseline.h"

#include <jansson.h>
#include <string.h>

#include "base/file.h"
#include "heap/report/frames.h"

enum {
    LARGEST_FILE_BYTES = 256 << 20,
};

struct known_leak {
    struct amount lost;
    bool was_growing;
};

/* A recursion counts once, however deep. */
static void extend_key(struct text *key, const struct stack_frame *frame)
{
    const char *name = frame->function ?: frame->module ?: "";
    size_t size = strlen(name) + 1;

    if (frame_is_standard(frame) ||
        (key->length > size && key->bytes[key->length - size - 1] == '\0' &&
         memcmp(key->bytes + key->length - size, name, size) == 0))
        return;
    text_append(key, name, size);
}

static struct known_leak *leak_of(struct table *leaks, struct arena *arena, const struct text *key)
{
    void **slot = table_put(leaks, key->bytes, key->length);

    if (!*slot)
        *slot = ARENA_NEW(arena, struct known_leak);
    return *slot;
}

static const char *string_in(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static struct amount amount_in(const json_t *object)
{
    const json_t *count = json_object_get(object, "descriptors");

    return (struct amount){json_number_value(count ?: json_object_get(object, "bytes")),
                           json_number_value(count ?: json_object_get(object, "blocks"))};
}

/* Both are empty for the native heap. */
static void begin_key(struct text *key, const char *heap, const char *type)
{
    text_truncate(key, 0);
    text_printf(key, "%s %s", heap, type ?: "");
    text_append_char(key, '\0');
}

static void read_stack(struct baseline *baseline, const char *heap, const json_t *stack)
{
    const json_t *frames = json_object_get(stack, "frames");
    struct text key = {0};

    begin_key(&key, heap, string_in(stack, "type"));
    for (size_t i = 0; i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i);

        extend_key(&key, &(struct stack_frame){.module = string_in(frame, "module"),
                                               .function = string_in(frame, "function"),
                                               .file = string_in(frame, "file")});
    }

    struct known_leak *leak = leak_of(&baseline->leaks, &baseline->arena, &key);

    /* A stale word can move a block between these classes from run to run. */
    amount_add(&leak->lost, amount_in(json_object_get(stack, "lost")));
    amount_add(&leak->lost, amount_in(json_object_get(stack, "indirectly_lost")));
    amount_add(&leak->lost, amount_in(json_object_get(stack, "possibly_lost")));
    leak->was_growing |=
        string_equals(string_in(stack, "verdict") ?: "", verdict_name(VERDICT_GROWING));
    text_close(&key);
}

static void read_heap(struct baseline *baseline, const char *name, const json_t *heap)
{
    const json_t *stacks = json_object_get(heap, "stacks");

    *table_put_string(&baseline->heaps, name) = baseline;
    for (size_t i = 0; i < json_array_size(stacks); i++)
        read_stack(baseline, name, json_array_get(stacks, i));
}

/* With --interval there is one report after another, and the last one counts. */
static json_t *last_report(const struct text *file)
{
    const char *text = text_string(file);
    json_t *report = NULL;
    json_error_t end;

    for (size_t at = 0; (at += strspn(text + at, " \t\r\n")) < file->length;
         at += (unsigned)end.position) {
        json_decref(report);
        report = json_loadb(text + at, file->length - at,
                            JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL, &end);
        if (!report)
            break;
    }
    return report;
}

bool baseline_read(struct baseline *baseline, const struct leaks_options *options,
                   struct error *error)
{
    const char *path = options->baseline_path;
    struct text file = {0};
    bool ok = file_read_up_to(path, LARGEST_FILE_BYTES, &file, error) &&
              (file.length <= LARGEST_FILE_BYTES ||
               error_set(error, "the baseline %s is over 256 MiB", path));
    json_auto_t *report = ok ? last_report(&file) : NULL;
    const json_t *stacks = json_object_get(report, "stacks");

    text_close(&file);
    if (!ok)
        return false;
    if (!json_is_array(stacks) ||
        !string_equals(string_in(report, "format") ?: "", "sonde-leaks")) {
        error_set(error, "the baseline %s is not a whole leak report in JSON", path);
        return error_fix(error, "Save one with: sonde leaks --json -o FILE -c COMMAND");
    }
    if (options->tracks_descriptors !=
        string_equals(string_in(report, "tracker") ?: "", DESCRIPTOR_TRACKER))
        return error_set(error, "the baseline %s was saved %s --fds", path,
                         options->tracks_descriptors ? "without" : "with");

    const json_t *managed = json_object_get(report, "managed");

    if (!string_equals(string_in(report, "tracker") ?: "", NO_TRACKER))
        read_heap(baseline, "", report);
    for (size_t i = 0; i < json_array_size(managed); i++)
        read_heap(baseline, string_in(json_array_get(managed, i), "heap") ?: "?",
                  json_array_get(managed, i));
    return true;
}

static void key_of(const char *heap, const struct finding *finding, struct text *key)
{
    begin_key(key, heap, finding->origin->type);
    for (size_t i = 0; i < finding->origin->frame_count; i++)
        extend_key(key, finding->origin->frames[i]);
}

/* Sizes vary with paths and versions, so it takes more blocks as well as more bytes to be new. */
void baseline_compare(const struct baseline *baseline, struct report *report)
{
    struct table leaks = {0};
    struct text key = {0};
    const char *heap = report->is_managed ? report->history->tracker->name : "";

    /* It may be from a run of --heap native, which must not start to fail. */
    if (!table_get_string(&baseline->heaps, heap)) {
        vector_for_each(finding, &report->findings)
            (*finding)->is_known = true;
        report->baseline = NULL;
        return;
    }
    vector_for_each(finding, &report->findings) {
        key_of(heap, *finding, &key);

        struct known_leak *now = leak_of(&leaks, &report->arena, &key);

        amount_add(&now->lost, (*finding)->amounts[REACH_LOST]);
        amount_add(&now->lost, (*finding)->amounts[REACH_INDIRECTLY_LOST]);
    }
    vector_for_each(finding, &report->findings) {
        key_of(heap, *finding, &key);

        const struct known_leak *now = table_get(&leaks, key.bytes, key.length);
        const struct known_leak *then = table_get(&baseline->leaks, key.bytes, key.length);

        if (!then)
            continue;
        if (report->options->command && now->lost.blocks > 0)
            (*finding)->is_known =
                then->lost.blocks > 0 &&
                (now->lost.blocks <= then->lost.blocks || now->lost.bytes <= then->lost.bytes);
        else /* how much a server has lost depends on how long it was watched */
            (*finding)->is_known = then->was_growing || then->lost.blocks > 0;
    }
    table_close(&leaks);
    text_close(&key);
}

void baseline_close(struct baseline *baseline)
{
    table_close(&baseline->heaps);
    table_close(&baseline->leaks);
    arena_close(&baseline->arena);
}
