/* `sonde leaks --kernel`: reads the tables of the tracker in the kernel into a snapshot. */
#include "heap/trackers/trackers.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "abi/heap/kernel_tables.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "heap/trackers/kernel/programs.h"

/* Much of what a process leaves is freed only after an RCU grace period or two. */
#define SETTLING_NS (300 * NS_PER_MS)

enum {
    BATCH_BLOCKS = 1024,
};

struct kernel_leaks {
    const struct leaks_options *options;
    struct kernel_programs programs;
    struct host *host;
    int pidfd; /* of -p, which takes no right to read the process */
};

/* What one count learns along the way. */
struct counting {
    struct snapshot *snapshot;
    struct table stack_is_doubtful; /* by stack: a bool */
    uint64_t doubtful_blocks;
};

/* The frames above the allocator's caller. */
static const char *const allocator_frames[] = {
    "bpf_prog_*",    "bpf_trace_run*",  "__bpf_trace_*",        "__traceiter_*",
    "trace_*",       "*kmalloc*",       "*kmem_cache_alloc*",   "*alloc_pages*",
    "*folio_alloc*", "*get_free_page*", "*alloc_frozen_pages*", "get_zeroed_page*",
    "*kvmalloc*",    "*krealloc*",
};

static void *open_tracker(struct host *host, const struct leaks_options *options)
{
    struct kernel_leaks *leaks = memory_alloc(sizeof(*leaks));

    *leaks = (struct kernel_leaks){options, .host = host, .pidfd = -1};
    return leaks;
}

static void close_tracker(void *self)
{
    kernel_programs_close(&((struct kernel_leaks *)self)->programs);
    file_close(&((struct kernel_leaks *)self)->pidfd);
    free(self);
}

static bool start_tracker(void *self, struct error *error)
{
    struct kernel_leaks *leaks = self;
    pid_t pid = leaks->options->pid;

    if (pid && (leaks->pidfd = (int)syscall(SYS_pidfd_open, pid, 0)) < 0)
        return error_set_errno(error, "failed to grab pid %d", pid);
    return kernel_programs_open(&leaks->programs, leaks->options, leaks->host->kernel_symbols,
                                error);
}

static bool has_exited(void *self)
{
    return poll(&(struct pollfd){((struct kernel_leaks *)self)->pidfd, POLLIN}, 1, 0) > 0;
}

static void stop_tracker(void *self)
{
    if (has_exited(self))
        clock_sleep_ns(SETTLING_NS);
}

static bool read_stack(struct kernel_leaks *leaks, uint64_t id, struct kernel_stack *out)
{
    return bpf_map_lookup_elem(kernel_programs_map(&leaks->programs, "stacks"), &id, out) == 0;
}

/* Blocks from a stack that has had unseen frees may be long gone, and are no evidence of a leak. */
static bool is_doubtful(struct kernel_leaks *leaks, struct counting *counting, uint64_t id)
{
    bool **known = (bool **)table_put(&counting->stack_is_doubtful, &id, sizeof(id));
    struct kernel_stack stack;

    if (!*known) {
        *known = ARENA_NEW(&counting->snapshot->arena, bool);
        **known = read_stack(leaks, id, &stack) && stack.unseen_frees;
    }
    return **known;
}

static void name_process(struct kernel_leaks *leaks, struct snapshot *snapshot, uint32_t pid)
{
    struct kernel_process process = {0};

    if (*snapshot_process_name(snapshot, pid))
        return;
    bpf_map_lookup_elem(kernel_programs_map(&leaks->programs, "processes"), &pid, &process);
    process.name[KERNEL_NAME_BYTES - 1] = '\0';
    snapshot_name_process(snapshot, pid, pid ? process.name : "(no process)");
}

static void count_block(struct kernel_leaks *leaks, struct counting *counting,
                        const struct kernel_block *block)
{
    if (is_doubtful(leaks, counting, block->stack)) {
        counting->doubtful_blocks++;
        return;
    }
    name_process(leaks, counting->snapshot, block->pid);
    snapshot_count(counting->snapshot,
                   &(struct snapshot_block){
                       .pid = block->pid,
                       .stack = block->stack,
                       .size = block->size,
                       .allocated_ns = MIN(block->allocated_ns, counting->snapshot->now_ns),
                   });
}

static bool count_blocks(struct kernel_leaks *leaks, struct counting *counting, struct error *error)
{
    int map_fd = kernel_programs_map(&leaks->programs, "blocks");
    uint64_t addresses[BATCH_BLOCKS];
    struct kernel_block blocks[BATCH_BLOCKS];
    uint64_t position;

    for (uint64_t *from = NULL;; from = &position) {
        uint32_t count = BATCH_BLOCKS;
        int status = bpf_map_lookup_batch(map_fd, from, &position, addresses, blocks, &count, NULL);

        if (status != 0 && status != -ENOENT)
            return error_set_errno(error, "can't read the table of kernel blocks");
        for (uint32_t i = 0; i < count; i++)
            count_block(leaks, counting, &blocks[i]);
        if (status == -ENOENT)
            return true;
    }
}

static bool count_outstanding(void *self, struct snapshot *snapshot, struct error *error)
{
    struct kernel_leaks *leaks = self;
    struct counting counting = {.snapshot = snapshot};
    struct kernel_losses losses = {0};
    bool ok = count_blocks(leaks, &counting, error);

    table_close(&counting.stack_is_doubtful);
    bpf_map_lookup_elem(kernel_programs_map(&leaks->programs, "losses"), &(uint32_t){0}, &losses);
    snapshot_note_drop(snapshot, "allocations",
                       "allocations were not recorded: a table was full (see --buffer-size)",
                       losses.allocations);
    snapshot_note_drop(snapshot, "stacks",
                       "allocations have no stack: the table of stacks was full", losses.stacks);
    snapshot_note_drop(snapshot, "doubtful_blocks",
                       "blocks are left out: the kernel frees their kind without a tracepoint",
                       counting.doubtful_blocks);

    /* They happen in interrupts, so they are never a given process's. */
    if (!leaks->options->pid)
        snapshot_note_drop(
            snapshot, "nested_allocations",
            "allocations were not recorded: they interrupted the recording of another",
            kernel_programs_skipped(&leaks->programs));
    return ok;
}

static bool is_allocator(struct kernel_leaks *leaks, uint64_t address)
{
    const struct kernel_symbol *symbol = kernel_symbols_at(leaks->host->kernel_symbols, address);

    for (size_t i = 0; symbol && i < COUNT_OF(allocator_frames); i++)
        if (glob_matches(allocator_frames[i], symbol->name))
            return true;
    return !symbol; /* the tracker itself, which is newer than the list of symbols */
}

static void name_stack(void *self, uint64_t id, struct stack_frames *out)
{
    struct kernel_leaks *leaks = self;
    struct kernel_stack stack;
    size_t count = 0;
    size_t first = 0;

    if (!read_stack(leaks, id, &stack))
        return;
    while (count < KERNEL_STACK_FRAMES && stack.frames[count])
        count++;
    while (first < count && is_allocator(leaks, stack.frames[first]))
        first++;
    for (size_t i = first < count ? first : 0; i < count; i++)
        stacks_name_kernel_address(leaks->host->stacks, stack.frames[i], out);
    out->is_cut_short = count == KERNEL_STACK_FRAMES;
}

const struct tracker kernel_tracker = {
    .name = "kernel",
    .open = open_tracker,
    .start = start_tracker,
    .has_ended = has_exited,
    .stop = stop_tracker,
    .count = count_outstanding,
    .name_stack = name_stack,
    .close = close_tracker,
};
