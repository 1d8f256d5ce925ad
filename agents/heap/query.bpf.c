/* Answers the heap agent (query.h). */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "abi/arch/frames.h"
#include "abi/heap/query.h"

char query_license[] SEC("license") = "GPL"; /* the kernel asks this of programs that read memory */

/* libbpf finds the members of these in the running kernel. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct upid {
    int nr;
};
struct pid {
    unsigned int level;
    struct upid numbers[];
};
struct seccomp {
    int mode;
};
struct task_struct {
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct seccomp seccomp;
};
#pragma clang attribute pop

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __type(key, __u32);
    __uint(value_size, sizeof(struct heap_answers));
    __uint(max_entries, 1);
} heap_answers SEC(".maps");

static __always_inline __u32 own_pid(struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    struct upid *innermost =
        (void *)pid->numbers + (__u64)BPF_CORE_READ(pid, level) * bpf_core_type_size(struct upid);

    return BPF_CORE_READ(innermost, nr);
}

/* It can sleep, so a page that only has to be fetched counts as readable. */
SEC("uprobe.s")
int heap_answer(const __u64 *registers)
{
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();
    struct heap_answers *answers = bpf_map_lookup_elem(&heap_answers, &(__u32){0});
    struct heap_query query;
    char byte;

    if (!answers ||
        bpf_copy_from_user(&query, sizeof(query), (void *)registers[ARCH_FIRST_ARGUMENT_WORD]) ||
        query.key != answers->key)
        return 0;

    union heap_answer answer = {
        .ticket = query.ticket,
        .pid = own_pid(task),
        .is_readable = query.address && !bpf_copy_from_user(&byte, 1, (void *)query.address),
        .has_seccomp =
            bpf_core_field_exists(task->seccomp.mode) && BPF_CORE_READ(task, seccomp.mode),
        .is_given = 1,
    };
    __u64 slot = query.ticket % HEAP_ANSWER_SLOTS;

    barrier_var(slot); /* the verifier can't bound a remainder */
    if (slot < HEAP_ANSWER_SLOTS)
        *(volatile __u64 *)&answers->slots[slot].word = answer.word;
    return 0;
}
