/*
 * The collector may move a name while it is read. So a name counts only if it has the form of a
 * String, and reads the same twice.
 */
#include "languages/java/hotspot/threads.h"

#include <string.h>

#include "languages/language.h"

enum {
    CODER_UTF16 = 1,
};

struct naming {
    struct java_heap *heap;
    uint64_t thread_name; /* offsets */
    uint64_t string_value;
    uint64_t string_coder;
};

static struct naming describe_names(struct java_heap *heap)
{
    const struct hotspot *vm = heap->vm;

    return (struct naming){
        heap,
        .thread_name = java_known_offset(vm, "_ZN16java_lang_Thread12_name_offsetE"),
        .string_value = java_known_offset(vm, "_ZN16java_lang_String13_value_offsetE") |
                        java_known_offset(vm, "_ZN16java_lang_String12value_offsetE"),
        .string_coder = java_known_offset(vm, "_ZN16java_lang_String13_coder_offsetE") |
                        java_known_offset(vm, "_ZN16java_lang_String12coder_offsetE"),
    };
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

static uint64_t read_object(struct java_heap *heap, uint64_t thread)
{
    uint64_t root = thread + heap->vm->layout.thread_platform_object;

    return java_heap_read_root(heap,
                               heap->objects.has_handles ? hotspot_pointer(heap->vm, root) : root);
}

/* Leaves `out` empty if there is no name to be had. JDK 8 has no coder, and arrays of chars. */
static void read_name(const struct naming *naming, uint64_t thread, struct text *out)
{
    struct java_heap *heap = naming->heap;
    const struct hotspot *vm = heap->vm;
    uint64_t object = read_object(heap, thread);
    uint64_t string = java_heap_read_reference(heap, object + naming->thread_name);
    uint64_t array = java_heap_read_reference(heap, string + naming->string_value);
    uint64_t coder =
        naming->string_coder ? hotspot_number(vm, string + naming->string_coder, 1) : CODER_UTF16;
    uint64_t size = hotspot_number(vm, array + heap->array_length, 4) << !naming->string_coder;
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

static const char *name_thread(const struct naming *naming, uint64_t thread, struct arena *arena)
{
    struct text first = {0};
    struct text second = {0};
    const char *name = NULL;

    read_name(naming, thread, &first);
    read_name(naming, thread, &second);
    if (first.length > 0 && strlen(first.bytes) == first.length &&
        string_equals(first.bytes, text_string(&second)))
        name = arena_string(arena, first.bytes);
    text_close(&first);
    text_close(&second);
    return name;
}

struct java_threads java_read_threads(struct java_heap *heap, pid_t only, struct arena *arena)
{
    const struct hotspot *vm = heap->vm;
    const struct java_objects *objects = &heap->objects;
    struct naming naming = describe_names(heap);
    struct java_threads found = {0};
    uint64_t list = hotspot_pointer(vm, objects->threads);
    uint64_t count = hotspot_number(vm, list + objects->list_length, sizeof(uint32_t));
    uint64_t threads = hotspot_pointer(vm, list + objects->list_threads);
    uint64_t thread = 0;

    for (uint64_t i = 0; naming.thread_name && i < JAVA_MOST_THREADS; i++) {
        if (objects->thread_next)
            thread = i == 0 ? list : hotspot_pointer(vm, thread + objects->thread_next);
        else
            thread = i < count ? hotspot_pointer(vm, threads + i * sizeof(thread)) : 0;
        if (!thread)
            break;

        uint64_t system = hotspot_pointer(vm, thread + objects->thread_system);
        pid_t tid = (pid_t)hotspot_number(vm, system + objects->system_tid, sizeof(tid));

        if (!only || tid == only)
            vector_push(&found, (struct java_thread){thread, read_object(heap, thread), tid,
                                                     name_thread(&naming, thread, arena)});
    }
    return found;
}

void java_read_thread_names(const struct hotspot *vm, pid_t only, struct arena *arena,
                            struct table *out)
{
    struct java_heap heap;

    java_heap_open(&heap, vm);

    struct java_threads threads = java_read_threads(&heap, only, arena);

    vector_for_each(thread, &threads)
        if (thread->name)
            *table_put(out, &thread->tid, sizeof(thread->tid)) = (void *)thread->name;
    vector_close(&threads);
    java_heap_close(&heap);
}

void java_name_threads(struct process *process, struct arena *arena, struct table *out)
{
    struct hotspot vm;
    struct error ignored;

    if (hotspot_open(&vm, process, &ignored))
        java_read_thread_names(&vm, 0, arena, out);
    hotspot_close(&vm);
}
