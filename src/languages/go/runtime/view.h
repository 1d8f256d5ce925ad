/* Describes a process's Go runtime to the BPF code that finds its goroutines. */
#pragma once

#include "stacks/stacks.h"

/* The first module with Go 1.18 or later, or NULL. */
struct module *go_runtime_module(const struct process *process);

/* Writes the module's struct go_view to the map `go_processes`, while its process lasts. */
bool go_publish_view(struct stacks *stacks, const struct module *module, int map_fd,
                     struct error *error);

long go_minor_version(struct elf_file *elf); /* the 23 of "go1.23.4", or 0 */
