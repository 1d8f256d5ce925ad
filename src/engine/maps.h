/* The session's BPF maps, by name. */
#pragma once

#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/table.h"
#include "base/vector.h"
#include "bpf/map_definition.h"

struct map {
    int fd;
    struct map_definition definition;
    bool is_warm;
    void *memory; /* where it is mapped, or NULL */
    size_t memory_size;
};

/* One that another thread creates before it is asked for. */
struct early_map {
    const char *name;
    struct map_definition definition;
    int fd; /* negative if that failed, or it has been taken */
    sem_t is_made;
};

/* A zeroed one is empty. */
struct maps {
    struct table by_name;
    VECTOR(struct map *) all;
    VECTOR(struct early_map *) early;
};

/* Creates the map unless there is one of this name. NULL on failure. */
struct map *maps_get(struct maps *maps, const char *name, const struct map_definition *definition,
                     struct error *error);
struct map *maps_find(const struct maps *maps, const char *name);

/*
 * The kernel takes milliseconds to clear a large map, so another thread may create those that are
 * expected. One only counts as a map of the session when maps_get asks for its name and definition.
 */
void maps_expect(struct maps *maps, const char *name, const struct map_definition *definition);
void maps_create_early(struct maps *maps); /* on that thread, in order */
void maps_drop_early(struct maps *maps);   /* once it has ended */

/* The values of a mappable array, until the maps are closed. NULL on failure. */
void *map_memory(struct map *map, struct error *error);

/*
 * A hash table that allocates on demand starts with next to no free elements on each CPU, and a
 * probe that runs with interrupts off can't wait for more. One insertion makes the kernel stock up.
 */
void maps_warm(struct maps *maps);

void maps_close(struct maps *maps);
