/* walltimestamp and vtimestamp. */
#include "bpf/engine.h"

enum {
    TASK_DEAD = 0x80,
};

struct running_time {
    __u64 total_ns; /* up to the last switch */
    __u64 since_ns;
};

/* By task, for those that have read vtimestamp. The kernel's own count moves only at each tick. */
DEFINE_MAP(running_times, BPF_MAP_TYPE_HASH, sizeof(__u64), sizeof(struct running_time), 1 << 16,
           BPF_F_NO_PREALLOC);

ROUTINE time_wall(struct workspace *space)
{
    struct state *shared = array_at(&state, 0);

    return space && shared ? time_monotonic(space) + shared->wall_offset_ns : 0;
}

ROUTINE vtime_now(struct workspace *space)
{
    if (!space)
        return 0;

    __u64 task = bpf_get_current_task();
    __u64 now_ns = time_monotonic(space);
    struct running_time *known = bpf_map_lookup_elem(&running_times, &task);

    /* A switch may have come since the clause read the clock. */
    if (known)
        return known->total_ns +
               (known->since_ns && now_ns > known->since_ns ? now_ns - known->since_ns : 0);

    /* It starts above 0, since scripts take 0 for "not set". */
    struct running_time fresh = {1, now_ns};

    if (bpf_map_update_elem(&running_times, &task, &fresh, BPF_NOEXIST) != 0)
        count_drop(space, DROP_DYNAMIC_VARIABLE);
    return fresh.total_ns;
}

ROUTINE vtime_switch(struct workspace *space, __u64 previous, __u64 next, __u64 previous_state)
{
    struct running_time *leaving = bpf_map_lookup_elem(&running_times, &previous);
    struct running_time *arriving = bpf_map_lookup_elem(&running_times, &next);

    if (!space)
        return 0;
    if (arriving)
        arriving->since_ns = time_monotonic(space);
    if (leaving && previous_state & TASK_DEAD) {
        bpf_map_delete_elem(&running_times, &previous);
    } else if (leaving && leaving->since_ns) {
        leaving->total_ns += time_monotonic(space) - leaving->since_ns;
        leaving->since_ns = 0;
    }
    return 0;
}
