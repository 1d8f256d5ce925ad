/* Recognises CPython in a process, and knows how its data is laid out. It reads only files. */
#pragma once

#include "languages/python/abi/layout.h"
#include "process/process.h"

#define PYTHON_SUPPORTED_VERSIONS "3.9 to 3.14"

/* The program or library that holds the interpreter, of any version; or NULL. */
const struct module *python_runtime_module(const struct process *process);

bool python_runtime_minor(const struct module *module, unsigned *minor, struct error *error);

/* Fails for a version or a build that sonde can't read. */
bool python_runtime_view(const struct module *module, struct python_view *view,
                         struct error *error);
