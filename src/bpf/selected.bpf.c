/* $target as a number, where targets come and go (engine/selected.h). */
#include "bpf/routine.h"

enum {
    PF_FORKNOEXEC = 0x40,
};

DEFINE_MAP(selected_processes, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(__u32),
           .value_size = sizeof(__u8), .max_entries = 1 << 15, .flags = BPF_F_NO_PREALLOC);

/* The current process if it is selected, else -1. A fork is, before sonde has heard of it. */
ROUTINE selected_current(struct workspace *space)
{
    __u32 pid = task_current_pid(space);
    __u64 leader = kernel_word(bpf_get_current_task() + KERNEL_OFFSET(task_struct, group_leader));

    if (bpf_map_lookup_elem(&selected_processes, &pid))
        return pid;
    if (!(kernel_word(leader + KERNEL_OFFSET(task_struct, flags)) & PF_FORKNOEXEC))
        return -1;

    __u32 parent = task_pid(space, kernel_word(leader + KERNEL_OFFSET(task_struct, real_parent)));

    return bpf_map_lookup_elem(&selected_processes, &parent) ? pid : (__u64)-1;
}
