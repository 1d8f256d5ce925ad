/* What the files that implement process.h share. */
#pragma once

#include "base/table.h"
#include "process/process.h"

struct open_root {
    uint64_t mount;
    uint64_t inode;
    int fd;
};

struct processes {
    struct table by_pid; /* the latest process to have each pid */
    VECTOR(struct process *) all;
    struct table files;          /* the latest with each struct file_version */
    struct table files_by_inode; /* the same, where a device and an inode mean one file */
    VECTOR(struct elf_file *) open_files;
    VECTOR(struct open_root) roots;
    struct elf_file *vdso;
    const struct notifier *notifier;
    bool proc_has_our_pids; /* it is of sonde's pid namespace */

    uint64_t swept_at_ns;
    size_t count_for_a_sweep; /* of processes and files */
    uint64_t gone_count;
};

/* The key of `files_by_inode`. */
#define INODE_KEY(device, inode) (uint64_t[]){device, inode}, sizeof(uint64_t[2])

void process_close(struct process *process);

/* Brings the process's modules into line with its mappings. */
bool modules_update(struct process *process, struct error *error);

/* The kernel gives every process of sonde's word size the same one. NULL if it gives none. */
struct elf_file *processes_vdso(struct processes *processes);
