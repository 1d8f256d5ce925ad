/*
 * Follows kmalloc, the slab caches and the page allocator through their tracepoints. A block
 * remembers who allocated it, so its free is credited to that process wherever it happens.
 */
#include <stdbool.h>

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "abi/heap/kernel_tables.h"

char tracker_license[] SEC("license") =
    "GPL"; /* the kernel asks this of programs that read its memory */

enum {
    GFP_MOVABLE = 0x08, /* a process's own memory, or the page cache */
    PAGE_BYTES = 4096,
    ZERO_SIZE_POINTER = 16,
    PID_NAMESPACE_LEVELS = 33,
    ALLOCATOR_FRAMES = 12, /* how far a slab source can be from the top of a stack */
    PROCESS_LIMIT = 65536,
    STACK_LIMIT = 32768,
};

enum allocator {
    BY_KMALLOC,
    BY_CACHE,
    BY_PAGES,
    ALLOCATOR_COUNT
};

/* libbpf finds the members of these in the running kernel. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kmem_cache {
    unsigned int size;
};
struct ns_common {
    unsigned int inum;
};
struct pid_namespace {
    struct ns_common ns;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned int level;
    struct upid numbers[];
};
typedef struct {
    int counter;
} atomic_t;
struct signal_struct {
    atomic_t live;
};
struct task_struct {
    int tgid;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    char comm[KERNEL_NAME_BYTES];
};
#pragma clang attribute pop

#define MAP(name, kind, key_type, value_type, entries) \
    struct {                                           \
        __uint(type, kind);                            \
        __type(key, key_type);                         \
        __type(value, value_type);                     \
        __uint(max_entries, entries);                  \
    } name SEC(".maps")

/* All are preallocated, or the tracker would be tracking itself. The loader sizes `blocks`. */
MAP(blocks, BPF_MAP_TYPE_HASH, __u64, struct kernel_block, 1);
MAP(stacks, BPF_MAP_TYPE_HASH, __u64, struct kernel_stack, STACK_LIMIT);
MAP(processes, BPF_MAP_TYPE_HASH, __u32, struct kernel_process, PROCESS_LIMIT);
MAP(memleak_map, BPF_MAP_TYPE_HASH, __u32, __u64, PROCESS_LIMIT);
MAP(losses, BPF_MAP_TYPE_ARRAY, __u32, struct kernel_losses, 1);
MAP(scratch, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, struct kernel_stack, ALLOCATOR_COUNT);
MAP(interrupts, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, __u32, 1);

const volatile struct kernel_settings settings;

static __always_inline void *element(void *map, __u32 key)
{
    return bpf_map_lookup_elem(map, &key);
}

/* 0 if the process is outside sonde's namespace. */
static __always_inline __u32 pid_of(struct task_struct *task)
{
    if (!settings.pid_namespace)
        return BPF_CORE_READ(task, tgid);

    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    struct upid *number = pid->numbers;
    __u32 deepest = BPF_CORE_READ(pid, level);

    for (__u32 level = 0; level < PID_NAMESPACE_LEVELS && level <= deepest; level++, number++)
        if (BPF_CORE_READ(number, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(number, nr);
    return 0;
}

/* An interrupt does not work for the process that it happens to land on. */
static __always_inline __u32 allocating_pid(void)
{
    __u32 *interrupt = element(&interrupts, 0);

    return interrupt && *interrupt ? 0 : pid_of((struct task_struct *)bpf_get_current_task());
}

static __always_inline void drop_process_if_gone(__u32 pid)
{
    struct kernel_process *process = element(&processes, pid);

    if (process && process->has_exited) {
        bpf_map_delete_elem(&memleak_map, &pid);
        bpf_map_delete_elem(&processes, &pid);
    }
}

/* Returns the stack of the block that was at the address, or 0. */
static __noinline __u64 forget(__u64 address)
{
    struct kernel_block *found = bpf_map_lookup_elem(&blocks, &address);

    if (!found)
        return 0;

    struct kernel_block block = *found;

    if (bpf_map_delete_elem(&blocks, &address) != 0)
        return 0;

    __u64 *total = element(&memleak_map, block.pid);

    if (total && __sync_fetch_and_add(total, -(__u64)block.size) == block.size)
        drop_process_if_gone(block.pid);
    return block.stack;
}

static __always_inline void *find_or_add(void *map, __u32 pid)
{
    __u64 zeros[3] = {0}; /* enough for either value */
    void *value = element(map, pid);

    if (value)
        return value;
    bpf_map_update_elem(map, &pid, zeros, BPF_NOEXIST);
    return element(map, pid);
}

/* False if a table is full. */
static __always_inline bool charge(__u64 address, const struct kernel_block *block)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct kernel_process *process = find_or_add(&processes, block->pid);
    __u64 *total = find_or_add(&memleak_map, block->pid);

    if (!process || !total || bpf_map_update_elem(&blocks, &address, block, BPF_NOEXIST) != 0)
        return false;
    __sync_fetch_and_add(total, block->size);
    if (block->pid) {
        BPF_CORE_READ_INTO(&process->name, task, group_leader, comm);
        process->has_exited = BPF_CORE_READ(task, signal, live.counter) == 0;
    }
    return true;
}

/* Not static, so that the verifier follows its branches only once. */
__noinline int is_slab_source(__u64 address)
{
    for (int i = 0; i < KERNEL_SLAB_SOURCES; i++)
        if (address - settings.slab_sources[i].start < settings.slab_sources[i].size)
            return true;
    return false;
}

static __always_inline bool feeds_slabs(const struct kernel_stack *stack)
{
    for (int i = 0; i < ALLOCATOR_FRAMES; i++)
        if (is_slab_source(stack->frames[i]))
            return true;
    return false;
}

/* 0 if the table is full. */
static __always_inline __u64 intern(const struct kernel_stack *stack)
{
    __u64 hash = 0;

    for (int i = 0; i < KERNEL_STACK_FRAMES; i++) {
        hash = (hash ^ stack->frames[i]) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 29;
    }
    hash |= 1;
    if (!bpf_map_lookup_elem(&stacks, &hash))
        bpf_map_update_elem(&stacks, &hash, stack, BPF_NOEXIST);
    return bpf_map_lookup_elem(&stacks, &hash) ? hash : 0;
}

/* Bulk frees and kfree_rcu pass no tracepoint, and show only when the address is used again. */
static __always_inline void notice_reuse(__u64 address)
{
    __u64 earlier = forget(address);
    struct kernel_stack *stack = earlier ? bpf_map_lookup_elem(&stacks, &earlier) : NULL;

    if (stack)
        __sync_fetch_and_add(&stack->unseen_frees, 1);
}

static __always_inline int allocated(void *context, enum allocator allocator, __u64 address,
                                     __u64 size)
{
    if (address <= ZERO_SIZE_POINTER)
        return 0;
    notice_reuse(address);

    struct kernel_block block = {.pid = allocating_pid(), .size = size};
    struct kernel_stack *stack = element(&scratch, allocator);
    struct kernel_losses *lost = element(&losses, 0);

    if (!stack || !lost || (settings.only_pid && block.pid != settings.only_pid) ||
        (settings.ignored_pid && block.pid == settings.ignored_pid))
        return 0;
    bpf_get_stack(context, stack->frames, sizeof(stack->frames), 0);
    if (feeds_slabs(stack))
        return 0;
    block.stack = intern(stack);
    block.allocated_ns = bpf_ktime_get_ns();
    if (!block.stack)
        __sync_fetch_and_add(&lost->stacks, 1);
    if (!charge(address, &block))
        __sync_fetch_and_add(&lost->allocations, 1);
    return 0;
}

/* Programs are attached in the order written, so that no block is seen without its free. */

/*
 * The kernel skips a program that an interrupt enters while it is running, and interrupts do much
 * of the freeing. So each has a copy, and one of the two is always free to run.
 */
#define ON_FREE(tracepoint, name, index)                  \
    SEC("raw_tp/" #tracepoint) int name(__u64 *arguments) \
    {                                                     \
        forget(arguments[index]);                         \
        return 0;                                         \
    }

ON_FREE(kfree, free_block, 1)
ON_FREE(kfree, free_block_copy, 1)
ON_FREE(kmem_cache_free, free_object, 1)
ON_FREE(kmem_cache_free, free_object_copy, 1)
ON_FREE(mm_page_free, free_pages, 0)
ON_FREE(mm_page_free, free_pages_copy, 0)

static long forget_one_of_many(__u32 index, __u64 *array)
{
    __u64 address;

    bpf_probe_read_kernel(&address, sizeof(address), (__u64 *)*array + index);
    forget(address);
    return 0;
}

/* Loaded only where the kernel has fentry. */
SEC("fentry/kmem_cache_free_bulk") int free_in_bulk(__u64 *arguments)
{
    __u64 array = 0;

    bpf_get_func_arg(arguments, 2, &array);
    bpf_loop(arguments[1], forget_one_of_many, &array, 0);
    return 0;
}

#define ON_INTERRUPT(tracepoint, bit, is_inside)                        \
    SEC("raw_tp/" #tracepoint) int tracepoint(void)                     \
    {                                                                   \
        __u32 *inside = element(&interrupts, 0);                        \
                                                                        \
        if (inside)                                                     \
            *inside = (is_inside) ? *inside | (bit) : *inside & ~(bit); \
        return 0;                                                       \
    }

ON_INTERRUPT(softirq_exit, 1, false)
ON_INTERRUPT(softirq_entry, 1, true)
ON_INTERRUPT(irq_handler_exit, 2, false)
ON_INTERRUPT(irq_handler_entry, 2, true)

SEC("raw_tp/sched_process_exit") int process_exit(__u64 *arguments)
{
    struct task_struct *task = (struct task_struct *)arguments[0];
    __u32 pid = pid_of(task);
    struct kernel_process *process = element(&processes, pid);
    __u64 *total = element(&memleak_map, pid);

    if (!pid || !process || BPF_CORE_READ(task, signal, live.counter) != 0)
        return 0;
    process->has_exited = true;
    if (total && *total == 0)
        drop_process_if_gone(pid);
    return 0;
}

SEC("raw_tp/kmalloc") int allocate_block(__u64 *arguments)
{
    return allocated(arguments, BY_KMALLOC, arguments[1], arguments[3]);
}

SEC("raw_tp/kmem_cache_alloc") int allocate_object(__u64 *arguments)
{
    struct kmem_cache *cache = (struct kmem_cache *)arguments[2];

    return allocated(arguments, BY_CACHE, arguments[1], BPF_CORE_READ(cache, size));
}

SEC("raw_tp/mm_page_alloc") int allocate_pages(__u64 *arguments)
{
    if (arguments[2] & GFP_MOVABLE)
        return 0;
    return allocated(arguments, BY_PAGES, arguments[0], (__u64)PAGE_BYTES << arguments[1]);
}
