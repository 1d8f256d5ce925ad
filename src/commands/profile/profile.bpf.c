/*
 * The subroutines of profile's script. A wait is timed from sched_switch alone, which every kernel
 * has, and which runs in the thread that leaves: so the stacks are taken then, and kept here.
 */
#include "abi/stacks.h"
#include "bpf/routine.h"
#include "commands/profile/sample.h"

enum {
    PF_EXITING = 4,
};

DEFINE_MAP(profile_waits, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(__u32),
           .value_size = sizeof(struct wait), .max_entries = MOST_WAITS,
           .flags = BPF_F_NO_PREALLOC);

/* The processes that the follower knows of. progenyof() loses one whose parent has exited. */
DEFINE_MAP(profile_followed, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(__u32),
           .value_size = sizeof(__u8), .max_entries = 1 << 15, .flags = BPF_F_NO_PREALLOC);

ROUTINE profile_is_followed(struct workspace *space, __u64 pid)
{
    __u32 key = pid;

    (void)space;
    return bpf_map_lookup_elem(&profile_followed, &key) != NULL;
}

/* The words of the key from KEY_NAME on. */
ROUTINE profile_name_word(struct workspace *space, __u64 index)
{
    __u64 task = bpf_get_current_task();

    if (index == KEY_IDS - KEY_NAME)
        return (CONSTANT(PROFILE_PID) ? task_current_pid(space) : 0) |
               (CONSTANT(PROFILE_TID) ? task_current_tid(space) << 32 : 0);
    if (CONSTANT(PROFILE_NAME) == NAME_NONE)
        return 0;
    if (CONSTANT(PROFILE_NAME) == NAME_PROCESS)
        task = kernel_word(task + KERNEL_OFFSET(task_struct, group_leader));
    return kernel_word(task + KERNEL_OFFSET(task_struct, comm) + index * sizeof(__u64));
}

ROUTINE profile_wait_begin(struct workspace *space, __u64 user_stack, __u64 kernel_stack, __u64 uri)
{
    __u32 tid = task_current_tid(space);
    struct wait wait = {
        bpf_ktime_get_ns(),
        {user_stack, kernel_stack, uri, profile_name_word(space, 0), profile_name_word(space, 1),
         profile_name_word(space, 2)},
    };

    if (CONSTANT(PROFILE_LOCKS) && !user_stack)
        return 0;

    /* A thread that is exiting may never come back. */
    if (kernel_word(bpf_get_current_task() + KERNEL_OFFSET(task_struct, flags)) & PF_EXITING)
        return 0;
    if (bpf_map_update_elem(&profile_waits, &tid, &wait, BPF_ANY) != 0)
        count_drop(space, DROP_DYNAMIC_VARIABLE);
    return 0;
}

/* The id of the task if it is waiting, or 0. */
ROUTINE profile_waiter(struct workspace *space, __u64 task)
{
    __u32 tid = task_tid(space, task);

    return bpf_map_lookup_elem(&profile_waits, &tid) ? tid : 0;
}

ROUTINE profile_wait_key(struct workspace *space, __u64 waiter, __u64 index)
{
    __u32 tid = waiter;
    const struct wait *wait = bpf_map_lookup_elem(&profile_waits, &tid);

    (void)space;
    return wait ? wait->key[at_most(index, KEY_WORDS - 1)] : 0;
}

ROUTINE profile_wait_length(struct workspace *space, __u64 waiter)
{
    __u32 tid = waiter;
    const struct wait *wait = bpf_map_lookup_elem(&profile_waits, &tid);

    (void)space;
    return wait ? bpf_ktime_get_ns() - wait->since_ns : 0;
}

ROUTINE profile_wait_end(struct workspace *space, __u64 waiter)
{
    __u32 tid = waiter;

    (void)space;
    bpf_map_delete_elem(&profile_waits, &tid);
    return 0;
}
