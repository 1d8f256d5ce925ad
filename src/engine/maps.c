/* Creating, mapping and warming maps. */
#include "engine/maps.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/file.h"
#include "base/kernel_features.h"
#include "base/memory.h"
#include "base/text.h"

struct map *maps_find(const struct maps *maps, const char *name)
{
    return table_get_string(&maps->by_name, name);
}

/* libbpf would first load two programs, to learn what every kernel that we run on has. */
static int create(const char *name, const struct map_definition *definition)
{
    union bpf_attr request;

    memset(&request, 0, sizeof(request));
    request.map_type = definition->type;
    request.key_size = definition->key_size;
    request.value_size = definition->value_size;
    request.max_entries = definition->max_entries;
    request.map_flags = definition->flags;
    memcpy(request.map_name, name, strnlen(name, sizeof(request.map_name) - 1));
    return (int)syscall(SYS_bpf, BPF_MAP_CREATE, &request, sizeof(request));
}

void maps_expect(struct maps *maps, const char *name, const struct map_definition *definition)
{
    struct early_map *early = memory_alloc(sizeof(*early));

    *early = (struct early_map){name, *definition, .fd = -1};
    sem_init(&early->is_made, 0, 0);
    vector_push(&maps->early, early);
}

void maps_create_early(struct maps *maps)
{
    vector_for_each(each, &maps->early) {
        struct early_map *early = *each;

        early->fd = create(early->name, &early->definition);
        sem_post(&early->is_made);
    }
}

void maps_drop_early(struct maps *maps)
{
    vector_for_each(early, &maps->early) {
        file_close(&(*early)->fd);
        sem_destroy(&(*early)->is_made);
        free(*early);
    }
    vector_close(&maps->early);
}

static int take_or_create(struct maps *maps, const char *name,
                          const struct map_definition *definition)
{
    int fd = -1;

    vector_for_each(each, &maps->early) {
        struct early_map *early = *each;

        if (!string_equals(early->name, name) ||
            memcmp(&early->definition, definition, sizeof(*definition)) != 0)
            continue;
        while (sem_wait(&early->is_made) != 0)
            continue; /* interrupted */
        sem_post(&early->is_made);
        fd = early->fd;
        early->fd = -1;
    }
    return fd >= 0 ? fd : create(name, definition);
}

struct map *maps_get(struct maps *maps, const char *name, const struct map_definition *definition,
                     struct error *error)
{
    struct map *map = maps_find(maps, name);

    if (map)
        return map;

    int fd = take_or_create(maps, name, definition);

    if (fd < 0) {
        error_set_errno(error, "failed to create the map '%s'", name);
        if (error->number == ENOMEM || error->number == E2BIG)
            error_fix(error, "Ask for less with -x bufsize, aggsize, dynvarsize or strsize.");
        kernel_explain_refusal(error);
        return NULL;
    }
    map = memory_alloc(sizeof(*map));
    *map = (struct map){.fd = fd, .definition = *definition};
    *table_put_string(&maps->by_name, name) = map;
    vector_push(&maps->all, map);
    return map;
}

void *map_memory(struct map *map, struct error *error)
{
    size_t size = (size_t)ALIGN_UP(map->definition.value_size, 8) * map->definition.max_entries;

    if (map->memory)
        return map->memory;

    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, map->fd, 0);

    if (memory == MAP_FAILED) {
        error_set_errno(error, "failed to map a BPF array into memory");
        return NULL;
    }
    map->memory_size = size;
    return map->memory = memory;
}

static bool is_cold(const struct map *map)
{
    return !map->is_warm && map->definition.type == BPF_MAP_TYPE_HASH &&
           map->definition.flags & BPF_F_NO_PREALLOC;
}

static void touch(const struct map *map)
{
    size_t size = MAX(map->definition.key_size, map->definition.value_size);
    void *unlikely = memset(memory_alloc(size), 0xff, size);

    if (bpf_map_update_elem(map->fd, unlikely, unlikely, BPF_NOEXIST) == 0)
        bpf_map_delete_elem(map->fd, unlikely);
    free(unlikely);
}

void maps_warm(struct maps *maps)
{
    cpu_set_t original;
    bool is_needed = false;

    vector_for_each(map, &maps->all)
        is_needed |= is_cold(*map);
    if (!is_needed || sched_getaffinity(0, sizeof(original), &original) != 0)
        return;
    for (long cpu = MIN(sysconf(_SC_NPROCESSORS_CONF), CPU_SETSIZE) - 1; cpu >= 0; cpu--) {
        cpu_set_t one;

        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (sched_setaffinity(0, sizeof(one), &one) != 0)
            continue;
        vector_for_each(map, &maps->all)
            if (is_cold(*map))
                touch(*map);
    }
    sched_setaffinity(0, sizeof(original), &original);
    vector_for_each(map, &maps->all)
        (*map)->is_warm = true;
}

void maps_close(struct maps *maps)
{
    vector_for_each(map, &maps->all) {
        if ((*map)->memory)
            munmap((*map)->memory, (*map)->memory_size);
        close((*map)->fd);
        free(*map);
    }
    vector_close(&maps->all);
    table_close(&maps->by_name);
}
