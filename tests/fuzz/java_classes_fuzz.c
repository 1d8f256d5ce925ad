/* Any bytes as a JVM's memory, with a Method and then a class at their start, are read safely. */
#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "languages/java/hotspot/classes.h"
#include "languages/java/hotspot/lines.h"

enum {
    MEMORY_ADDRESS = 0x100000, /* fixed, so that an input can point into itself */
    MEMORY_BYTES = 4096,
    METHOD_BYTES = 24,
};

static const struct java_layout layout = {
    .class_name = 0,
    .class_super = 8,
    .class_shape = 16,
    .class_access = 20,
    .class_state = 22,
    .class_methods = 24,
    .class_interfaces = 32,
    .method_constants = 0,
    .method_access = 8,
    .method_interpreter_entry = 16,
    .method_bytes = METHOD_BYTES,
    .constants_pool = 0,
    .constants_flags = 8,
    .constants_name = 10,
    .constants_signature = 12,
    .constants_code_size = 14,
    .constants_bytes = 16,
    .pool_holder = 0,
    .pool_source_file = 8,
    .pool_bytes = 16,
    .symbol_length = 0,
    .symbol_text = 2,
};

static void read_classes(const struct hotspot *vm)
{
    struct java_classes classes = {.vm = vm};
    struct text types = {0};

    java_classes_get(&classes, MEMORY_ADDRESS + METHOD_BYTES);
    vector_for_each(class, &classes.all) {
        for (const struct java_class *super = (*class)->super; super; super = super->super)
            assert(super != *class);
        vector_for_each(method, java_class_methods(&classes, *class))
            for (const char *at = method->descriptor; java_next_parameter(&at, &types);)
                text_truncate(&types, 0);
    }
    text_close(&types);
    java_classes_close(&classes);
}

static void read_lines(const struct hotspot *vm)
{
    struct arena arena = {0};
    struct java_source source;

    if (java_source_read(vm, MEMORY_ADDRESS, &arena, &source) && source.lines.count > 0)
        java_source_line(&source, vector_last(&source.lines).bytecode);
    arena_close(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct process self = {.pid = getpid()};
    struct hotspot vm = {.process = &self, .release = size % 2 ? 17 : 21, .layout = layout};
    void *memory = mmap((void *)MEMORY_ADDRESS, MEMORY_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

    assert(memory != MAP_FAILED);
    memcpy(memory, data, MIN(size, MEMORY_BYTES));
    read_classes(&vm);
    read_lines(&vm);
    munmap(memory, MEMORY_BYTES);
    return 0;
}
