/* Which container a process is in, from its cgroups and the files that runtimes keep. */
#pragma once

#include <sys/types.h>

#include "base/table.h"

enum {
    CONTAINER_SHORT_ID_LENGTH = 12,
};

/* Both are untrusted, and empty if unknown. */
struct container {
    char id[128];
    char name[128];
};

/* A cache. A zeroed one is ready. */
struct containers {
    struct table names; /* by id */
    ino_t own_mounts;
};

/* False if the process is in none, or has gone. */
bool container_find(struct containers *containers, pid_t pid, struct container *out);

/* Leaves its name, or else its id as runtimes list it, in `name`. */
const char *container_label(struct container *container);

void containers_close(struct containers *containers);
