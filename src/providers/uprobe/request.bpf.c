/*
 * Holds a thread until sonde has answered. It spins, because BPF can't sleep on anything that
 * sonde's death would end, and a stop by signal would outlast sonde. As it spins it looks at
 * sonde's task, and goes on at once if that has stopped or ended.
 */
#include "providers/uprobe/request.h"

#include "abi/arch/frames.h"

#define PATIENCE_NS 2000000000ULL

enum {
    LONGEST_LOOP = 1 << 23, /* the kernel's limit */
    LOOKS_A_TURN = 16,
    TASK_IS_STOPPED = 4, /* __TASK_STOPPED */
    TASK_IS_EXITING = 4, /* PF_EXITING */
};

DEFINE_MAP(uprobe_requests, BPF_MAP_TYPE_HASH, sizeof(__u32), sizeof(struct request), 256);
DEFINE_MAP(uprobe_doorbell, BPF_MAP_TYPE_RINGBUF, 0, 0, 4096);
DEFINE_MAP(uprobe_listener, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct request_listener), 1);

struct wait {
    __u64 deadline_ns;
    __u64 mapped_address;
    __u32 thread;
};

static __always_inline __u64 current_pc(void)
{
    return kernel_word(uprobe_registers_address() + arch_saved_register_offset(ARCH_DWARF_PC));
}

/* The memory of a task that has ended may be another's by now. */
static __always_inline bool may_be_answered(void)
{
    __u32 only = 0;
    const struct request_listener *listener = bpf_map_lookup_elem(&uprobe_listener, &only);

    if (!listener || listener->has_left)
        return false;
    return listener->tid == 0 || ((__u32)kernel_word(listener->tid_address) == listener->tid &&
                                  !(kernel_word(listener->flags_address) & TASK_IS_EXITING) &&
                                  !(kernel_word(listener->state_address) & TASK_IS_STOPPED));
}

static long is_over(__u64 turn, struct wait *wait)
{
    __u64 now = 0;
    char byte;

    (void)turn;
    for (int i = 0; i < LOOKS_A_TURN; i++)
        now = bpf_ktime_get_ns();
    /* Reading in this way offers the CPU to others, such as sonde, on any kind of kernel. */
    if (CONSTANT(MAY_SLEEP))
        bpf_copy_from_user_task(&byte, sizeof(byte), (const void *)wait->mapped_address,
                                bpf_get_current_task_btf(), 0);
    return now > wait->deadline_ns || !may_be_answered() ||
           !bpf_map_lookup_elem(&uprobe_requests, &wait->thread);
}

/* A thread whose last request went unanswered does not wait again. */
ROUTINE uprobe_ask(struct workspace *space, __u64 kind, __u64 address, __u64 detail, __u64 count)
{
    struct wait wait = {bpf_ktime_get_ns() + PATIENCE_NS, current_pc(), bpf_get_current_pid_tgid()};
    struct request request = {kind, task_current_pid(space), address, detail, count};
    struct request *unanswered;

    if (bpf_map_update_elem(&uprobe_requests, &wait.thread, &request, BPF_NOEXIST) != 0)
        return 0;
    bpf_ringbuf_output(&uprobe_doorbell, &wait.thread, sizeof(wait.thread), BPF_RB_FORCE_WAKEUP);
    bpf_loop(LONGEST_LOOP, is_over, &wait, 0);
    unanswered = bpf_map_lookup_elem(&uprobe_requests, &wait.thread);
    if (unanswered)
        unanswered->has_given_up = 1;
    return 0;
}

/* The guard of a hold point. */
ROUTINE uprobe_hold(struct workspace *space, __u64 kind, __u64 pc)
{
    __s32 distance;
    __u32 word = 0;

    if (!space)
        return 0;
    distance = (__s32)space->site_data >> 1;
    if (distance != 0)
        user_read(&word, sizeof(word), pc + distance);
    if ((word != 0) == (space->site_data & 1))
        uprobe_ask(space, kind, 0, 0, 0);
    return 0;
}
