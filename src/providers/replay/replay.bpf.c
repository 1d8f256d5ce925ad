/*
 * Feeds recorded hits to clauses. A run begins with one of three guards, which locks a ring:
 *
 *     replay_flush     before a plain probe, so that a thread's firings keep their order
 *     replay_deliver   at the agent's site, with a hit that is not in a ring
 *     replay_catch_up  in sonde, for threads that have not come by
 *
 * replay_next then steps through the ring and the delivered hit, and unlocks. A lock is never held
 * outside a program, so a sonde that is stopped or killed holds up nobody.
 */
#include "providers/replay/tables.h"

#include "bpf/engine.h"

enum {
    NO_RING = RECORDER_RINGS,
    MOST_LOCK_TRIES = 1 << 23,
    CLONE_SHARES_MEMORY = 0x100,
    CLONE_SUSPENDS_PARENT = 0x4000,
    CLONE_SETS_THREAD_POINTER = 0x80000,
};

/* What is known of a ring for sure, since the process can't write here. */
struct holder {
    __u64 is_locked;
    __u64 thread_pointer; /* or another owner (struct recorder_ring); 0 if the ring is free */
    struct thread_identity thread;
    __u64 tail;
    __u64 latest_ns; /* no later hit may seem to be earlier */
    __u64 padding[1];
};

extern struct map_definition records;

DEFINE_MAP(replay_rings, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct recorder_rings), 1,
           BPF_F_MMAPABLE);
DEFINE_MAP(replay_plan, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct replay_plan), 1,
           BPF_F_MMAPABLE);
DEFINE_MAP(replay_holders, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct holder),
           RECORDER_RINGS);
/* From a thread's key to its ring. */
DEFINE_MAP(replay_threads, BPF_MAP_TYPE_HASH, sizeof(__u64), sizeof(__u32), 2 * RECORDER_RINGS);
DEFINE_MAP(replay_works, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct replay_work),
           ONE_FOR_EACH_WORKSPACE);

static __always_inline struct recorder_ring *ring_at(struct recorder_rings *rings, __u64 index)
{
    return &rings->rings[at_most(index, RECORDER_RINGS - 1)];
}

static __always_inline struct replay_step *step_at(struct replay_plan *plan, __u64 index)
{
    return &plan->steps[at_most(index, REPLAY_MAX_STEPS - 1)];
}

static long try_lock(__u64 attempt, const __u32 *ring)
{
    struct holder *holder = array_at(&replay_holders, *ring);

    (void)attempt;
    return holder && *(volatile __u64 *)&holder->is_locked == 0 &&
           __sync_val_compare_and_swap(&holder->is_locked, 0, 1) == 0;
}

/* A loop's last round tries nothing that is counted, so its count tells whether one succeeded. */
static long lock_step(__u64 attempt, const __u32 *ring)
{
    return attempt + 1 < MOST_LOCK_TRIES && try_lock(attempt, ring);
}

static __always_inline struct replay_work *begin(struct workspace *space)
{
    struct replay_work *work = space ? replay_work_of(space) : NULL;

    if (!work)
        return NULL;
    work->next_step = 0;
    work->ring = NO_RING;
    work->floor_ns = 0;
    work->thread_pointer = 0;
    work->delivered_address = 0;
    work->is_delivered = false;
    return work;
}

/* For a ring that has just been locked. Only a process that scribbles on it loses hits here. */
ROUTINE replay_take_ring(struct workspace *space, __u64 index)
{
    struct replay_work *work = space ? replay_work_of(space) : NULL;
    struct recorder_rings *rings = array_at(&replay_rings, 0);
    struct holder *holder = array_at(&replay_holders, index);

    if (!work || !rings || !holder)
        return 0;
    work->ring = index;
    work->end = *(volatile __u64 *)&ring_at(rings, index)->head;
    if (work->end - holder->tail > RECORDER_HITS_A_RING) {
        holder->tail = work->end;
        count_drop(space, DROP_FIRING);
    }
    work->next = holder->tail;
    work->ceiling_ns = bpf_ktime_get_ns();
    work->thread = holder->thread;
    return 1;
}

/* sonde holds a lock for one run, which nothing preempts. */
static __always_inline __u64 await_ring(struct workspace *space, __u32 index)
{
    if (bpf_loop(MOST_LOCK_TRIES, lock_step, &index, 0) < MOST_LOCK_TRIES)
        return replay_take_ring(space, index);
    return count_drop(space, DROP_FIRING);
}

static __always_inline __u32 own_ring(void)
{
    __u64 key = thread_own_key();
    __u32 *index = bpf_map_lookup_elem(&replay_threads, &key);

    return index ? *index : NO_RING;
}

ROUTINE replay_flush(struct workspace *space)
{
    struct recorder_rings *rings = array_at(&replay_rings, 0);
    __u32 index;

    if (!space || !rings || !begin(space) || (index = own_ring()) == NO_RING)
        return 0;

    volatile struct recorder_ring *ring = ring_at(rings, index);

    return ring->head != ring->tail && await_ring(space, index);
}

/* Whoever frees a ring has its lock a little longer, and may be preempted meanwhile. */
static __always_inline bool claim_if_free(volatile struct holder *holder, __u64 thread_pointer)
{
    return holder->thread_pointer == 0 && !holder->is_locked &&
           __sync_val_compare_and_swap(&holder->thread_pointer, 0, thread_pointer) == 0;
}

/* That of a dead thread with the same pointer, whose hits must come first, or else a free one. */
ROUTINE replay_find_ring(struct workspace *space, __u64 thread_pointer)
{
    for (__u32 i = 0; i < 2 * RECORDER_RINGS_TRIED; i++) {
        __u32 index = recorder_ring_index(thread_pointer, i % RECORDER_RINGS_TRIED);
        struct holder *holder = array_at(&replay_holders, index);

        if (!space || !holder)
            break;
        if (holder->thread_pointer == thread_pointer ||
            (i >= RECORDER_RINGS_TRIED && claim_if_free(holder, thread_pointer)))
            return index;
    }
    return NO_RING;
}

/* At a recorder_site (abi/recorder_writer.h). */
ROUTINE replay_deliver(struct workspace *space, __u64 tag, __u64 hit, __u64 thread_pointer,
                       __u64 logical_word)
{
    struct replay_plan *plan = array_at(&replay_plan, 0);
    struct replay_work *work = begin(space);

    if (!space || !plan || !work || tag != plan->tag)
        return 0;
    if (OPTIONAL_CONSTANT(LOGICAL_THREADS) && logical_word)
        thread_follow_logical(space, logical_word);

    __u32 index = own_ring();

    work->delivered_ns = bpf_ktime_get_ns();
    work->delivered_address = hit;
    work->thread_pointer = thread_pointer;
    work->running.key = thread_own_key();
    work->running.pid = task_running_pid(space);
    work->running.tid = task_running_tid(space);
    work->running.kernel_pid = bpf_get_current_pid_tgid() >> 32;
    work->cpu = space->cpu;
    /* Old kernels bring a child of vfork here too. */
    if (index == NO_RING && thread_pointer && !plan->has_shared_thread_pointer &&
        (!plan->pid || work->running.pid == plan->pid))
        index = replay_find_ring(space, thread_pointer);
    if (index != NO_RING)
        await_ring(space, index);
    return 1;
}

/*
 * A ring that is locked is being emptied already. A hit that is being written now is given at least
 * `now_ns`, which is fair, as its thread has not passed the probe.
 */
ROUTINE replay_catch_up(struct workspace *space, __u64 index, __u64 now_ns)
{
    struct replay_work *work = begin(space);
    __u32 ring = index;

    if (!space || !work || !try_lock(0, &ring))
        return 0;
    work->floor_ns = now_ns;
    return replay_take_ring(space, index);
}

/* The guard of the tracepoint task_newtask, which comes before the new task runs. */
ROUTINE replay_note_task(struct workspace *space, __u64 clone_flags)
{
    struct replay_plan *plan = array_at(&replay_plan, 0);
    struct recorder_rings *rings = array_at(&replay_rings, 0);

    if (!space || !plan || !rings || !(clone_flags & CLONE_SHARES_MEMORY) ||
        task_current_pid(space) != plan->pid)
        return 0;
    if (!(clone_flags & (CLONE_SUSPENDS_PARENT | CLONE_SETS_THREAD_POINTER)))
        plan->has_shared_thread_pointer = true;
    __sync_fetch_and_add(&rings->epoch, 1);
    return 0;
}

/*
 * The guard of a tracepoint at which a thread makes a task, or ends. Its hits stay for sonde, or
 * for the ring's next owner, to replay.
 */
ROUTINE replay_close_ring(struct workspace *space, __u64 is_exit)
{
    struct recorder_rings *rings = array_at(&replay_rings, 0);
    __u64 key = thread_own_key();
    __u32 index = own_ring();
    struct holder *holder = array_at(&replay_holders, index);

    if (!space || !rings || !holder)
        return 0;
    ring_at(rings, index)->owner = 0;
    if (!is_exit)
        return 0;
    ring_at(rings, index)->is_busy = false;
    bpf_map_delete_elem(&replay_threads, &key);
    *(volatile __u64 *)&holder->thread_pointer = 0;
    return 0;
}

/* Then threads go at the pace of plain probes, so that speed costs no drops. */
static __always_inline bool is_consumer_behind(const struct state *shared)
{
    return shared->aggregation_entries[shared->generation & 1] >
               CONSTANT(AGGREGATION_ENTRIES) / 4 ||
           bpf_ringbuf_query(&records, BPF_RB_AVAIL_DATA) > CONSTANT(RING_BYTES) / 2;
}

/* The key may be that of a later thread by now, which has another ring. */
static __always_inline void evict(struct holder *holder, __u32 index)
{
    __u64 key = holder->thread.key;
    __u32 *known = bpf_map_lookup_elem(&replay_threads, &key);

    if (known && *known == index)
        bpf_map_delete_elem(&replay_threads, &key);
    holder->thread.key = 0;
}

static __always_inline bool move_in(struct holder *holder, struct recorder_ring *ring,
                                    const struct replay_work *work)
{
    __u64 key = work->running.key;
    __u32 index = work->ring;

    evict(holder, index);
    if (bpf_map_update_elem(&replay_threads, &key, &index, BPF_ANY) != 0)
        return false;
    holder->thread = work->running;
    ring->is_busy = false;
    return true;
}

/* Gives the emptied ring to the running thread, unless that has changed its thread pointer. */
ROUTINE replay_open_ring(struct workspace *space)
{
    struct replay_work *work = space ? replay_work_of(space) : NULL;
    struct holder *holder = work ? array_at(&replay_holders, work->ring) : NULL;
    struct recorder_rings *rings = array_at(&replay_rings, 0);
    struct replay_plan *plan = array_at(&replay_plan, 0);
    struct state *shared = array_at(&state, 0);

    if (!work || !holder || !rings || !plan || !shared)
        return 0;

    struct recorder_ring *ring = ring_at(rings, work->ring);

    if (holder->thread_pointer != work->thread_pointer ||
        (own_ring() != work->ring && !move_in(holder, ring, work))) {
        ring->owner = 0;
        evict(holder, work->ring);
        holder->thread_pointer = 0;
        return 0;
    }
    ring->epoch = *(volatile __u64 *)&rings->epoch;
    ring->owner =
        plan->has_shared_thread_pointer || is_consumer_behind(shared) ? 0 : work->thread_pointer;
    return 0;
}

/* Puts the next hit in `work`. Only when a ring has no more does the process get its room back. */
static __always_inline bool take_hit(struct workspace *space, struct replay_work *work)
{
    struct recorder_rings *rings = array_at(&replay_rings, 0);
    struct holder *holder = array_at(&replay_holders, work->ring);

    if (rings && holder) {
        struct recorder_ring *ring = ring_at(rings, work->ring);

        if (work->next != work->end) {
            work->hit = ring->hits[work->next++ % RECORDER_HITS_A_RING];
            if (work->hit.time_ns > holder->latest_ns)
                holder->latest_ns = at_most(work->hit.time_ns, work->ceiling_ns);
            space->timestamp = holder->latest_ns;
            space->cpu = at_most(work->hit.cpu, CONSTANT(CPU_COUNT) - 1);
            return true;
        }
        if (work->delivered_address) {
            replay_open_ring(space);
            work->floor_ns = bpf_ktime_get_ns();
        }
        if (work->floor_ns > holder->latest_ns)
            holder->latest_ns = work->floor_ns;
        holder->tail = work->end;
        *(volatile __u64 *)&ring->tail = work->end;
        *(volatile __u64 *)&holder->is_locked = 0;
        work->ring = NO_RING;
    }

    __u64 address = work->delivered_address;

    work->delivered_address = 0;
    if (!address)
        return false;
    if (bpf_probe_read_user(&work->hit, sizeof(work->hit), (const void *)address) != 0)
        return count_drop(space, DROP_FIRING);
    work->is_delivered = true;
    space->timestamp = work->delivered_ns;
    work->thread = work->running;
    space->cpu = work->cpu;
    return true;
}

static __always_inline bool has_recorded_hit(const struct replay_work *work)
{
    return work->ring != NO_RING && work->next != work->end;
}

static __always_inline bool was_gate_open(const struct state *shared, __u64 time_ns)
{
    return shared->opened_ns && time_ns >= shared->opened_ns &&
           (!shared->closed_ns || time_ns < shared->closed_ns);
}

/* The feeder of struct firing. */
ROUTINE replay_next(struct workspace *space)
{
    struct replay_work *work = space ? replay_work_of(space) : NULL;
    struct replay_plan *plan = array_at(&replay_plan, 0);
    struct state *shared = array_at(&state, 0);
    struct replay_step *step;

    if (!work || !plan || !shared)
        return FEED_END;
    if (!work->next_step) {
        /* Its variables are put away before the ring's lock is, or the run ends. */
        if (space->thread_key && !has_recorded_hit(work)) {
            space->thread_key = 0;
            return FEED_NOTHING;
        }
        if (!take_hit(space, work))
            return FEED_END;
        step = step_at(plan, work->hit.spot & ~RECORDER_SPOT_JUMPS);
        work->pc = step->value;
        work->next_step = was_gate_open(shared, space->timestamp) ? step->next : 0;
        if (!work->next_step)
            return FEED_NOTHING;
        space->replayed_pid = work->thread.pid;
        space->replayed_tid = work->thread.tid;
        space->thread_key =
            OPTIONAL_CONSTANT(LOGICAL_THREADS) && work->hit.logical_thread
                ? thread_logical_key(work->hit.logical_thread, work->thread.kernel_pid)
                : work->thread.key;
        /* The time that the ring has taken is no part of a call that only begins now. */
        if (work->is_delivered && step_at(plan, work->next_step)->is_entry)
            space->timestamp = bpf_ktime_get_ns();
    }
    step = step_at(plan, work->next_step);
    work->next_step = step->next;
    space->probe_id = (__u32)step->value;
    space->site_data = step->value >> 32;
    space->fault = FAULT_NONE;
    space->fires_again = false;
    __builtin_memcpy(space->arguments, work->hit.arguments, sizeof(work->hit.arguments));
    space->arguments[RECORDER_STACK_ARGUMENT] = work->hit.stack;
    return step->part;
}
