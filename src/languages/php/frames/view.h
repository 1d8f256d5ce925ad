/* For BPF code: whether the current process is a PHP that sonde knows. */
#pragma once

#include "bpf/image.h"
#include "languages/php/abi/stack.h"

extern struct map_definition php_processes;

/* The word at an address of the current process, or 0. */
static __always_inline __u64 php_word(__u64 address)
{
    __u64 word;

    return user_read(&word, sizeof(word), address) == 0 ? word : 0;
}
