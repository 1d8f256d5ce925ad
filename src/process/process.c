/* The registry of processes, and what /proc says about each. It holds no descriptor for one. */
#include "process/private.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "arch/shadow_stack.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/procfs.h"
#include "base/root.h"
#include "process/children.h"
#include "process/mappings.h"

enum {
    SMALLEST_PAGE_BYTES = 4096,
};

/* The number in this column of the line with this label, or in its last column; -1 without one. */
static long labelled_number(const struct text *text, const char *label, unsigned column)
{
    const char *at = procfs_field(text, label);
    long number = -1;

    for (unsigned i = 0; i <= column && *at == '\t'; i++) {
        char *end;

        number = strtol(at + 1, &end, 10);
        at = end;
    }
    return number;
}

/* A pidfd is looked up in sonde's pid namespace, and shows the number that /proc uses. */
static bool find_directory(struct process *process, struct error *error)
{
    bool is_same = process->registry->proc_has_our_pids && process->pid > 0;
    int fd = is_same ? -1 : (int)syscall(SYS_pidfd_open, process->pid, 0);
    long number = process->pid;

    if ((is_same ? kill(process->pid, 0) : fd) < 0 && errno == ESRCH) {
        error_set(error, "there is no process %d", process->pid);
        error->number = ESRCH;
        return false;
    }
    if (fd >= 0) {
        number = (long)procfs_number("\nPid:", 0, "/proc/self/fdinfo/%d", fd);
        close(fd);
    }
    if (number == 0) {
        error_set(error, "/proc does not show process %d", process->pid);
        return error_fix(error, "Mount the /proc of sonde's pid namespace.");
    }
    snprintf(process->directory, sizeof(process->directory), "/proc/%ld", number);
    return true;
}

/* 0 if the process has exited. It lives on while any thread does, even without its first. */
static uint64_t read_start_time(const struct process *process)
{
    struct procfs_stat stat = procfs_stat(process->directory);
    uint64_t state = stat.columns[STAT_STATE];

    if (state == 0 || ((state == 'Z' || state == 'X') && stat.columns[STAT_THREADS] <= 1))
        return 0;
    return stat.columns[STAT_START_TIME] + 1;
}

bool process_is_alive(const struct process *process)
{
    return read_start_time(process) == process->start_time;
}

bool process_has_gone(const struct process *process, const struct error *error)
{
    return error->number == ESRCH || !process_is_alive(process);
}

bool process_is_stopped(const struct process *process)
{
    uint64_t state = procfs_stat(process->memory_directory).columns[STAT_STATE];

    return state == 'T' || state == 't';
}

bool process_has_seccomp(const struct process *process)
{
    return procfs_number("\nSeccomp:", 0, "%s/status", process->memory_directory) != 0;
}

bool process_has_signal(const struct process *process, const char *set, int signal_number)
{
    struct text status = {0};
    char label[16];

    snprintf(label, sizeof(label), "\n%s:", set);
    procfs_read(&status, "%s/status", process->directory);

    uint64_t signals = strtoull(procfs_field(&status, label), NULL, 16);

    text_close(&status);
    return signals >> (signal_number - 1) & 1;
}

/* glibc turns it on only after the point at which a new program is held. */
static bool asks_for_shadow_stack(const struct text *environment)
{
    for (size_t at = 0; at < environment->length; at += strlen(environment->bytes + at) + 1) {
        const char *entry = environment->bytes + at;
        const char *tunable = strstr(entry, shadow_stack_tunable);

        if (string_starts_with(entry, "GLIBC_TUNABLES=") && tunable && tunable[-1] != '-')
            return true;
    }
    return false;
}

bool process_may_have_shadow_stack(const struct process *process)
{
    struct text text = {0};
    bool may_have = procfs_has(shadow_stack_status, "%s/status", process->memory_directory) ||
                    (procfs_read(&text, "%s/environ", process->memory_directory) &&
                     asks_for_shadow_stack(&text));

    text_close(&text);
    return may_have;
}

static int copy_descriptor_of(pid_t task, unsigned pidfd_flags, int number)
{
    int handle = (int)syscall(SYS_pidfd_open, task, pidfd_flags);
    int fd = handle < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, handle, number, 0);

    file_close(&handle);
    return fd;
}

int process_copy_descriptor(const struct process *process, int number)
{
    struct process_ids threads = {0};
    int fd = copy_descriptor_of(process->pid, 0, number);

    /* A first thread that has ended has no descriptors. O_EXCL is Linux 6.9's PIDFD_THREAD. */
    if (fd < 0 && !string_equals(process->directory, process->memory_directory))
        process_list_threads(process, &threads);
    for (size_t i = 0; fd < 0 && i < threads.count; i++)
        fd = copy_descriptor_of(threads.items[i], O_EXCL, number);
    vector_close(&threads);
    return fd;
}

static void read_status(struct process *process)
{
    struct text text = {0};

    if (procfs_read(&text, "%s/status", process->directory)) {
        long innermost = labelled_number(&text, "\nNSpid:", UINT_MAX);

        process->namespace_pid = innermost > 0 ? (pid_t)innermost : process->pid;
        process->uid = (uid_t)labelled_number(&text, "\nUid:", 1);
        process->gid = (gid_t)labelled_number(&text, "\nGid:", 1);
    }
    if (procfs_read(&text, "%s/comm", process->directory) && text.length > 0)
        snprintf(process->name, sizeof(process->name), "%.*s", (int)text.length - 1, text.bytes);
    text_close(&text);
}

/* Processes with the same root share a descriptor for it. */
static void open_root(struct process *process)
{
    char path[PATH_MAX];
    struct statx status;

    snprintf(path, sizeof(path), "%s/root", process->memory_directory);

    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0 && statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &status) == 0) {
        struct processes *processes = process->registry;
        const struct open_root *known = NULL;

        vector_for_each(root, &processes->roots)
            if (root->mount == status.stx_mnt_id && root->inode == status.stx_ino)
                known = root;
        process->root_fd = known ? known->fd : fd;
        if (!known) {
            vector_push(&processes->roots,
                        (struct open_root){status.stx_mnt_id, status.stx_ino, fd});
            fd = -1;
        }
    }
    file_close(&fd);
}

/* /proc shows the paths of a process in a chroot as sonde sees them. */
static void strip_root(struct process *process)
{
    char path[PATH_MAX];
    char root[PATH_MAX];

    snprintf(path, sizeof(path), "%s/root", process->memory_directory);

    ssize_t length = readlink(path, root, sizeof(root));

    vector_for_each(mapping, &process->mappings)
        if (length > 1 && strncmp(mapping->path, root, (size_t)length) == 0 &&
            mapping->path[length] == '/')
            mapping->path += length;
}

/* A process whose first thread has ended shows its memory only under the threads that remain. */
static bool move_to_live_thread(struct process *process, struct text *maps)
{
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/task", process->directory);

    DIR *threads = opendir(path);
    bool found = false;

    for (struct dirent *thread; threads && !found && (thread = readdir(threads));) {
        char directory[sizeof(process->memory_directory)];

        snprintf(directory, sizeof(directory), "/proc/%.16s", thread->d_name);
        found =
            thread->d_name[0] != '.' && procfs_read(maps, "%s/maps", directory) && maps->length > 0;
        if (found)
            memcpy(process->memory_directory, directory, sizeof(directory));
    }
    if (threads)
        closedir(threads);
    return found;
}

static bool read_maps(struct process *process, struct text *maps, struct error *error)
{
    bool was_read = procfs_read(maps, "%s/maps", process->directory);
    int cause = errno;

    memcpy(process->memory_directory, process->directory, sizeof(process->directory));
    if (was_read && maps->length == 0)
        move_to_live_thread(process, maps);
    /* A process gives up its memory some time before it is a zombie. */
    if (!process_is_alive(process) ||
        (was_read && maps->length == 0 && !procfs_is_kernel_thread(process->directory))) {
        error_set(error, "process %d has exited", process->pid);
        error->number = ESRCH;
        return false;
    }
    if (was_read)
        return true;
    errno = cause;
    error_set_errno(error, "cannot read the memory map of process %d", process->pid);
    return cause == EACCES || cause == EPERM ? error_fix(error, "Run sonde as root.") : false;
}

bool process_refresh(struct process *process, struct error *error)
{
    struct text maps = {0};
    bool was_read = read_maps(process, &maps, error);

    if (was_read) {
        read_status(process);
        open_root(process);
        process->mappings.count = 0;
        arena_close(&process->mapping_paths);
        mappings_parse(text_string(&maps), &process->mapping_paths, &process->mappings);
        strip_root(process);
    }
    text_close(&maps);
    return was_read && modules_update(process, error);
}

void process_close(struct process *process)
{
    vector_close(&process->mappings);
    vector_close(&process->modules);
    vector_close(&process->unmapped);
    arena_close(&process->mapping_paths);
    arena_close(&process->arena);
    free(process);
}

struct processes *processes_open(void)
{
    struct processes *processes = memory_alloc(sizeof(*processes));
    char only_pid[32];

    snprintf(only_pid, sizeof(only_pid), "\nNSpid:\t%d\n", getpid());
    processes->proc_has_our_pids = procfs_has(only_pid, "/proc/self/status");
    return processes;
}

void processes_set_notifier(struct processes *processes, const struct notifier *notifier)
{
    processes->notifier = notifier;
}

const struct notifier *processes_notifier(const struct processes *processes)
{
    return processes->notifier;
}

void processes_close(struct processes *processes)
{
    if (!processes)
        return;
    vector_for_each(process, &processes->all)
        process_close(*process);
    vector_for_each(file, &processes->open_files)
        elf_close(*file);
    vector_for_each(root, &processes->roots)
        close(root->fd);
    elf_close(processes->vdso);
    vector_close(&processes->all);
    vector_close(&processes->open_files);
    table_close(&processes->by_pid);
    table_close(&processes->files);
    table_close(&processes->files_by_inode);
    vector_close(&processes->roots);
    free(processes);
}

struct process *processes_find(struct processes *processes, pid_t pid)
{
    return table_get(&processes->by_pid, &pid, sizeof(pid));
}

static struct process *find_or_read(struct processes *processes, pid_t pid, struct error *error)
{
    struct process *known = processes_find(processes, pid);

    if (known && process_is_alive(known))
        return known;

    struct process *process = memory_alloc(sizeof(*process));

    *process = (struct process){.pid = pid, .root_fd = -1, .registry = processes};
    if (find_directory(process, error)) {
        process->start_time = read_start_time(process);
        if (process->start_time == 0) {
            error_set(error, pid > 0 ? "process %d has exited" : "there is no process %d", pid);
            error->number = ESRCH;
        } else if (process_refresh(process, error)) {
            vector_push(&processes->all, process);
            *table_put(&processes->by_pid, &pid, sizeof(pid)) = process;
            return process;
        }
    }
    process_close(process);
    return known;
}

struct process *processes_get(struct processes *processes, pid_t pid, struct error *error)
{
    struct process *process = find_or_read(processes, pid, error);

    process_hold(process);
    return process;
}

void process_hold(struct process *process)
{
    if (process)
        process->holds++;
}

void process_release(struct process *process)
{
    if (process)
        process->holds--;
}

/* 0, or the cause of the failure. */
static int read_through(pid_t tid, const struct iovec *places, size_t place_count, struct iovec out)
{
    ssize_t count = process_vm_readv(tid, &out, 1, places, place_count, 0);

    if (count < 0)
        return errno;
    return (size_t)count == out.iov_len ? 0 : EFAULT;
}

static bool read_places(const struct process *process, const struct iovec *places, size_t count,
                        struct iovec out)
{
    int cause = read_through(process->pid, places, count, out);
    pid_t tid;

    while (cause == ESRCH && (tid = process_live_thread(process->pid)) != process->pid)
        cause = read_through(tid, places, count, out);
    if (cause != 0)
        errno = cause;
    return cause == 0;
}

static bool read_afresh(const struct process *process, uint64_t address, void *out, size_t size)
{
    return read_places(process, &(struct iovec){(void *)(uintptr_t)address, size}, 1,
                       (struct iovec){out, size});
}

bool process_read_words(const struct process *process, const uint64_t *addresses, uint64_t *out,
                        size_t count)
{
    struct iovec places[PROCESS_MOST_WORDS];

    assert(count <= PROCESS_MOST_WORDS);
    for (size_t i = 0; i < count; i++)
        places[i] = (struct iovec){(void *)(uintptr_t)addresses[i], sizeof(*out)};
    return read_places(process, places, count, (struct iovec){out, count * sizeof(*out)});
}

void process_cache_reads(struct process *process, struct read_cache *cache)
{
    if ((process->read_cache = cache))
        cache->count = 0;
}

bool process_read(const struct process *process, uint64_t address, void *out, size_t size)
{
    struct read_cache *cache = process->read_cache;
    uint64_t offset = address % READ_CACHE_BLOCK_BYTES;
    size_t slot = 0;

    if (!cache || size > READ_CACHE_BLOCK_BYTES - offset)
        return read_afresh(process, address, out, size);

    size_t used = MIN(cache->count, (size_t)READ_CACHE_BLOCKS);

    while (slot < used && cache->addresses[slot] != address - offset)
        slot++;
    if (slot == used) {
        slot = cache->count % READ_CACHE_BLOCKS;
        if (!read_afresh(process, address - offset, cache->blocks[slot], READ_CACHE_BLOCK_BYTES))
            return false;
        cache->addresses[slot] = address - offset;
        cache->count++;
    }
    memcpy(out, cache->blocks[slot] + offset, size);
    return true;
}

bool process_read_string(const struct process *process, uint64_t address, char *out, size_t size)
{
    size_t length = 0;

    /* A page at a time, as the one after the string's end may not be mapped. */
    while (length + 1 < size) {
        size_t piece =
            MIN(size - 1 - length, SMALLEST_PAGE_BYTES - (address + length) % SMALLEST_PAGE_BYTES);

        if (!process_read(process, address + length, out + length, piece)) {
            out[length] = '\0';
            return false;
        }
        if (memchr(out + length, '\0', piece))
            return true;
        length += piece;
    }
    if (size > 0)
        out[length] = '\0';
    return size > 0;
}

int process_open_file(const struct process *process, const char *path, int flags, mode_t mode)
{
    errno = ENOENT;
    return process->root_fd < 0 ? -1 : root_open(process->root_fd, path, flags, mode);
}

const struct mapping *process_mapping_at(const struct process *process, uint64_t address)
{
    size_t ended = vector_count_up_to(&process->mappings, end, address);

    if (ended < process->mappings.count && process->mappings.items[ended].start <= address)
        return &process->mappings.items[ended];
    return NULL;
}
