/* A running JVM's threads, and their names, read from its heap. */
#pragma once

#include "base/vector.h"
#include "languages/java/hotspot/heap.h"

struct java_thread {
    uint64_t address; /* of HotSpot's JavaThread */
    uint64_t object;
    pid_t tid;        /* as the process sees it */
    const char *name; /* untrusted, or NULL */
};

struct java_threads {
    VECTOR_OF(struct java_thread);
};

/* All of them, or `only` that one unless it is 0. The caller closes the list. */
struct java_threads java_read_threads(struct java_heap *heap, pid_t only, struct arena *arena);

/* As name_threads in struct language. */
void java_name_threads(struct process *process, struct arena *arena, struct table *out);

/* The same for a JVM that is open, and for `only` that thread unless it is 0. */
void java_read_thread_names(const struct hotspot *vm, pid_t only, struct arena *arena,
                            struct table *out);
