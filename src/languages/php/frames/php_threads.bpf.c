/* Finds the current thread's globals in a thread-safe PHP, as its own resource manager would. */
#include "bpf/arch/thread_pointer.h"
#include "languages/php/frames/view.h"

enum {
    CHAIN_LIMIT = 256, /* most builds have one chain, for all threads */
};

ROUTINE php_thread_block(__u64 table, __u64 table_size)
{
    __u64 thread = current_thread_pointer(); /* in glibc and musl, its pthread_t */
    __u32 size = php_word(table_size);
    __u64 block = size ? php_word(php_word(table) + thread % size * sizeof(__u64)) : 0;

    for (int i = 0; block && i < CHAIN_LIMIT; i++) {
        if (php_word(block + THREAD_BLOCK_ID) == thread)
            return block;
        block = php_word(block + THREAD_BLOCK_NEXT);
    }
    return 0;
}
