/* Where the sockets of a process's network namespace lead. */
#pragma once

#include "base/arena.h"
#include "base/table.h"

/* A zeroed one is empty. */
struct sockets {
    bool was_read;
    struct table names; /* by inode */
    struct arena arena;
};

/*
 * "to 10.0.0.7:5432, CLOSE_WAIT", or NULL. A port that the kernel chose is left out, so that like
 * connections have one name. `directory` is the process's in /proc, and is read on the first call.
 */
const char *sockets_name(struct sockets *sockets, const char *directory, uint64_t inode);
void sockets_close(struct sockets *sockets);
