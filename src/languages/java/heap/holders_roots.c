/* The roots that are no static fields: threads, their stacks, and the handles of native code. */
#include "languages/java/heap/holders_search.h"

#include <ctype.h>
#include <string.h>

#include "languages/java/hotspot/threads.h"

enum {
    THREAD_IN_JAVA = 8,
    LARGEST_STACK = 1 << 30,
    MOST_HANDLE_BLOCKS = 1 << 22,

    /* HotSpot does not describe an OopStorage. It starts with its name and its array of blocks. */
    STORAGE_ARRAY = 8,
    ARRAY_COUNT = 8,
    ARRAY_BLOCKS = 24,
    BLOCK_HANDLES = 64,

    /* Nor a loader's handles, whose first chunk is named in the word before its first class. */
    CHUNK_COUNT = 256,
    CHUNK_NEXT = 264,
};

/* The threads of a pool differ only in their numbers, and are one root. */
static const struct holder *root_of(struct heap_search *search, const char *what,
                                    const struct java_thread *thread)
{
    const char *name = thread->name ?: "(unnamed)";
    size_t length = strlen(name);
    struct text text = {0};

    while (length > 0 && isdigit((unsigned char)name[length - 1]))
        length--;
    text_printf(&text, "%s %.*s%s", what, (int)length, name, name[length] ? "*" : "");

    const struct holder *root = holders_root(search->holders, text.bytes);

    text_close(&text);
    return root;
}

/* A thread that is not running Java code has noted where its Java frames end, if it has any. */
static void add_locals(struct heap_search *search, const struct java_thread *thread,
                       const struct search_registers *all_registers)
{
    const struct hotspot *vm = search->heap.vm;
    const struct holder *root = root_of(search, "locals of thread", thread);
    uint64_t base = hotspot_pointer(vm, thread->address + search->heap.objects.thread_stack_base);
    uint64_t size = hotspot_pointer(vm, thread->address + search->heap.objects.thread_stack_size);
    uint64_t anchor;

    hotspot_field(vm, "JavaThread::_anchor", &anchor);
    size = MIN(size, LARGEST_STACK);

    uint64_t top =
        hotspot_read_field(vm, thread->address + anchor, "JavaFrameAnchor::_last_Java_sp", 8);

    if (hotspot_read_field(vm, thread->address, "JavaThread::_thread_state", 4) == THREAD_IN_JAVA)
        vector_for_each(registers, all_registers) {
            uint64_t words[sizeof(*registers) / sizeof(uint64_t)];

            if (base - thread_sp(registers) >= size)
                continue;
            top = thread_sp(registers);
            memcpy(words, registers, sizeof(words));
            for (size_t i = 0; i < COUNT_OF(words); i++)
                heap_search_guess(search, root, words[i]);
        }
    if (base - top < size)
        heap_search_guess_range(search, root, top, base);
}

static void add_handles(struct heap_search *search, const struct holder *root, uint64_t start,
                        uint64_t count)
{
    for (uint64_t i = 0; i < MIN(count, BLOCK_HANDLES); i++) {
        uint64_t word = memory_reader_word(&search->reader, start + i * sizeof(word));

        heap_search_add_root(search, STAGE_HANDLES, root,
                             java_heap_decode_root(&search->heap, word));
    }
}

/* JDK 8 has a chain of blocks. */
static void add_storage(struct heap_search *search, const char *name, const char *symbol)
{
    const struct hotspot *vm = search->heap.vm;
    const struct holder *root = holders_root(search->holders, name);
    uint64_t storage = hotspot_pointer(vm, hotspot_symbol(vm, symbol));

    if (vm->release == JAVA_FIRST_RELEASE) {
        for (uint64_t i = 0; storage && i < MOST_HANDLE_BLOCKS; i++) {
            add_handles(search, root, storage,
                        hotspot_read_field(vm, storage, "JNIHandleBlock::_top", 4));
            storage = hotspot_read_field(vm, storage, "JNIHandleBlock::_next", 8);
        }
        return;
    }

    uint64_t array = hotspot_pointer(vm, storage + STORAGE_ARRAY);
    uint64_t count = hotspot_pointer(vm, array + ARRAY_COUNT);

    for (uint64_t i = 0; i < MIN(count, MOST_HANDLE_BLOCKS); i++)
        add_handles(search, root, hotspot_pointer(vm, array + ARRAY_BLOCKS + i * sizeof(uint64_t)),
                    BLOCK_HANDLES);
}

/* JDK 8 keeps them in a list of arrays in the heap, which is named after the loader's object. */
void heap_search_add_dependencies(struct heap_search *search, const struct shape_loader *loader,
                                  const struct holder *root)
{
    const struct hotspot *vm = search->heap.vm;

    if (vm->release == JAVA_FIRST_RELEASE) {
        uint64_t object;

        if (hotspot_field(vm, "ClassLoaderData::_class_loader", &object))
            add_handles(search, root, loader->address + object + sizeof(object), 1);
        return;
    }

    uint64_t chunk =
        hotspot_pointer(vm, loader->address + vm->layout.loader_classes - sizeof(chunk));

    for (uint64_t i = 0; chunk && i < MOST_HANDLE_BLOCKS; i++) {
        add_handles(search, root, chunk, hotspot_number(vm, chunk + CHUNK_COUNT, sizeof(uint32_t)));
        chunk = hotspot_pointer(vm, chunk + CHUNK_NEXT);
    }
}

void heap_search_find_roots(struct heap_search *search, const struct search_registers *registers)
{
    struct arena arena = {0};
    struct java_threads threads = java_read_threads(&search->heap, 0, &arena);

    vector_for_each(thread, &threads) {
        heap_search_add_root(search, STAGE_NAMED, root_of(search, "thread", thread),
                             thread->object);
        add_locals(search, thread, registers);
    }
    add_storage(search, "(JNI global references)", "_ZN10JNIHandles15_global_handlesE");
    add_storage(search, "(the JVM's own)", "_ZN8Universe10_vm_globalE");
    vector_close(&threads);
    arena_close(&arena);
}
