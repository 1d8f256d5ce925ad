/*
 * System calls and function calls made by a stopped process. One thread runs them, with signals
 * blocked, through a stub that ends by restoring its registers and signal mask. So the thread
 * finds its own way back, into an interrupted system call too, if sonde dies meanwhile.
 */
#pragma once

#include "inject/stopped.h"

enum {
    REMOTE_ARGUMENT_COUNT = 6,
    REMOTE_SCRATCH_BYTES = 128,
};

struct remote_arguments {
    uint64_t values[REMOTE_ARGUMENT_COUNT];
};

#define REMOTE_ARGUMENTS(...) (&(const struct remote_arguments){{__VA_ARGS__}})

/*
 * Fails if the call does, with error->number set, and without trying it if the process's seccomp
 * filter would not allow it. `name` is for messages, and `result` may be NULL.
 */
bool remote_system_call(struct stopped *stopped, const char *name, long number,
                        const struct remote_arguments *arguments, uint64_t *result,
                        struct error *error);

/* REMOTE_SYSTEM_CALL(stopped, munmap, NULL, error, address, size), with <sys/syscall.h>. */
#define REMOTE_SYSTEM_CALL(stopped, name, result, error, ...) \
    remote_system_call(stopped, #name, SYS_##name, REMOTE_ARGUMENTS(__VA_ARGS__), result, error)

/* Whether seccomp lets every thread make this call: ask for those that an agent will make. */
bool remote_check_system_call(struct stopped *stopped, const char *name, long number,
                              const struct remote_arguments *arguments, struct error *error);

/*
 * Calls a function on a stack of its own. The other threads stay stopped, and this one may be
 * anywhere, so the function must take no lock: call an agent, not libc. A crash in it is an
 * error that the process never sees.
 */
bool remote_call(struct stopped *stopped, uint64_t function,
                 const struct remote_arguments *arguments, uint64_t *result, struct error *error);

/* The address of REMOTE_SCRATCH_BYTES for arguments, valid until stopped_close; 0 on failure. */
uint64_t remote_scratch(struct stopped *stopped, struct error *error);

/* The address of the stub (arch/thread.h), which is written if it is not there; 0 on failure. */
uint64_t remote_place_stub(struct stopped *stopped, struct error *error);

/* For stopped_close. */
void remote_close(struct stopped *stopped);
