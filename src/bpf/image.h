/* For BPF code: which run of which program the current process is, or is a fork of. */
#pragma once

#include "abi/image.h"
#include "bpf/routine.h"

static __always_inline void current_image(struct process_image *image)
{
    __u64 memory = kernel_word(bpf_get_current_task() + KERNEL_OFFSET(task_struct, mm));

    image->start_code = kernel_word(memory + KERNEL_OFFSET(mm_struct, start_code));
    image->start_stack = kernel_word(memory + KERNEL_OFFSET(mm_struct, start_stack));
}
