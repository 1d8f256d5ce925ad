/*
 * Notes each descriptor that a system call has just given to a process. A routine that takes a
 * stack returns how many it found, and with ONLY_ASKING notes none, so that no stack is walked in
 * vain.
 */
#include "heap/trackers/descriptors/abi.h"
#include "providers/kernel/reading.h"

#define ONLY_ASKING (~0ULL)

enum {
    SOL_SOCKET = 1,
    SCM_RIGHTS = 1,
    SCM_PIDFD = 4,
    MOST_CONTROLS = 8, /* in a message */
};

/* struct mmsghdr and struct cmsghdr */
struct message {
    __u64 before[4];
    __u64 control;
    __u64 control_bytes;
    __u64 after[2];
};

struct control {
    __u64 bytes;
    __u32 level;
    __u32 type;
};

struct list {
    struct workspace *space;
    __u64 address;
    __u64 stack;
};

/* sonde keeps those that it has seen, so the oldest may go. So do those of dead processes. */
DEFINE_MAP(descriptor_openings, BPF_MAP_TYPE_LRU_HASH, sizeof(struct opening_key),
           sizeof(struct opening), MOST_OPENINGS);
DEFINE_MAP(descriptor_strays, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(__u64), 1, BPF_F_MMAPABLE);

ROUTINE file_of_descriptor(struct workspace *space, __u64 descriptor);

/* After unshare(CLONE_FILES) a thread's numbers are not those of its process. */
static __always_inline bool has_own_table(void)
{
    __u64 task = bpf_get_current_task();
    __u64 shared = KERNEL_WORD(KERNEL_WORD(task, task_struct, group_leader), task_struct, files);

    return shared && shared != KERNEL_WORD(task, task_struct, files);
}

ROUTINE descriptor_opened(struct workspace *space, __u64 descriptor, __u64 is_doubtful, __u64 stack)
{
    __u64 file = space && (__s32)descriptor > 2 ? file_of_descriptor(space, descriptor) : 0;

    if (!space || !file)
        return 0;
    if (has_own_table()) {
        __u64 *strays = bpf_map_lookup_elem(&descriptor_strays, &(__u32){0});

        if (strays && !is_doubtful)
            __sync_fetch_and_add(strays, 1);
        return 0;
    }

    struct opening_key key = {task_current_pid(space), descriptor};
    struct opening opening = {bpf_ktime_get_ns(), stack,
                              KERNEL_WORD(KERNEL_WORD(file, file, f_inode), inode, i_ino),
                              is_doubtful};
    const struct opening *last = is_doubtful ? bpf_map_lookup_elem(&descriptor_openings, &key) : 0;

    if (last && last->time_ns && last->inode == opening.inode)
        return 0;
    if (stack != ONLY_ASKING)
        bpf_map_update_elem(&descriptor_openings, &key, &opening, BPF_ANY);
    return 1;
}

/* Another thread may have opened the number again since, or do so at any point here. */
ROUTINE descriptor_closed(struct workspace *space, __u64 descriptor, __u64 stack)
{
    (void)stack;

    struct opening_key key = {space ? task_current_pid(space) : 0, descriptor};
    struct opening *last = bpf_map_lookup_elem(&descriptor_openings, &key);
    __u64 time_ns = last ? *(volatile __u64 *)&last->time_ns : 0;

    if (space && last && !file_of_descriptor(space, descriptor) && !has_own_table())
        __sync_val_compare_and_swap(&last->time_ns, time_ns, 0);
    return 0;
}

static long take_number(__u32 index, const struct list *list)
{
    __s32 descriptor;

    if (user_read(&descriptor, sizeof(descriptor), list->address + index * sizeof(descriptor)) != 0)
        return 1;
    descriptor_opened(list->space, descriptor, false, list->stack);
    return 0;
}

ROUTINE descriptors_in_array(struct workspace *space, __u64 address, __u64 count, __u64 stack)
{
    struct list list = {space, address, stack};

    if (stack != ONLY_ASKING)
        bpf_loop(count, take_number, &list, 0);
    return count;
}

/* When only asking, it stops at the first that it finds. */
static long take_message(__u32 index, const struct list *list)
{
    struct message message;
    struct control control;

    if (user_read(&message, offsetof(struct message, after),
                  list->address + index * sizeof(message)) != 0)
        return 0;
    for (__u64 i = 0, at = 0; i < MOST_CONTROLS && at + sizeof(control) <= message.control_bytes;
         i++, at += (control.bytes + 7) & ~7ULL) {
        if (user_read(&control, sizeof(control), message.control + at) != 0 ||
            control.bytes < sizeof(control) || control.bytes > message.control_bytes - at)
            return 0;
        if (control.level != SOL_SOCKET ||
            (control.type != SCM_RIGHTS && control.type != SCM_PIDFD))
            continue;
        if (list->stack == ONLY_ASKING) {
            list->space->fault_value = 1;
            return 1;
        }
        descriptors_in_array(list->space, message.control + at + sizeof(control),
                             (__u8)((control.bytes - sizeof(control)) / sizeof(__s32)),
                             list->stack);
    }
    return 0;
}

ROUTINE descriptors_in_messages(struct workspace *space, __u64 address, __u64 count, __u64 stack)
{
    struct list list = {space, address, stack};

    if (!space)
        return 0;
    space->fault_value = 0;
    bpf_loop(count, take_message, &list, 0);
    return space->fault_value;
}
