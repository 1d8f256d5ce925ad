/* A thread in a ptrace stop: its registers, and the stub through which it makes calls for sonde. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#include "base/blob.h"

enum {
    THREAD_RED_ZONE_BYTES = 128, /* below the stack pointer, and in use */
    THREAD_STUB_FRAME_WORDS = 18,
};

struct thread_registers {
    struct user_regs_struct values;
};

/* False with errno set: ENOEXEC if the thread runs code of another word size. */
bool thread_get_registers(pid_t tid, struct thread_registers *out);
bool thread_set_registers(pid_t tid, const struct thread_registers *registers);

uint64_t thread_pc(const struct thread_registers *registers);
uint64_t thread_sp(const struct thread_registers *registers);
void thread_set_pc(struct thread_registers *registers, uint64_t pc);
void thread_set_sp(struct thread_registers *registers, uint64_t sp);
bool thread_is_in_system_call(const struct thread_registers *registers);

struct system_call {
    int64_t number;
    uint64_t arguments[6];
};

/* False unless the thread is at the end of a system call, made in the usual way. */
bool thread_get_ended_call(const struct thread_registers *registers, struct system_call *call,
                           int64_t *result);
void thread_set_result(struct thread_registers *registers, int64_t result);

/* Has the kernel make the call again from its start, or fail it if a signal handler runs. */
void thread_repeat_call(struct thread_registers *registers);

/* Whether the kernel will make the thread call restart_syscall. */
bool thread_needs_restart_call(const struct thread_registers *registers);

/* Whether an error number is EINTR, or one that the kernel itself uses for it. */
bool system_call_was_interrupted(int64_t number);

/* Position-independent code, to be copied into the process. */
struct blob thread_stub(void);

/* One trip through the stub. */
struct thread_call {
    uint64_t stub;      /* where it was copied */
    uint64_t frame;     /* where thread_fill_stub_frame's words are, just below the red zone */
    uint64_t callee;    /* a function, or the number of a system call */
    uint64_t stack_end; /* of a stack for the function; 0 for a system call */
    const uint64_t *arguments; /* six */
};

/* What the stub restores at its end, if nobody has stopped it before. */
void thread_fill_stub_frame(const struct thread_registers *saved, uint64_t signal_mask,
                            uint64_t frame[THREAD_STUB_FRAME_WORDS]);

void thread_start_call(struct thread_registers *registers, const struct thread_call *call);

/* Skips the rest of a function that has crashed. */
void thread_abandon_call(struct thread_registers *registers, const struct thread_call *call);

/* At the stop after a system call: whether the remote call is done, and its result. */
bool thread_call_is_done(const struct thread_registers *registers, const struct thread_call *call,
                         uint64_t *result);

/* What a seccomp filter would be shown. */
struct seccomp_data thread_describe_system_call(long number, const uint64_t *arguments,
                                                uint64_t pc);
