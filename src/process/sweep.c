/*
 * Frees the processes and files that nobody holds or uses any longer. Each lingers for a while, as
 * records about a process come after it has gone, and a program that has run tends to run again.
 */
#include "process/private.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "elf/private.h"

enum {
    LINGERING_PROCESSES = 64,
    LINGERING_MODULES = 64,
    LINGERING_FILES = 32, /* of each class */
    LARGE_FILE_BYTES = 1 << 20,
    GROWTH_FOR_A_SWEEP = 32,
};

/* By the cost of reading a file again, so that cheap ones do not push out dear ones. */
enum file_class {
    FILE_SMALL,
    FILE_LARGE,
    FILE_WITH_SYMBOLS_READ,
    FILE_CLASSES,
};

#define LINGER_NS (60 * NS_PER_SECOND)

struct sweep {
    struct processes *processes;
    const struct sweep_listener *listener;
    uint64_t now_ns;
    struct table used_roots;
};

static bool has_lingered(const struct sweep *sweep, const struct idleness *idle)
{
    return idle->number != 0 &&
           (sweep->processes->gone_count - idle->number >= LINGERING_PROCESSES ||
            sweep->now_ns - idle->since_ns > LINGER_NS);
}

void process_skip_lingering(struct process *process)
{
    process->idle = (struct idleness){.number = 1, .since_ns = clock_now_ns() - LINGER_NS};
}

/* Cheaper than process_is_alive. Whoever meets a reused pid gets a new process for it. */
static bool is_gone(struct process *process)
{
    return processes_find(process->registry, process->pid) != process ||
           (kill(process->pid, 0) != 0 && errno == ESRCH);
}

static void use_root(struct sweep *sweep, int fd)
{
    *table_put(&sweep->used_roots, &fd, sizeof(fd)) = sweep;
}

static void use_files(const struct sweep *sweep, const struct modules *modules)
{
    vector_for_each(module, modules)
        (*module)->elf->used_at_ns = sweep->now_ns;
}

static bool is_wanted(const struct process *process)
{
    return process->holds > 0 || process->is_followed;
}

/* A process may load new builds of a plugin for as long as it runs. */
static void forget_old_modules(struct modules *unmapped)
{
    if (unmapped->count <= LINGERING_MODULES)
        return;
    memmove((void *)unmapped->items,
            (void *)(unmapped->items + unmapped->count - LINGERING_MODULES),
            LINGERING_MODULES * sizeof(*unmapped->items));
    unmapped->count = LINGERING_MODULES;
}

static void sweep_processes(struct sweep *sweep)
{
    struct processes *processes = sweep->processes;
    size_t kept = 0;

    table_close(&processes->by_pid);
    vector_for_each(each, &processes->all) {
        struct process *process = *each;

        if (!is_wanted(process) && has_lingered(sweep, &process->idle)) {
            sweep->listener->forget_process(sweep->listener->context, process);
            process_close(process);
            continue;
        }
        processes->all.items[kept++] = process;
        *table_put(&processes->by_pid, &process->pid, sizeof(process->pid)) = process;
        if (process->holds == 0)
            forget_old_modules(&process->unmapped);
        use_root(sweep, process->root_fd);
        use_files(sweep, &process->modules);
        use_files(sweep, &process->unmapped);
    }
    processes->all.count = kept;
}

static enum file_class class_of(const struct elf_file *elf)
{
    if (elf->size < LARGE_FILE_BYTES)
        return FILE_SMALL;
    return elf->packed.count > 0 || elf->symbols.count > 0 ? FILE_WITH_SYMBOLS_READ : FILE_LARGE;
}

static int compare_last_uses(const void *left, const void *right)
{
    return ORDER((*(struct elf_file *const *)right)->used_at_ns,
                 (*(struct elf_file *const *)left)->used_at_ns);
}

static void sweep_files(struct sweep *sweep)
{
    struct processes *processes = sweep->processes;
    size_t idle_counts[FILE_CLASSES] = {0};
    size_t kept = 0;

    vector_sort(&processes->open_files, compare_last_uses);
    vector_for_each(each, &processes->open_files) {
        struct elf_file *elf = *each;
        const struct file_version *version = &elf->identity.version;

        if (!elf->is_held && elf->used_at_ns < sweep->now_ns &&
            (++idle_counts[class_of(elf)] > LINGERING_FILES ||
             sweep->now_ns - elf->used_at_ns > LINGER_NS)) {
            sweep->listener->forget_file(sweep->listener->context, elf);
            if (table_get(&processes->files, version, sizeof(*version)) == elf)
                table_remove(&processes->files, version, sizeof(*version));
            if (table_get(&processes->files_by_inode, INODE_KEY(version->device, version->inode)) ==
                elf)
                table_remove(&processes->files_by_inode,
                             INODE_KEY(version->device, version->inode));
            elf_close(elf);
            continue;
        }
        processes->open_files.items[kept++] = elf;
        use_root(sweep, elf->root_fd);
    }
    processes->open_files.count = kept;
}

/* A descriptor for a container's root would keep its file systems mounted. */
static void sweep_roots(struct sweep *sweep)
{
    struct processes *processes = sweep->processes;
    size_t kept = 0;

    vector_for_each(root, &processes->roots) {
        if (table_get(&sweep->used_roots, &root->fd, sizeof(root->fd)))
            processes->roots.items[kept++] = *root;
        else
            close(root->fd);
    }
    processes->roots.count = kept;
}

void processes_sweep(struct processes *processes, uint64_t interval_ns,
                     const struct sweep_listener *listener)
{
    struct sweep sweep = {processes, listener, clock_now_ns()};

    if (sweep.now_ns - processes->swept_at_ns < interval_ns &&
        processes->all.count + processes->open_files.count < processes->count_for_a_sweep)
        return;
    vector_for_each(process, &processes->all)
        if (!is_wanted(*process) && (*process)->idle.number == 0 && is_gone(*process))
            (*process)->idle = (struct idleness){++processes->gone_count, sweep.now_ns};
    sweep_processes(&sweep);
    sweep_files(&sweep);
    sweep_roots(&sweep);
    table_close(&sweep.used_roots);

    size_t count = processes->all.count + processes->open_files.count;

    processes->swept_at_ns = sweep.now_ns;
    processes->count_for_a_sweep = count + MAX(count / 8, (size_t)GROWTH_FOR_A_SWEEP);
}
