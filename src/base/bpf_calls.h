/* The bpf() calls that several modules make. Those that give a descriptor fail with errno set. */
#pragma once

#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A program that does nothing, to learn whether the kernel takes one of its kind. */
struct trial_program {
    enum bpf_prog_type type;
    unsigned attach_type;
    bool sleeps;
    uint32_t btf_id;
    int btf_fd;
    uint16_t context_words; /* a bit for each that it reads */
};

int load_trial_program(struct trial_program trial);

/* The part of union bpf_attr that headers before Linux 6.6 lack. */
struct uprobe_multi_link {
    uint32_t program_fd, target_fd, attach_type, flags;
    uint64_t path, offsets, semaphore_offsets, cookies;
    uint32_t count, multi_flags, pid, padding;
};

/* Opens the event and puts the program on it. The link keeps the event open. */
int link_perf_event(struct perf_event_attr event, pid_t pid, int cpu, int program_fd,
                    uint64_t cookie);

struct bpf_prog_info program_statistics(int program_fd); /* zeroed on failure */
