/* Describes a process's Go runtime to the BPF code that finds its goroutines. */
#pragma once

#include "process/process.h"

/* The first module with Go 1.18 or later, or NULL. */
struct module *go_runtime_module(const struct process *process);

/* Writes the module's struct go_view to the map `go_processes`. */
bool go_publish_view(const struct module *module, int map_fd, struct error *error);
