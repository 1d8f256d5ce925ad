/* Who is running: ids as sonde's pid namespace sees them, names, ancestry, and self->'s key. */
#include "bpf/routine.h"

enum {
    TASK_NAME_BYTES = 16,
    DEEPEST_NAMESPACE = 32,
    LONGEST_ANCESTRY = 1024,
    LARGEST_SIGNAL = 64,
};

/* From a thread's own key to the user address of the word that names its logical thread. */
DEFINE_MAP(logical_threads, BPF_MAP_TYPE_LRU_HASH, sizeof(__u64), sizeof(__u64), 1 << 14);

static __always_inline __u64 leader_of(__u64 task)
{
    return kernel_word(task + KERNEL_OFFSET(task_struct, group_leader));
}

ROUTINE task_pid_number(struct workspace *space, __u64 pid)
{
    (void)space;
    if (!CONSTANT(PID_NAMESPACE))
        return (__u32)kernel_word(pid + KERNEL_OFFSET(pid, numbers) + KERNEL_OFFSET(upid, nr));

    /* A task has a number in its own namespace and in each one around that. */
    __u32 innermost = kernel_word(pid + KERNEL_OFFSET(pid, level));

    for (__u32 level = 1; level <= DEEPEST_NAMESPACE && level <= innermost; level++) {
        __u64 number = pid + KERNEL_OFFSET(pid, numbers) + level * KERNEL_SIZE(upid);
        __u64 namespace = kernel_word(number + KERNEL_OFFSET(upid, ns));
        __u32 inode = kernel_word(namespace + KERNEL_OFFSET(pid_namespace, ns) +
                                  KERNEL_OFFSET(ns_common, inum));

        if (inode == CONSTANT(PID_NAMESPACE))
            return (__u32)kernel_word(number + KERNEL_OFFSET(upid, nr));
    }
    return 0;
}

ROUTINE task_tid(struct workspace *space, __u64 task)
{
    if (!CONSTANT(PID_NAMESPACE))
        return (__u32)kernel_word(task + KERNEL_OFFSET(task_struct, pid));
    return space
               ? task_pid_number(space, kernel_word(task + KERNEL_OFFSET(task_struct, thread_pid)))
               : 0;
}

ROUTINE task_pid(struct workspace *space, __u64 task)
{
    return space ? task_tid(space, leader_of(task)) : 0;
}

static __always_inline __u64 running_tid(struct workspace *space)
{
    if (!CONSTANT(PID_NAMESPACE))
        return (__u32)bpf_get_current_pid_tgid();
    return space ? task_tid(space, bpf_get_current_task()) : 0;
}

static __always_inline __u64 running_pid(struct workspace *space)
{
    if (!CONSTANT(PID_NAMESPACE))
        return bpf_get_current_pid_tgid() >> 32;
    return space ? task_pid(space, bpf_get_current_task()) : 0;
}

ROUTINE task_running_tid(struct workspace *space)
{
    return running_tid(space);
}

ROUTINE task_running_pid(struct workspace *space)
{
    return running_pid(space);
}

ROUTINE task_current_tid(struct workspace *space)
{
    if (!CONSTANT(REPLAYS))
        return running_tid(space);
    return space ? space->replayed_tid : 0;
}

ROUTINE task_current_pid(struct workspace *space)
{
    if (!CONSTANT(REPLAYS))
        return running_pid(space);
    return space ? space->replayed_pid : 0;
}

static __always_inline __u64 parent_of(__u64 task)
{
    return kernel_word(task + KERNEL_OFFSET(task_struct, real_parent));
}

ROUTINE task_parent_pid(struct workspace *space)
{
    return space ? task_pid(space, parent_of(bpf_get_current_task())) : 0;
}

struct ancestry {
    struct workspace *space; /* whose fault_value holds the task in hand, or 0 at the end */
    __u64 wanted;
};

static long ancestor_step(__u64 index, struct ancestry *search)
{
    __u64 task = search->space->fault_value;
    __u64 parent = parent_of(task);

    (void)index;
    if (task_pid(search->space, task) == search->wanted)
        return 1;
    search->space->fault_value = parent == task ? 0 : parent;
    return parent == task || parent == 0;
}

ROUTINE task_is_progeny(struct workspace *space, __u64 pid)
{
    struct ancestry search = {space, pid};

    if (!space)
        return 0;
    space->fault_value = bpf_get_current_task();
    return bpf_loop(LONGEST_ANCESTRY, ancestor_step, &search, 0) < LONGEST_ANCESTRY &&
           space->fault_value != 0;
}

/* The process's name: threads may have their own, as a JVM's do. */
ROUTINE task_process_name(struct workspace *space, __u64 result)
{
    if (!space)
        return 0;

    __u64 size = at_most(TASK_NAME_BYTES, CONSTANT(STRING_BYTES));
    __u64 name = leader_of(bpf_get_current_task()) + KERNEL_OFFSET(task_struct, comm);

    bpf_probe_read_kernel_str(workspace_bytes(space, result, size), size, (void *)name);
    return space->address + result;
}

ROUTINE task_user_register(struct workspace *space, __u64 index)
{
    if (!space)
        return 0;
    /* Only by way of memory does a pointer become a number. */
    *(volatile __u64 *)&space->fault_value = bpf_task_pt_regs(bpf_get_current_task_btf());
    return kernel_word(*(volatile __u64 *)&space->fault_value + 8 * index);
}

ROUTINE task_signal(struct workspace *space, __u64 signal)
{
    if (!space)
        return 0;
    if (signal > LARGEST_SIGNAL)
        return raise_fault(space, FAULT_ILLEGAL_OPERATION, signal);
    if (bpf_send_signal(signal) != 0)
        count_drop(space, DROP_SIGNAL);
    return 0;
}

ROUTINE thread_follow_logical(struct workspace *space, __u64 word_address)
{
    __u64 key = thread_own_key();
    __u64 *known = bpf_map_lookup_elem(&logical_threads, &key);

    if ((!known || *known != word_address) &&
        bpf_map_update_elem(&logical_threads, &key, &word_address, BPF_ANY) != 0 && space)
        count_drop(space, DROP_DYNAMIC_VARIABLE);
    return 1;
}

#define ASK_LANGUAGE(name, NAME)                      \
    if (OPTIONAL_CONSTANT(NAME##_THREADS) && !answer) \
        answer = name##_logical_thread(space, stack_pointer);

static __always_inline __u64 ask_languages(struct workspace *space, __u64 stack_pointer)
{
    __u64 answer = 0;

    FOR_EACH_LANGUAGE_WITH_THREADS(ASK_LANGUAGE)
    return answer;
}

ROUTINE thread_stack_position(struct workspace *space, __u64 stack_pointer)
{
    __u64 position = space && stack_pointer ? ask_languages(space, stack_pointer) : 0;

    return position ? position : stack_pointer;
}

ROUTINE thread_key(struct workspace *space)
{
    if (!space)
        return 0;

    __u64 key = thread_own_key();

    if (OPTIONAL_CONSTANT(LOGICAL_THREADS)) {
        __u64 *address = bpf_map_lookup_elem(&logical_threads, &key);
        __u64 logical = 0;

        if (!address || user_read(&logical, sizeof(logical), *address) != 0)
            logical = ask_languages(space, 0);
        if (logical)
            key = thread_logical_key(logical, bpf_get_current_pid_tgid() >> 32);
    }
    space->thread_key = key;
    return key;
}
