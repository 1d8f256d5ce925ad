/* The names of a running JVM's threads, read from its heap. */
#pragma once

#include "languages/java/hotspot/hotspot.h"

/* As name_threads in struct language. */
void java_name_threads(struct process *process, struct arena *arena, struct table *out);

/* The same for a JVM that is open, and for `only` that thread unless it is 0. */
void java_read_thread_names(const struct hotspot *vm, pid_t only, struct arena *arena,
                            struct table *out);
