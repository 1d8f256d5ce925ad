/* Recognises PHP in a process, and knows how its data is laid out. It only reads. */
#pragma once

#include "languages/php/abi/stack.h"
#include "languages/php/abi/zend.h"
#include "process/image.h"
#include "process/process.h"

struct php_runtime {
    struct process *process;
    struct module *module; /* the program, or Apache's libphp */
    const struct php_layout *layout;
    struct php_places places;
    uint64_t user_handlers; /* zend_user_opcode_handlers, or 0 */
};

struct php_threads {
    VECTOR_OF(struct php_globals);
};

/* The module that holds a PHP of any version, or NULL. */
struct module *php_runtime_module(const struct process *process);

/* Fails by name for what is not PHP, and for a PHP whose code or data leave its layout in doubt. */
bool php_runtime_open(struct php_runtime *runtime, struct process *process, struct error *error);

/* The address in the process of something that PHP exports, or 0. */
uint64_t php_runtime_export(const struct php_runtime *runtime, const char *name);

/* Where execute_ex first jumps to an opline's handler; 0 in a VM that calls its handlers. */
uint64_t php_runtime_dispatch(const struct php_runtime *runtime);

/* The globals of each thread that has any now. A PHP that is not thread-safe has one set. */
struct php_threads php_runtime_threads(const struct php_runtime *runtime);

/* Those of the first, for what all threads share. Zeros until a thread-safe PHP has started. */
struct php_globals php_runtime_globals(const struct php_runtime *runtime);
