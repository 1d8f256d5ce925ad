/*
 * The collector may move a name while it is read, and ZGC leaves stale references for its barriers
 * to mend. So a name counts only if it has the form of a String, and reads the same twice.
 */
#include "languages/java/hotspot/threads.h"

#include <string.h>

#include "languages/java/arch/frames.h"
#include "languages/language.h"

enum {
    MOST_THREADS = 1 << 17,
    MARK_BYTES = 8,
    CODER_UTF16 = 1,
    HANDLES_RELEASE = 16, /* from which a JavaThread refers to its Thread through a handle */
};

struct heap {
    const struct hotspot *vm;
    bool is_coloured;
    bool is_compressed;
    uint64_t base;
    uint64_t shift;
    uint64_t array_length; /* this and the rest are offsets */
    uint64_t array_bytes;
    uint64_t thread_name;
    uint64_t string_value;
    uint64_t string_coder;
};

static uint64_t read_offset(const struct hotspot *vm, const char *symbol, const char *older_symbol)
{
    return hotspot_number(vm, hotspot_symbol(vm, symbol) ?: hotspot_symbol(vm, older_symbol), 4);
}

static struct heap describe_heap(const struct hotspot *vm)
{
    bool is_compact = hotspot_flag(vm, "UseCompactObjectHeaders", false);
    uint64_t class_bytes = hotspot_flag(vm, "UseCompressedClassPointers", true) ? 4 : 8;
    uint64_t length = MARK_BYTES + (is_compact ? 0 : class_bytes);

    return (struct heap){
        vm,
        .is_coloured = hotspot_flag(vm, "UseZGC", false) && vm->release >= 21 &&
                       hotspot_flag(vm, "ZGenerational", true),
        .is_compressed = hotspot_flag(vm, "UseCompressedOops", false),
        .base = hotspot_read_field(vm, 0, "CompressedOops::_base", 8) |
                hotspot_read_field(vm, 0, "CompressedOops::_narrow_oop._base", 8) |
                hotspot_read_field(vm, 0, "Universe::_narrow_oop._base", 8),
        .shift = hotspot_read_field(vm, 0, "CompressedOops::_shift", 4) |
                 hotspot_read_field(vm, 0, "CompressedOops::_narrow_oop._shift", 4) |
                 hotspot_read_field(vm, 0, "Universe::_narrow_oop._shift", 4),
        .array_length = length,
        .array_bytes = vm->release >= 23 ? length + 4 : (length + 4 + 7) & ~UINT64_C(7),
        .thread_name = read_offset(vm, "_ZN16java_lang_Thread12_name_offsetE", ""),
        .string_value = read_offset(vm, "_ZN16java_lang_String13_value_offsetE",
                                    "_ZN16java_lang_String12value_offsetE"),
        .string_coder = read_offset(vm, "_ZN16java_lang_String13_coder_offsetE",
                                    "_ZN16java_lang_String12coder_offsetE"),
    };
}

static uint64_t read_root(const struct heap *heap, uint64_t address)
{
    uint64_t word = hotspot_pointer(heap->vm, address);

    return heap->is_coloured ? java_uncolour(word) : word;
}

static uint64_t read_reference(const struct heap *heap, uint64_t address)
{
    if (!heap->is_compressed)
        return read_root(heap, address);

    uint64_t narrow = hotspot_number(heap->vm, address, sizeof(uint32_t));

    return narrow ? heap->base + (narrow << heap->shift % 64) : 0;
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
    uint64_t object =
        read_root(heap, vm->release >= HANDLES_RELEASE ? hotspot_pointer(vm, root) : root);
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

static void name_thread(const struct heap *heap, uint64_t thread, struct arena *arena,
                        struct table *out)
{
    const struct hotspot *vm = heap->vm;
    uint64_t system_thread = hotspot_read_field(vm, thread, "JavaThread::_osthread", 8) |
                             hotspot_read_field(vm, thread, "Thread::_osthread", 8);
    pid_t tid = (pid_t)hotspot_read_field(vm, system_thread, "OSThread::_thread_id", sizeof(tid));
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

static void name_threads(const struct hotspot *vm, struct arena *arena, struct table *out)
{
    struct heap heap = describe_heap(vm);
    uint64_t list = hotspot_read_field(vm, 0, "ThreadsSMRSupport::_java_thread_list", 8);
    uint64_t count = hotspot_read_field(vm, list, "ThreadsList::_length", 4);
    uint64_t threads = hotspot_read_field(vm, list, "ThreadsList::_threads", 8);

    for (uint64_t i = 0; heap.thread_name && i < MIN(count, MOST_THREADS); i++)
        name_thread(&heap, hotspot_pointer(vm, threads + i * sizeof(uint64_t)), arena, out);

    /* Up to JDK 11 it is a linked list that is described. */
    uint64_t thread = list ? 0 : hotspot_read_field(vm, 0, "Threads::_thread_list", 8);

    for (uint64_t i = 0; heap.thread_name && thread && i < MOST_THREADS; i++) {
        name_thread(&heap, thread, arena, out);
        thread = hotspot_read_field(vm, thread, "JavaThread::_next", 8);
    }
}

void java_name_threads(struct process *process, struct arena *arena, struct table *out)
{
    struct hotspot vm;
    struct error ignored;

    if (hotspot_open(&vm, process, &ignored))
        name_threads(&vm, arena, out);
    hotspot_close(&vm);
}
