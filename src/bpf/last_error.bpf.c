/* errno for probes other than a system call's return: how each thread's last call ended. */
#include "bpf/routine.h"

enum {
    LARGEST_ERRNO = 4095,
};

/* Only threads that have had an error are in it. */
DEFINE_MAP(last_errors, BPF_MAP_TYPE_LRU_HASH, sizeof(__u64), sizeof(__u64), 1 << 14);

ROUTINE last_error_note(struct workspace *space, __u64 result)
{
    __u64 thread = bpf_get_current_pid_tgid();
    __u64 number = 0 - result <= LARGEST_ERRNO ? 0 - result : 0;
    __u64 *known = bpf_map_lookup_elem(&last_errors, &thread);

    if (known)
        *known = number;
    else if (number && bpf_map_update_elem(&last_errors, &thread, &number, BPF_ANY) != 0 && space)
        count_drop(space, DROP_DYNAMIC_VARIABLE);
    return 0;
}

ROUTINE last_error(struct workspace *space)
{
    __u64 thread = bpf_get_current_pid_tgid();
    __u64 *known = bpf_map_lookup_elem(&last_errors, &thread);

    (void)space;
    return known ? *known : 0;
}
