/* How to get from a JVM's threads to objects in its heap. Compiled both for the host and for BPF.
 */
#pragma once

#include <stdint.h>

enum java_references {
    JAVA_REFERENCES_PLAIN,
    JAVA_REFERENCES_COMPRESSED,
    JAVA_REFERENCES_COLOURED,
};

/* How an object's header names its class. */
enum java_header {
    JAVA_HEADER_PLAIN,
    JAVA_HEADER_COMPRESSED,
    JAVA_HEADER_COMPACT,
};

enum {
    JAVA_MOST_THREADS = 1 << 16,
    JAVA_MARK_WORD_BYTES = 8,
    JAVA_COMPACT_CLASS_SHIFT = 42,
};

struct java_objects {
    uint64_t heap_base;
    uint64_t class_base;
    uint32_t heap_shift;
    uint32_t class_shift;
    uint32_t references;  /* enum java_references */
    uint32_t header;      /* enum java_header */
    uint32_t has_handles; /* a thread or a monitor points at its object through a handle */

    /* The address of the variable that points at the list, or else at the first of a chain. */
    uint64_t threads;

    /* The rest are offsets, which are 0 if this JVM has no such field. */
    uint32_t list_length;
    uint32_t list_threads;
    uint32_t thread_next;
    uint32_t thread_stack_base;
    uint32_t thread_stack_size;
    uint32_t thread_system;
    uint32_t thread_monitor;  /* that it waits to enter */
    uint32_t thread_owner_id; /* which stands for it as a monitor's owner */
    uint32_t thread_locks_top;
    uint32_t thread_locks; /* the objects that it has locked without a monitor */
    uint32_t system_tid;
    uint32_t monitor_object;
    uint32_t monitor_owner;

    /* These are in Java objects, and need the symbol table. */
    uint32_t park_blocker;
    uint32_t native_thread;
    uint32_t lock_owner;
};

/* `word` is an object's first if headers are compact, or else its second. */
static inline __attribute__((always_inline)) uint64_t
java_class_in_header(const struct java_objects *objects, uint64_t word)
{
    uint64_t narrow =
        objects->header == JAVA_HEADER_COMPACT ? word >> JAVA_COMPACT_CLASS_SHIFT : (uint32_t)word;

    return objects->header == JAVA_HEADER_PLAIN
               ? word
               : objects->class_base + (narrow << (objects->class_shift & 63));
}
