/* Keeps more links alive than a process may have descriptors. */
#pragma once

#include "process/process.h"
#include "providers/provider.h"

/* Adds a link. When descriptors run short, many of `links` are replaced by one that holds them. */
void descriptors_keep(struct links *links, int link_fd, pid_t pid, const struct module *module);

/* Where a kept link has its anchor, or NULL. That is freed when the descriptor is kept again. */
struct anchor **descriptors_anchor(int link_fd);

/* Moves those that probe only this process. All of `links` must have come from descriptors_keep. */
void descriptors_take(struct links *links, pid_t pid, struct links *out);

/* The same for those made for an earlier build that the module's file has overwritten. */
void descriptors_take_overwritten(struct links *links, const struct module *module,
                                  struct links *out);
