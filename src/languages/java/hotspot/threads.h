/* The names of a running JVM's threads, read from its heap. */
#pragma once

#include "languages/java/hotspot/hotspot.h"

/* As name_threads in struct language. */
void java_name_threads(struct process *process, struct arena *arena, struct table *out);
