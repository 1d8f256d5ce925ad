/*
 * The kernel knows a probed process by one of its threads, the anchor. Once that has exited, it
 * takes the breakpoints out when any other uprobe on them is closed, or before Linux 6.10 at their
 * next hit. So a link needs a new anchor then.
 */
#pragma once

#include "providers/uprobe/uprobe.h"

/* What it takes to anchor a link anew. */
struct anchor {
    pid_t tid;
    int program_fd;
    bool on_return;
    pid_t pid;
    struct elf_file *elf;
    uint64_t gap_ns; /* when its breakpoints were found gone, until that has been told */
    size_t count;
    struct uprobe_place places[];
};

/* Whether an instruction that should be probed is as the file has it. */
bool anchor_has_lost_breakpoints(const struct anchor *anchor, const struct process *process);
