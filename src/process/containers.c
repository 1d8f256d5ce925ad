/*
 * An engine such as Docker puts a container's id in its cgroup's path. A bare runtime need not, so
 * there a container is known by the mount namespace of its first process.
 */
#include "process/containers.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <jansson.h>

#include "base/memory.h"
#include "base/procfs.h"

enum {
    ENGINE_ID_LENGTH = 64,
    MOST_NAMES = 4096,
};

static const struct {
    const char *folder, *file, *pid_key;
} runtimes[] = {
    {"/run/crun", "status", "pid"},
    {"/run/runc", "state.json", "init_process_pid"},
};

/* Each has a place for the id. */
static const char *const descriptions[] = {
    "/var/lib/docker/containers/%s/config.v2.json",
    "/run/containerd/io.containerd.runtime.v2.task/k8s.io/%s/config.json",
    "/run/containerd/io.containerd.runtime.v2.task/default/%s/config.json",
    "/run/containers/storage/overlay-containers/%s/userdata/config.json",
    "/var/lib/containers/storage/overlay-containers/containers.json",
    "/var/lib/containers/storage/overlay-containers/volatile-containers.json",
};

static const char *const name_annotations[] = {"io.kubernetes.cri.container-name",
                                               "io.kubernetes.container.name", "nerdctl/name"};

/* A limit of "none" is written as a number too large for a json_int_t. */
static json_t *load(const char *path)
{
    return json_load_file(path, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, NULL);
}

/* The innermost, as in /docker/ID or /system.slice/libpod-ID.scope. conmon is only its monitor. */
static bool find_id_in_cgroups(pid_t pid, struct container *out)
{
    struct text cgroups = {0};

    procfs_read(&cgroups, "/proc/%d/cgroup", pid);
    for (const char *start = text_string(&cgroups), *at = start; *at;) {
        size_t length = strspn(at, "0123456789abcdef");
        const char *before = at - MIN((size_t)(at - start), strlen("conmon-"));

        if (length == ENGINE_ID_LENGTH && !string_starts_with(before, "conmon-"))
            snprintf(out->id, sizeof(out->id), "%.*s", ENGINE_ID_LENGTH, at);
        at += MAX(length, 1);
    }
    text_close(&cgroups);
    return out->id[0];
}

static ino_t mount_namespace(long long pid)
{
    char path[64];
    struct stat status;

    snprintf(path, sizeof(path), "/proc/%lld/ns/mnt", pid);
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static void search_runtime(size_t runtime, ino_t mounts, struct container *out)
{
    char path[PATH_MAX];
    DIR *folder = opendir(runtimes[runtime].folder);

    for (struct dirent *entry; folder && !out->id[0] && (entry = readdir(folder));) {
        snprintf(path, sizeof(path), "%s/%s/%s", runtimes[runtime].folder, entry->d_name,
                 runtimes[runtime].file);

        json_t *state = load(path);
        double first = json_number_value(json_object_get(state, runtimes[runtime].pid_key));

        if (first > 0 && first <= INT_MAX && mount_namespace((pid_t)first) == mounts)
            snprintf(out->id, sizeof(out->id), "%.127s", entry->d_name);
        json_decref(state);
    }
    if (folder)
        closedir(folder);
}

static bool find_id_in_runtimes(struct containers *containers, pid_t pid, struct container *out)
{
    ino_t mounts = mount_namespace(pid);

    containers->own_mounts = containers->own_mounts ?: mount_namespace(getpid());
    if (mounts == 0 || mounts == containers->own_mounts)
        return false;
    for (size_t runtime = 0; runtime < COUNT_OF(runtimes); runtime++)
        search_runtime(runtime, mounts, out);
    return out->id[0];
}

static const char *name_in(const json_t *description, const char *id)
{
    const char *name = json_string_value(json_object_get(description, "Name"));
    const json_t *annotations = json_object_get(description, "annotations");

    for (size_t i = 0; !name && i < COUNT_OF(name_annotations); i++)
        name = json_string_value(json_object_get(annotations, name_annotations[i]));
    for (size_t i = 0; !name && i < json_array_size(description); i++) {
        const json_t *listed = json_array_get(description, i);

        if (string_equals(json_string_value(json_object_get(listed, "id")) ?: "", id))
            name = json_string_value(json_array_get(json_object_get(listed, "names"), 0));
    }
    return name ? name + (name[0] == '/') : "";
}

static void read_name(struct container *container)
{
    char path[PATH_MAX];

    for (size_t i = 0; i < COUNT_OF(descriptions) && !container->name[0]; i++) {
        snprintf(path, sizeof(path), descriptions[i], container->id);

        json_t *description = load(path);

        snprintf(container->name, sizeof(container->name), "%s",
                 name_in(description, container->id));
        json_decref(description);
    }
}

bool container_find(struct containers *containers, pid_t pid, struct container *out)
{
    *out = (struct container){0};
    if (!find_id_in_cgroups(pid, out) && !find_id_in_runtimes(containers, pid, out))
        return false;
    if (containers->names.count >= MOST_NAMES)
        containers_close(containers);

    void **name = table_put_string(&containers->names, out->id);

    if (!*name) {
        read_name(out);
        *name = memcpy(memory_alloc(sizeof(out->name)), out->name, sizeof(out->name));
    }
    memcpy(out->name, *name, sizeof(out->name));
    return true;
}

const char *container_label(struct container *container)
{
    size_t length = strlen(container->id);

    if (!container->name[0])
        memcpy(container->name, container->id,
               length == ENGINE_ID_LENGTH ? CONTAINER_SHORT_ID_LENGTH : length);
    return container->name;
}

void containers_close(struct containers *containers)
{
    table_for_each(entry, &containers->names)
        free(entry->value);
    table_close(&containers->names);
    *containers = (struct containers){0};
}
