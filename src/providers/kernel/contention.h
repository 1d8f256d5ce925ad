/* The kernel's tracepoints for contended locks. Compiled for the host and for BPF. */
#pragma once

/* The second argument of contention_begin. */
enum contention_flag {
    CONTENTION_SPIN = 1,
    CONTENTION_READ = 2,
    CONTENTION_WRITE = 4,
    CONTENTION_MUTEX = 32,
};

enum contention_kind {
    CONTENTION_MUTEX_SPIN,
    CONTENTION_MUTEX_BLOCK,
    CONTENTION_SPINLOCK,
    CONTENTION_RUN_QUEUE,
    CONTENTION_SEMAPHORE,
};
