/*
 * Putting sonde's memory files into a process. They travel over a socket pair, so another user's
 * process, or one in a container, needs no path to them. Each shows in /proc/PID/maps as
 * "/memfd:sonde-NAME (deleted)", which is how a later sonde of any version finds it.
 */
#pragma once

#include "inject/stopped.h"

/* A zeroed memory file whose size is sealed, or -1. Uprobes attach to /proc/self/fd/N. */
int mapping_create_file(const char *name, size_t size, struct error *error);

/* Reserves inaccessible addresses within 1 GiB of `near`, unless that is 0: just below it if free.
 */
bool mapping_reserve(struct stopped *stopped, size_t size, uint64_t near, uint64_t *address,
                     struct error *error);

struct mapping_part {
    uint64_t address; /* replaces what is there; if 0, the kernel chooses and it is filled in */
    size_t size;
    uint64_t file_offset;
    int protection; /* PROT_READ and so on */
    bool is_shared; /* a uprobe needs a private mapping that is not writable */
};

/* Maps parts of a file that sonde has open, in order. The process keeps no descriptor. */
bool mapping_add(struct stopped *stopped, int fd, struct mapping_part *parts, size_t count,
                 struct error *error);

/* Maps private zeroes, which are zeroes again in a child of fork. */
bool mapping_add_wiped_on_fork(struct stopped *stopped, size_t size, uint64_t *address,
                               struct error *error);

/* Only for memory that no thread can be using, or return to. */
bool mapping_remove(struct stopped *stopped, uint64_t address, size_t size, struct error *error);

/*
 * Replaces memory by private zeroes, which cost nothing: for shared memory that a thread may still
 * touch. A liveness futex there then reads as released.
 */
bool mapping_blank(struct stopped *stopped, uint64_t address, size_t size, struct error *error);

struct found_mapping {
    uint64_t address;
    size_t size;
    uint64_t inode;
    char name[64]; /* as given to mapping_create_file */
};

struct found_mappings {
    VECTOR_OF(struct found_mapping);
};

/* Appends where files whose names start with `prefix` are mapped from their first byte. */
bool mapping_find(struct process *process, const char *prefix, struct found_mappings *out,
                  struct error *error);

/* Opens the file behind one, or returns -1. Its contents are the process's word, not ours. */
int mapping_open_found(const struct process *process, const struct found_mapping *found, int flags,
                       struct error *error);
