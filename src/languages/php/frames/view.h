/* For BPF code: whether the current process is a PHP that sonde knows. */
#pragma once

#include "bpf/routine.h"
#include "languages/php/abi/stack.h"

extern struct map_definition php_processes;

static __always_inline void php_current_image(struct php_image *image)
{
    __u64 memory = kernel_word(bpf_get_current_task() + KERNEL_OFFSET(task_struct, mm));

    image->start_code = kernel_word(memory + KERNEL_OFFSET(mm_struct, start_code));
    image->start_stack = kernel_word(memory + KERNEL_OFFSET(mm_struct, start_stack));
}

/* The word at an address of the current process, or 0. */
static __always_inline __u64 php_word(__u64 address)
{
    __u64 word;

    return user_read(&word, sizeof(word), address) == 0 ? word : 0;
}
