/* What the files that implement process.h share. */
#pragma once

#include "base/table.h"
#include "process/process.h"

struct processes {
    struct table by_pid; /* the latest process to have each pid */
    VECTOR(struct process *) all;
    struct table files; /* the latest with each struct file_version */
    VECTOR(struct elf_file *) open_files;
    struct table roots; /* by identity: descriptor + 1 */
    struct elf_file *vdso;
    const struct notifier *notifier;
};

/* Brings the process's modules into line with its mappings. */
bool modules_update(struct process *process, struct error *error);

/* The kernel gives every process of sonde's word size the same one. NULL if it gives none. */
struct elf_file *processes_vdso(struct processes *processes);
