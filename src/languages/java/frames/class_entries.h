/* Names the entries of java_objects.bpf.c. */
#pragma once

#include "languages/java/hotspot/hotspot.h"
#include "stacks/stacks.h"

/* Appends the groups that the entry stands for, if any. `arena` owns their names. */
void java_name_class_entry(const struct hotspot *vm, const struct stack_entry *entry,
                           struct arena *arena, struct stack_frames *out);
