/* What the proc and sched providers and the D library can't say in locations or in D. */
#include "providers/kernel/cpu_information.h"
#include "providers/kernel/reading.h"

enum {
    TEXT_BYTES = 1024,
};

struct text_buffer {
    char bytes[TEXT_BYTES];
};

struct exit_key {
    __u64 signal;
    __u64 start_time;
    __u64 probe_id;
};

DEFINE_MAP(cpus, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct cpu_information), .max_entries = CPU_LIMIT);
DEFINE_MAP(exec_paths, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct text_buffer), .max_entries = ONE_FOR_EACH_WORKSPACE);
DEFINE_MAP(command_lines, .type = BPF_MAP_TYPE_ARRAY, .key_size = sizeof(__u32),
           .value_size = sizeof(struct text_buffer), .max_entries = ONE_FOR_EACH_WORKSPACE);
DEFINE_MAP(recent_exits, .type = BPF_MAP_TYPE_LRU_HASH, .key_size = sizeof(struct exit_key),
           .value_size = sizeof(__u32), .max_entries = 4096);

/* The cpuinfo_t of the CPU that the task runs on or waits for. */
ROUTINE cpu_information(struct workspace *space, __u64 task)
{
    __u32 cpu = KERNEL_INT(task + KERNEL_OFFSET(task_struct, thread_info), thread_info, cpu);

    if (!space)
        return 0;

    struct cpu_information *information = bpf_map_lookup_elem(&cpus, &cpu);

    return information ? as_number(space, information) : 0;
}

/* True for one exiting thread of a process that has none left. Several may see that at once. */
ROUTINE process_claim_exit(struct workspace *space, __u64 task)
{
    __u64 signal = KERNEL_WORD(task, task_struct, signal);
    __u32 nothing = 0;

    if (!space || KERNEL_INT(signal, signal_struct, live) != 0)
        return 0;

    struct exit_key key = {
        .signal = signal,
        .start_time =
            KERNEL_WORD(KERNEL_WORD(task, task_struct, group_leader), task_struct, start_time),
        .probe_id = space->probe_id,
    };

    return bpf_map_update_elem(&recent_exits, &key, &nothing, BPF_NOEXIST) == 0;
}

/* As elsewhere, proc:::exec's argument is a string in the kernel. */
ROUTINE process_copy_exec_path(struct workspace *space, __u64 address)
{
    struct text_buffer *path = workspace_scratch(space, &exec_paths);
    char first;

    if (!path)
        return 0;
    user_read(&first, sizeof(first), address); /* brings in its page, where that is allowed */
    if (bpf_probe_read_user_str(path->bytes, TEXT_BYTES, (const void *)address) < 0)
        path->bytes[0] = 0;
    return as_number(space, path->bytes);
}

/* Only the current process's memory can be read. A child that it forked has the same arguments. */
static __always_inline bool has_current_arguments(__u64 memory)
{
    __u64 own = KERNEL_WORD(bpf_get_current_task(), task_struct, mm);

    return memory && own &&
           KERNEL_WORD(memory, mm_struct, arg_start) == KERNEL_WORD(own, mm_struct, arg_start) &&
           KERNEL_WORD(memory, mm_struct, arg_end) == KERNEL_WORD(own, mm_struct, arg_end) &&
           KERNEL_WORD(memory, mm_struct, exe_file) == KERNEL_WORD(own, mm_struct, exe_file);
}

static long join_arguments(__u32 index, struct text_buffer **line)
{
    char *byte = &(*line)->bytes[at_most(index, TEXT_BYTES - 1)];

    if (!*byte)
        *byte = ' ';
    return 0;
}

/* The task's command line, or its name if that can't be read. Valid until the next call. */
ROUTINE process_arguments(struct workspace *space, __u64 task)
{
    struct text_buffer *line = workspace_scratch(space, &command_lines);
    __u64 memory = KERNEL_WORD(task, task_struct, mm);
    __u64 start = KERNEL_WORD(memory, mm_struct, arg_start);
    __u64 end = KERNEL_WORD(memory, mm_struct, arg_end);

    if (!line)
        return 0;
    if (end > start && has_current_arguments(memory)) {
        __u64 length = at_most(end - start - 1, TEXT_BYTES - 1);

        if (user_read(line->bytes, length, start) == 0) {
            line->bytes[length] = 0;
            bpf_loop(length, join_arguments, &line, 0);
            return as_number(space, line->bytes);
        }
    }
    return task + KERNEL_OFFSET(task_struct, comm);
}

/* 0 if it can't be read. */
ROUTINE process_argument_count(struct workspace *space, __u64 task)
{
    __u64 memory = KERNEL_WORD(task, task_struct, mm);
    __u32 count = 0;

    (void)space;
    if (has_current_arguments(memory))
        user_read(&count, sizeof(count), KERNEL_WORD(memory, mm_struct, start_stack));
    return count;
}

/* The task's user registers, which are at the same place in every kernel stack. */
ROUTINE process_registers(struct workspace *space, __u64 task)
{
    if (!space)
        return 0;

    __u64 own = as_number(space, (void *)bpf_task_pt_regs(bpf_get_current_task_btf()));

    return own - KERNEL_WORD(bpf_get_current_task(), task_struct, stack) +
           KERNEL_WORD(task, task_struct, stack);
}
