/* What kind of program a process runs. */
#pragma once

#include "process/process.h"

/* The same for a process and its forks, and new at an exec. 0 if it has no program just now. */
uint64_t program_image(const struct process *process);

/* The same for two runs of a program, even if the file was replaced between them. */
uint64_t program_path_hash(const struct process *process);

/* Whether the executable itself calls a function of the C library whose name matches the glob. */
bool program_calls(const struct process *process, const char *glob);

bool module_imports(const struct module *module, const char *glob);

/* A shell, or a small program that calls exec, as env, nice, timeout and most wrappers are. */
bool program_is_launcher(const struct process *process);
