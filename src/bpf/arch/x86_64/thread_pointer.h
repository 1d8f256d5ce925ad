/* On x86-64 the thread pointer is the base of FS. */
#pragma once

#include "bpf/routine.h"

static __always_inline __u64 current_thread_pointer(void)
{
    return kernel_word(bpf_get_current_task() + KERNEL_OFFSET(task_struct, thread) +
                       KERNEL_OFFSET(thread_struct, fsbase));
}
