/*
 * Times the waits for the kernel's locks. These routines run inside the slow paths of spinlocks,
 * BPF's own among them, so a spinlock's wait is kept in an array, which takes no lock.
 */
#include "providers/kernel/contention.h"

#include "bpf/engine.h"
#include "providers/kernel/reading.h"

enum {
    MOST_NESTED = 4, /* a thread, a soft interrupt, an interrupt and an NMI */
    MOST_WORKSPACES_PER_CPU = 64,
    TASK_IS_IDLE = 0x2,
    SEMAPHORE_HAS_WRITER = 1,
    SEMAPHORE_READER_SHIFT = 8,
};

struct wait {
    __u64 lock;
    __u64 since_ns; /* 0 once it has ended */
    __u64 spun_ns;
    __u64 blocked_ns;
    __u32 flags;
    __u32 holders; /* the count of a struct rw_semaphore, as it began */
};

struct spins {
    struct wait waits[MOST_NESTED];
};

DEFINE_MAP(lock_spins, BPF_MAP_TYPE_PERCPU_ARRAY, sizeof(__u32), sizeof(struct spins), 1);
DEFINE_MAP(lock_sleeps, BPF_MAP_TYPE_LRU_HASH, sizeof(__u64), sizeof(struct wait), 1 << 14);

extern struct map_definition claims;

static __always_inline void settle(struct wait *wait, __u64 now_ns)
{
    if (wait->since_ns && wait->flags & CONTENTION_SPIN)
        wait->spun_ns += now_ns - wait->since_ns;
    else if (wait->since_ns)
        wait->blocked_ns += now_ns - wait->since_ns;
    wait->since_ns = 0;
}

ROUTINE contention_note_begin(struct workspace *space, __u64 lock, __u64 flags)
{
    struct wait fresh = {lock, bpf_ktime_get_ns(), .flags = flags};
    __u64 task = bpf_get_current_task();
    struct spins *spins = array_at(&lock_spins, 0);

    if (!space || !spins)
        return 0;
    if ((flags & (CONTENTION_SPIN | CONTENTION_MUTEX)) == CONTENTION_SPIN) {
        for (int i = 0; i < MOST_NESTED; i++) {
            if (spins->waits[i].since_ns && spins->waits[i].lock != lock && i < MOST_NESTED - 1)
                continue;
            spins->waits[i] = fresh;
            break;
        }
        return 0;
    }

    struct wait *wait = bpf_map_lookup_elem(&lock_sleeps, &task);

    fresh.holders = kernel_word(lock);
    if (!wait)
        return bpf_map_update_elem(&lock_sleeps, &task, &fresh, BPF_ANY) != 0 &&
               count_drop(space, DROP_FIRING);
    /* A mutex begins again each time that its waiter changes between spinning and sleeping. */
    if (wait->lock == lock && wait->since_ns) {
        settle(wait, fresh.since_ns);
        fresh.spun_ns = wait->spun_ns;
        fresh.blocked_ns = wait->blocked_ns;
    }
    *wait = fresh;
    return 0;
}

static __always_inline struct wait *find_wait(__u64 lock)
{
    struct spins *spins = array_at(&lock_spins, 0);
    __u64 task = bpf_get_current_task();

    for (int i = 0; spins && i < MOST_NESTED; i++)
        if (spins->waits[i].lock == lock)
            return &spins->waits[i];

    struct wait *wait = bpf_map_lookup_elem(&lock_sleeps, &task);

    return wait && wait->lock == lock ? wait : NULL;
}

/* An end whose beginning was not seen must not be taken for the wait before it. */
ROUTINE contention_note_end(struct workspace *space, __u64 lock)
{
    struct wait *wait = find_wait(lock);

    (void)space;
    if (wait && wait->since_ns)
        settle(wait, bpf_ktime_get_ns());
    else if (wait)
        wait->lock = 0;
    return 0;
}

/* Then the lock may be that of the ring or of a map, which a clause would wait for for ever. */
ROUTINE contention_is_within_firing(struct workspace *space)
{
    for (__u32 i = 0; space && i < MOST_WORKSPACES_PER_CPU && i < CONSTANT(WORKSPACES_PER_CPU);
         i++) {
        __u32 slot = space->cpu * CONSTANT(WORKSPACES_PER_CPU) + i;
        struct claim *claim = array_at(&claims, slot);

        if (claim && slot != space->slot && claim->sequence & 1)
            return true;
    }
    return false;
}

static __always_inline bool is_run_queue(__u64 lock)
{
    __u64 queue = lock - KERNEL_OFFSET(rq, __lock);
    __u64 idle = KERNEL_WORD(queue, rq, idle);

    return KERNEL_INT(idle, task_struct, flags) & TASK_IS_IDLE &&
           !KERNEL_INT(idle, task_struct, pid) &&
           KERNEL_INT(idle, thread_info, cpu) == KERNEL_INT(queue, rq, cpu);
}

/* The guard of a probe for one enum contention_kind. It leaves the arguments from arg1 on. */
ROUTINE contention_ended(struct workspace *space, __u64 lock, __u64 kind)
{
    struct wait *wait = find_wait(lock);

    if (!space || !wait)
        return false;

    bool is_shared = wait->flags & (CONTENTION_READ | CONTENTION_WRITE);
    bool is_spinlock = (wait->flags & (CONTENTION_SPIN | CONTENTION_MUTEX)) == CONTENTION_SPIN;
    bool is_of_spins = kind != CONTENTION_MUTEX_BLOCK && kind != CONTENTION_SEMAPHORE;

    space->arguments[1] = is_of_spins ? wait->spun_ns : wait->blocked_ns;
    space->arguments[2] = (wait->flags & CONTENTION_READ) != 0;
    space->arguments[3] = wait->holders & SEMAPHORE_HAS_WRITER;
    space->arguments[4] = wait->holders >> SEMAPHORE_READER_SHIFT;
    if (!space->arguments[1] ||
        is_spinlock != (kind == CONTENTION_SPINLOCK || kind == CONTENTION_RUN_QUEUE))
        return false;
    if (!is_spinlock)
        return is_shared == (kind == CONTENTION_SEMAPHORE);
    if (is_run_queue(lock) != (kind == CONTENTION_RUN_QUEUE))
        return false;
    if (contention_is_within_firing(space))
        return count_drop(space, DROP_FIRING);
    return true;
}
