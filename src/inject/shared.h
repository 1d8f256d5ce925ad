/*
 * Memory that sonde shares with agents. It starts with a struct liveness
 * (src/abi/liveness.h), which the kernel releases when this sonde ends, however it ends.
 */
#pragma once

#include "inject/stopped.h"

enum shared_access {
    SHARED_WRITABLE,  /* processes can write it, so trust nothing that is read from it */
    SHARED_READ_ONLY, /* only this sonde can write it */
};

struct shared {
    void *memory; /* zeroed but for the liveness futex; pages cost nothing until they are touched */
    size_t size;
    int fd;
    enum shared_access access;
    struct liveness_holder *holder;
};

/* mapping_find() knows it by `name`. `size` includes the liveness futex. */
bool shared_open(struct shared *shared, const char *name, size_t size, enum shared_access access,
                 struct error *error);

/* Maps it into a process, and into as many as wanted. Children of fork inherit it. */
bool shared_map(const struct shared *shared, struct stopped *stopped, uint64_t *address,
                struct error *error);

/* The same for only its first bytes. */
bool shared_map_start(const struct shared *shared, size_t size, struct stopped *stopped,
                      uint64_t *address, struct error *error);

/* Releases the liveness futex. Accepts a zeroed one. */
void shared_close(struct shared *shared);

/* Whether the sonde that made the shared memory at this address is gone. */
bool shared_is_abandoned(const struct stopped *stopped, uint64_t address);
