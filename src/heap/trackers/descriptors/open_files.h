/*
 * The descriptors that one process has. /proc says which are open, so no way of closing one can be
 * missed, and the kernel's map of openings says where each came from.
 */
#pragma once

#include <sys/types.h>

#include "base/table.h"

struct open_file {
    int number;
    bool is_older;    /* than tracking, or inherited */
    bool has_opening; /* else it came in a way that is not traced, or its call has yet to return */
    bool is_listed;
    uint64_t opened_ns; /* without an opening, when it was first seen */
    uint64_t stack;
    uint64_t inode;
    char kind[32];
    char *peer; /* of a socket, when that was last known; or NULL */
    char link[];
};

/* A zeroed one has not been looked at. */
struct open_files {
    struct table by_number;
    uint64_t looked_ns;
    uint64_t count; /* with the standard three, which are in no other figure */
};

/*
 * `directory` is the process's, or a thread's, in /proc. False if the process has given up its
 * descriptors, which then stay as they were last seen.
 */
bool open_files_look(struct open_files *files, pid_t pid, const char *directory, int openings_fd);

void open_files_find_peers(struct open_files *files, const char *directory);

/* A path, a socket's peer, or "pipe:[123]". It is untrusted. */
const char *open_file_name(const struct open_file *file);

void open_files_close(struct open_files *files);
