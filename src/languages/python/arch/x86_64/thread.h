/* See ../thread.h. */
#pragma once

#include "bpf/routine.h"

/* The most that a frame holds before its function has made room for its variables. */
#define PYTHON_SAVED_REGISTERS_BYTES 64

/* What pthread_self() would return. In both glibc and musl, that is the thread pointer itself. */
static __always_inline __u64 python_current_thread_id(void)
{
    return kernel_word(bpf_get_current_task() + KERNEL_OFFSET(task_struct, thread) +
                       KERNEL_OFFSET(thread_struct, fsbase));
}
