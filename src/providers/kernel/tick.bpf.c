/* Picks out the interrupts of a faster clock at which a tick probe fires (profile.c). */
#include "bpf/routine.h"

/* From a probe's id to when it is next due. Only one CPU touches each entry. */
DEFINE_MAP(tick_due, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(__u32),
           .value_size = sizeof(__u64), .max_entries = 1024);

ROUTINE tick_is_due(struct workspace *space, __u64 period_ns, __u64 step_ns)
{
    if (!space)
        return 0;

    __u32 probe = space->probe_id;
    __u64 now = bpf_ktime_get_ns();
    __u64 *due = bpf_map_lookup_elem(&tick_due, &probe);

    if (!due) {
        /* Half a step early, so that jitter does not decide which interrupt it is. */
        __u64 first = now - step_ns + period_ns - step_ns / 2;

        if (bpf_map_update_elem(&tick_due, &probe, &first, BPF_NOEXIST) != 0)
            count_drop(space, DROP_FIRING);
        return 0;
    }
    if (now < *due)
        return 0;
    *due += period_ns;
    return 1;
}
