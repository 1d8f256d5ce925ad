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

/* The address of the current thread's block in a thread-safe PHP, or 0 if it has none. */
ROUTINE php_thread_block(__u64 table, __u64 table_size);

/* The current thread's globals, given one of view->places.globals; or 0. */
static __always_inline __u64 php_current_globals(const struct php_view *view, __u64 place)
{
    if (!view->places.thread_table)
        return place;

    __u64 block = php_thread_block(view->places.thread_table, view->places.thread_table_size);

    return block ? block + php_word(place) : 0;
}
