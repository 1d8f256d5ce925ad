/* Recognises PHP in a process, and knows how its data is laid out. It only reads. */
#pragma once

#include "languages/php/abi/stack.h"
#include "languages/php/abi/zend.h"
#include "process/image.h"
#include "process/process.h"

struct php_runtime {
    struct process *process;
    struct module *module; /* the program, or Apache's libphp */
    const char *version;   /* "8.2" */
    const struct php_layout *layout;
    uint64_t executor_globals;
    uint64_t compiler_globals;
    uint64_t sapi_globals;
};

/* The module that holds a PHP of any version, or NULL. */
struct module *php_runtime_module(const struct process *process);

/* Fails by name for what is not PHP, a version without a layout, or a binary that belies it. */
bool php_runtime_open(struct php_runtime *runtime, struct process *process, struct error *error);

/* The address in the process of something that PHP exports, or 0. */
uint64_t php_runtime_export(const struct php_runtime *runtime, const char *name);

/* The address of zend_user_opcode_handlers, which has no symbol; or 0. */
uint64_t php_runtime_user_handlers(const struct php_runtime *runtime);
