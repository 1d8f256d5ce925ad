/* The trackers of the heaps that belong to no language's runtime. */
#pragma once

#include "providers/heap/tracker.h"

/* The outermost frame of blocks for which a walk would have cost too much. */
#define UNWALKED_FRAME_NAME "[language frames not taken]"

extern const struct tracker native_tracker; /* malloc and mmap, by the agent or by uprobes */
extern const struct tracker kernel_tracker;
extern const struct tracker descriptor_tracker;

struct session;

/* The session's script, before that tracker starts. */
bool descriptor_tracker_compile(struct session *, struct error *);

/* --pin and --unpin, which make no report. */
bool kernel_tracker_pin(const struct leaks_options *, const struct notifier *, struct error *);
bool kernel_tracker_unpin(const struct notifier *, struct error *);
