/*
 * The collector may move a name while it is read, and ZGC leaves stale references for its barriers
 * to mend. So a name counts only if it has the form of a String, and reads the same twice.
 */
#include "languages/java/hotspot/threads.h"

#include <string.h>

#include "languages/java/arch/frames.h"
#include "languages/java/hotspot/objects.h"
#include "languages/language.h"

enum {
    CODER_UTF16 = 1,
    PACKED_ARRAYS_RELEASE = 23, /* from which an array's bytes are not aligned to a word */
};

struct heap {
    const struct hotspot *vm;
    struct java_objects objects;
    uint64_t array_length; /* this and the rest are offsets */
    uint64_t array_bytes;
    uint64_t thread_name;
    uint64_t string_value;
    uint64_t string_coder;
};

static struct heap describe_heap(const struct hotspot *vm)
{
    static const unsigned class_bytes[] = {
        [JAVA_HEADER_PLAIN] = 8, [JAVA_HEADER_COMPRESSED] = 4, [JAVA_HEADER_COMPACT] = 0};
    struct java_objects objects = java_describe_objects(vm);
    uint64_t length = JAVA_MARK_WORD_BYTES + class_bytes[objects.header];

    return (struct heap){
        vm,
        objects,
        .array_length = length,
        .array_bytes = vm->release >= PACKED_ARRAYS_RELEASE ? length + 4 : (length + 4 + 7) / 8 * 8,
        .thread_name = java_known_offset(vm, "_ZN16java_lang_Thread12_name_offsetE"),
        .string_value = java_known_offset(vm, "_ZN16java_lang_String13_value_offsetE") |
                        java_known_offset(vm, "_ZN16java_lang_String12value_offsetE"),
        .string_coder = java_known_offset(vm, "_ZN16java_lang_String13_coder_offsetE") |
                        java_known_offset(vm, "_ZN16java_lang_String12coder_offsetE"),
    };
}

static uint64_t read_root(const struct heap *heap, uint64_t address)
{
    uint64_t word = hotspot_pointer(heap->vm, address);

    return heap->objects.references == JAVA_REFERENCES_COLOURED ? java_uncolour(word) : word;
}

static uint64_t read_reference(const struct heap *heap, uint64_t address)
{
    if (heap->objects.references != JAVA_REFERENCES_COMPRESSED)
        return read_root(heap, address);

    uint64_t narrow = hotspot_number(heap->vm, address, sizeof(uint32_t));

    return narrow ? heap->objects.heap_base + (narrow << heap->objects.heap_shift % 64) : 0;
}

static void append_utf8(struct text *out, uint32_t code)
{
    unsigned more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

    text_append_char(out, (char)(more ? 0xff80 >> more | code >> 6 * more : code));
    while (more-- > 0)
        text_append_char(out, (char)(0x80 | (code >> 6 * more & 0x3f)));
}

static void append_utf16(struct text *out, const uint16_t *units, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t code = units[i];

        if (code >> 10 == 0x36 && i + 1 < count && units[i + 1] >> 10 == 0x37)
            code = 0x10000 + ((code & 0x3ff) << 10 | (units[++i] & 0x3ff));
        append_utf8(out, code);
    }
}

/* Leaves `out` empty if there is no name to be had. JDK 8 has no coder, and arrays of chars. */
static void read_name(const struct heap *heap, uint64_t thread, struct text *out)
{
    const struct hotspot *vm = heap->vm;
    uint64_t root = thread + vm->layout.thread_platform_object;
    uint64_t object = read_root(heap, heap->objects.has_handles ? hotspot_pointer(vm, root) : root);
    uint64_t string = read_reference(heap, object + heap->thread_name);
    uint64_t array = read_reference(heap, string + heap->string_value);
    uint64_t coder =
        heap->string_coder ? hotspot_number(vm, string + heap->string_coder, 1) : CODER_UTF16;
    uint64_t size = hotspot_number(vm, array + heap->array_length, 4) << !heap->string_coder;
    uint16_t units[THREAD_NAME_BYTES];

    text_truncate(out, 0);
    size = MIN(size, sizeof(units));
    if (!object || !string || !array || coder > CODER_UTF16 ||
        !process_read(vm->process, array + heap->array_bytes, units, size))
        return;
    if (coder == CODER_UTF16)
        append_utf16(out, units, size / sizeof(*units));
    for (size_t i = 0; coder != CODER_UTF16 && i < size; i++)
        append_utf8(out, ((const uint8_t *)units)[i]);
}

static void name_thread(const struct heap *heap, uint64_t thread, pid_t tid, struct arena *arena,
                        struct table *out)
{
    struct text first = {0};
    struct text second = {0};

    read_name(heap, thread, &first);
    read_name(heap, thread, &second);
    if (first.length > 0 && strlen(first.bytes) == first.length &&
        string_equals(first.bytes, text_string(&second)))
        *table_put(out, &tid, sizeof(tid)) = arena_string(arena, first.bytes);
    text_close(&first);
    text_close(&second);
}

void java_read_thread_names(const struct hotspot *vm, pid_t only, struct arena *arena,
                            struct table *out)
{
    struct heap heap = describe_heap(vm);
    const struct java_objects *objects = &heap.objects;
    uint64_t list = hotspot_pointer(vm, objects->threads);
    uint64_t count = hotspot_number(vm, list + objects->list_length, sizeof(uint32_t));
    uint64_t threads = hotspot_pointer(vm, list + objects->list_threads);
    uint64_t thread = 0;

    for (uint64_t i = 0; heap.thread_name && i < JAVA_MOST_THREADS; i++) {
        if (objects->thread_next)
            thread = i == 0 ? list : hotspot_pointer(vm, thread + objects->thread_next);
        else
            thread = i < count ? hotspot_pointer(vm, threads + i * sizeof(thread)) : 0;
        if (!thread)
            return;

        uint64_t system = hotspot_pointer(vm, thread + objects->thread_system);
        pid_t tid = (pid_t)hotspot_number(vm, system + objects->system_tid, sizeof(tid));

        if (!only || tid == only)
            name_thread(&heap, thread, tid, arena, out);
    }
}

void java_name_threads(struct process *process, struct arena *arena, struct table *out)
{
    struct hotspot vm;
    struct error ignored;

    if (hotspot_open(&vm, process, &ignored))
        java_read_thread_names(&vm, 0, arena, out);
    hotspot_close(&vm);
}
