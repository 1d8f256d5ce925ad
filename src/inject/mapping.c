/* See mapping.h. */
#include "inject/mapping.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "inject/remote.h"

#define FILE_PREFIX "sonde-"
#define NEAR_BYTES (UINT64_C(1) << 30)
#define LOWEST_ADDRESS (UINT64_C(1) << 20) /* well above vm.mmap_min_addr */

/* A message that carries one descriptor and no bytes. */
struct parcel {
    struct msghdr header;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

_Static_assert(sizeof(struct parcel) <= REMOTE_SCRATCH_BYTES, "a parcel must fit in the scratch");

int mapping_create_file(const char *name, size_t size, struct error *error)
{
    char full_name[NAME_MAX];

    snprintf(full_name, sizeof(full_name), FILE_PREFIX "%s", name);
    int fd = memfd_create(full_name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

    /* A process that could shrink the file could make sonde fault on it. */
    if (fd < 0 || ftruncate(fd, (off_t)size) != 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
        error_set_errno(error, "can't make the memory file %s", full_name);
        file_close(&fd);
    }
    return fd;
}

static uint64_t distance(uint64_t address, size_t size, uint64_t near)
{
    return address < near ? near - address : address + size - near;
}

/* The closest free range that keeps out of the way of a growing heap or stack; or 0. */
static uint64_t find_gap(const struct process *process, size_t size, uint64_t near)
{
    uint64_t best = 0;
    uint64_t best_distance = NEAR_BYTES + 1;

    for (size_t i = 0; i < process->mappings.count; i++) {
        const struct mapping *next = &process->mappings.items[i];
        const struct mapping *previous = i > 0 ? next - 1 : NULL;
        uint64_t start = MAX(previous ? previous->end : 0, LOWEST_ADDRESS);
        uint64_t address = MAX(start + size, MIN(next->start, near)) - size;
        bool heap_grows_here =
            previous && (string_equals(previous->path, "[heap]") ||
                         (process->executable && start >= process->executable->end &&
                          start - process->executable->end < NEAR_BYTES));
        uint64_t cost = distance(address, size, near);

        if (next->start < start + size || string_equals(next->path, "[stack]") || cost > NEAR_BYTES)
            continue;
        if (heap_grows_here && address == start)
            cost = NEAR_BYTES;
        if (cost < best_distance) {
            best = address;
            best_distance = cost;
        }
    }
    return best;
}

bool mapping_reserve(struct stopped *stopped, size_t size, uint64_t near, uint64_t *address,
                     struct error *error)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    uint64_t wanted = 0;

    size = ALIGN_UP(size, (size_t)getpagesize());
    if (near != 0) {
        if (!process_refresh(stopped->process, error))
            return false;
        wanted = find_gap(stopped->process, size, near);
        if (wanted == 0)
            return error_set(error, "process %d has no room for %zu bytes near 0x%" PRIx64,
                             stopped->process->pid, size, near);
        flags |= MAP_FIXED_NOREPLACE;
    }
    return REMOTE_SYSTEM_CALL(stopped, mmap, address, error, wanted, size, PROT_NONE, flags,
                              (uint64_t)-1, 0);
}

static void close_remote(struct stopped *stopped, int remote_fd)
{
    struct error ignored;

    REMOTE_SYSTEM_CALL(stopped, close, NULL, &ignored, remote_fd);
}

/* Sends `fd` through the process's own end of a socket pair. */
static bool send_descriptor(const struct process *process, int remote_socket, int fd,
                            struct error *error)
{
    int socket_fd = process_copy_descriptor(process, remote_socket);
    bool ok = socket_fd >= 0 && file_send(socket_fd, NULL, 0, &fd, 1);

    if (!ok)
        error_set_errno(error, "can't pass a file to process %d", process->pid);
    file_close(&socket_fd);
    return ok;
}

static bool receive_descriptor(struct stopped *stopped, uint64_t scratch, int remote_socket,
                               int *remote_fd, struct error *error)
{
    struct parcel parcel = {
        .header.msg_control = (void *)(scratch + offsetof(struct parcel, control)),
        .header.msg_controllen = sizeof(parcel.control),
    };
    const struct cmsghdr *control = (const struct cmsghdr *)parcel.control;

    if (!stopped_write(stopped, scratch, &parcel, sizeof(parcel), error) ||
        !REMOTE_SYSTEM_CALL(stopped, recvmsg, NULL, error, remote_socket, scratch,
                            MSG_DONTWAIT | MSG_CMSG_CLOEXEC) ||
        !stopped_read(stopped, scratch, &parcel, sizeof(parcel), error))
        return false;
    if (control->cmsg_len != CMSG_LEN(sizeof(*remote_fd)) || control->cmsg_type != SCM_RIGHTS) {
        error_set(error, "process %d could not take a file from sonde", stopped->process->pid);
        return error_fix(error,
                         "It has run out of descriptors, or SELinux or AppArmor forbids it.");
    }
    memcpy(remote_fd, CMSG_DATA(control), sizeof(*remote_fd));
    return true;
}

static bool pass_descriptor(struct stopped *stopped, int fd, int *remote_fd, struct error *error)
{
    uint64_t scratch = remote_scratch(stopped, error);
    int sockets[2];

    if (scratch == 0 ||
        !remote_check_system_call(stopped, "close", SYS_close, REMOTE_ARGUMENTS(0), error) ||
        !REMOTE_SYSTEM_CALL(stopped, socketpair, NULL, error, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0,
                            scratch) ||
        !stopped_read(stopped, scratch, sockets, sizeof(sockets), error))
        return false;

    bool ok = send_descriptor(stopped->process, sockets[0], fd, error) &&
              receive_descriptor(stopped, scratch, sockets[1], remote_fd, error);

    close_remote(stopped, sockets[0]);
    close_remote(stopped, sockets[1]);
    return ok;
}

bool mapping_add(struct stopped *stopped, int fd, struct mapping_part *parts, size_t count,
                 struct error *error)
{
    int remote_fd = -1;
    bool ok = true;

    if (!pass_descriptor(stopped, fd, &remote_fd, error))
        return false;
    for (struct mapping_part *part = parts; ok && part < parts + count; part++) {
        int flags = (part->is_shared ? MAP_SHARED : MAP_PRIVATE) | (part->address ? MAP_FIXED : 0);

        ok = REMOTE_SYSTEM_CALL(stopped, mmap, &part->address, error, part->address, part->size,
                                part->protection, flags, remote_fd, part->file_offset);
    }
    close_remote(stopped, remote_fd);
    return ok;
}

bool mapping_add_wiped_on_fork(struct stopped *stopped, size_t size, uint64_t *address,
                               struct error *error)
{
    return REMOTE_SYSTEM_CALL(stopped, mmap, address, error, 0, size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, (uint64_t)-1, 0) &&
           REMOTE_SYSTEM_CALL(stopped, madvise, NULL, error, *address, size, MADV_WIPEONFORK);
}

bool mapping_remove(struct stopped *stopped, uint64_t address, size_t size, struct error *error)
{
    return REMOTE_SYSTEM_CALL(stopped, munmap, NULL, error, address, size);
}

bool mapping_blank(struct stopped *stopped, uint64_t address, size_t size, struct error *error)
{
    return REMOTE_SYSTEM_CALL(stopped, mmap, NULL, error, address, size, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, (uint64_t)-1,
                              0);
}

bool mapping_find(struct process *process, const char *prefix, struct found_mappings *out,
                  struct error *error)
{
    static const char path_prefix[] = "/memfd:" FILE_PREFIX;

    if (!process_refresh(process, error))
        return false;
    vector_for_each(mapping, &process->mappings) {
        if (mapping->offset != 0 || !string_starts_with(mapping->path, path_prefix))
            continue;

        const char *name = mapping->path + strlen(path_prefix);
        struct found_mapping found = {mapping->start, mapping->end - mapping->start,
                                      mapping->inode};

        snprintf(found.name, sizeof(found.name), "%.*s", (int)strcspn(name, " "), name);
        if (string_starts_with(found.name, prefix))
            vector_push(out, found);
    }
    return true;
}

int mapping_open_found(const struct process *process, const struct found_mapping *found, int flags,
                       struct error *error)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/map_files/%" PRIx64 "-%" PRIx64, process->memory_directory,
             found->address, found->address + found->size);
    int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK);

    if (fd < 0) {
        error_set_errno(error, "can't open %s", path);
    } else if (fcntl(fd, F_GET_SEALS) < 0) {
        error_set(error, "%s is not a memory file", path);
        file_close(&fd);
    }
    return fd;
}
