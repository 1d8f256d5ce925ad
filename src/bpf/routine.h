/*
 * How to write fixed BPF code. Every NAME.bpf.c under src is part of one library, and
 * codegen/link.c appends to a program just the functions and maps that it reaches.
 *
 * A routine is a function that is not static. It takes the firing's workspace and up to four
 * integers, and the verifier checks it once, apart from its callers. Static functions and
 * bpf_loop callbacks may have any signature. There is no .data or .rodata, so no string literal,
 * global variable or constant table: use a map. All code must load on Linux 6.1, in every kind
 * of tracing program. There, a map's key or value can't be passed to a helper from the workspace.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "abi/languages.h"
#include "abi/programs.h"
#include "bpf/map_definition.h"

/*
 * Returns __u64. The verifier wants `space` tested for NULL. Being weak stops clang from leaving
 * out an argument that it sees is unused, which the verifier would miss.
 */
#define ROUTINE __attribute__((noinline, weak)) __u64

/*
 * Defines a map, which is created when a program first needs it or user space first asks for it
 * by name. Another file reaches it with `extern struct map_definition NAME;`.
 */
#define DEFINE_MAP(name, ...) \
    struct map_definition name __attribute__((section("maps"), used)) = {__VA_ARGS__}

/*
 * A number that is filled in when the program is linked. Code that `if (CONSTANT(X))` rules out
 * is not linked, nor are the routines and maps that only it uses. codegen/constants.c lists the
 * engine's; providers add their own.
 */
#define CONSTANT(name)                                                         \
    ({                                                                         \
        __u64 constant_value;                                                  \
        __asm__ volatile("%0 = constant_" #name " ll" : "=r"(constant_value)); \
        constant_value;                                                        \
    })

/* The same, but 0 unless somebody has defined it. */
#define OPTIONAL_CONSTANT(name) CONSTANT(optional__##name)

/* From this kernel's BTF. Linking fails if a missing member's offset is used unguarded. */
#define KERNEL_OFFSET(structure, member) CONSTANT(offset__##structure##__##member)
#define KERNEL_HAS(structure, member) CONSTANT(has__##structure##__##member)
#define KERNEL_SIZE(structure) CONSTANT(size__##structure)

/* The smaller of the two, computed so that clang can't hide the bound from the verifier. */
static __always_inline __u64 at_most(__u64 value, __u64 limit)
{
    __asm__ volatile("if %0 <= %1 goto +1\n%0 = %1" : "+&r"(value) : "r"(limit));
    return value;
}

/* The `size` bytes at an offset that generated code passed. The verifier must know `size`. */
static __always_inline void *workspace_bytes(struct workspace *space, __u64 offset, __u64 size)
{
    return (char *)space + at_most(offset, CONSTANT(WORKSPACE_BYTES) - size);
}

/* The word at a kernel address, or 0 if it can't be read. */
static __always_inline __u64 kernel_word(__u64 address)
{
    __u64 word;

    bpf_probe_read_kernel(&word, sizeof(word), (const void *)address);
    return word;
}

/* Reads the current process, and waits for an absent page where the program may. 0 on success. */
static __always_inline long user_read(void *to, __u32 size, __u64 address)
{
    long status = bpf_probe_read_user(to, size, (const void *)address);

    if (status != 0 && CONSTANT(MAY_SLEEP))
        status = bpf_copy_from_user(to, size, (const void *)address);
    return status;
}

/* Makes the clause that called the routine fault when the routine returns. */
static __always_inline __u64 raise_fault(struct workspace *space, enum fault fault, __u64 value)
{
    space->fault = fault;
    space->fault_value = value;
    return 0;
}

ROUTINE count_drop(struct workspace *space, __u64 kind);

/* The current process and thread, numbered as in sonde's pid namespace; 0 if outside it. */
ROUTINE task_current_pid(struct workspace *space);
ROUTINE task_current_tid(struct workspace *space);

/* In a program that replays, those are the recorded thread's, and these the running one's. */
ROUTINE task_running_pid(struct workspace *space);
ROUTINE task_running_tid(struct workspace *space);

#define THREAD_KEY_PID_BITS 22

/* The task's address tells apart the idle tasks, and threads that get the same id in turn. */
static __always_inline __u64 thread_own_key(void)
{
    return bpf_get_current_task() >> 6 << THREAD_KEY_PID_BITS | (__u32)bpf_get_current_pid_tgid();
}

/* A kernel address has its top bit set, and so has every thread's own key. */
static __always_inline __u64 thread_logical_key(__u64 logical_thread, __u64 kernel_pid)
{
    return (logical_thread << THREAD_KEY_PID_BITS | kernel_pid) & ~(1ULL << 63);
}

/* What the running thread's self-> variables are kept under. It stays in the workspace. */
ROUTINE thread_key(struct workspace *space);

/* The same for the task_struct at a kernel address. */
ROUTINE task_pid(struct workspace *space, __u64 task);
ROUTINE task_tid(struct workspace *space, __u64 task);
ROUTINE task_pid_number(struct workspace *space, __u64 pid); /* of a struct pid */

/*
 * From now on the current thread's self-> variables belong to the logical thread whose number is
 * in the word at this user address, and to the thread itself while that word is 0. A provider
 * that calls this defines the constant LOGICAL_THREADS as 1.
 */
ROUTINE thread_follow_logical(struct workspace *space, __u64 word_address);

/*
 * A language whose logical threads no single word names defines this routine instead, and the
 * constants LOGICAL_THREADS and NAME_THREADS as 1. It returns 0 outside such a thread. Otherwise,
 * for a stack_pointer of 0, it returns the thread's number; and for one that is on a stack that may
 * move, its moving_stack_position.
 */
#define DECLARE_LOGICAL_THREAD(name, NAME) \
    ROUTINE name##_logical_thread(struct workspace *space, __u64 stack_pointer);
FOR_EACH_LANGUAGE_WITH_THREADS(DECLARE_LOGICAL_THREAD)

/* As if each logical thread had a stack of 4 GB that stayed in its place. */
static __always_inline __u64 moving_stack_position(__u64 thread, __u64 depth)
{
    return MOVING_STACKS_START + (thread << 32) % MOVING_STACKS_START + (__u32)-depth;
}

/* The stack pointer, or what stands for it on a stack that may move. */
ROUTINE thread_stack_position(struct workspace *space, __u64 stack_pointer);
