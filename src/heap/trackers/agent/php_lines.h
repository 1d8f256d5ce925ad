/*
 * PHP's allocator calls no malloc, and grows only by mapping 2 MiB chunks and huge blocks. The line
 * that is running at each is a fair sample of what makes the heap grow. The agent can't read PHP's
 * frames, so for those few calls a uprobe on a site in it has the BPF walker take the stack.
 */
#pragma once

#include "heap/trackers/ebpf/bpf_stacks.h"
#include "inject/agent.h"

/* A zeroed one has met no PHP. */
struct php_lines {
    struct bpf_stacks stacks;
    int program_fd;
    int map_fd;
    bool has_failed;
    struct table probed_agents; /* by inode */
};

/* Whether the process is PHP, and its lines can be had. If they can't, a notice says why. */
bool php_lines_prepare(struct php_lines *lines, struct family *family, const struct agent *agent,
                       struct process *process);
void php_lines_follow(struct php_lines *lines, pid_t pid);

/* With the lock: the number of the stack that last mapped the address, or else `agents_own`. */
uint32_t php_lines_stack(struct php_lines *lines, pid_t pid, uint64_t address, uint32_t agents_own);

void php_lines_close(struct php_lines *lines);
