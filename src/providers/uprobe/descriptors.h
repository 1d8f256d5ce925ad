/* Keeps more links alive than a process may have descriptors. */
#pragma once

#include "process/process.h"
#include "providers/provider.h"

/* Adds a link. When descriptors run short, many of `links` are replaced by one that holds them. */
void descriptors_keep(struct links *links, struct link link);
void descriptors_close(const struct link *link);

/* Moves those that probe only this process. */
void descriptors_take(struct links *links, pid_t pid, struct links *out);

/* The same for those made for an earlier build that the module's file has overwritten. */
void descriptors_take_overwritten(struct links *links, const struct module *module,
                                  struct links *out);
