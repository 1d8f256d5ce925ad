/* What plockstat agrees on with its routines. Compiled for the host and for BPF. */
#pragma once

/* What a function does to its lock. A site's data is a set of these. */
enum lock_call {
    CALL_OF_MUTEX = 1,
    CALL_OF_RWLOCK = 2,
    CALL_TAKES = 4,
    CALL_GIVES = 8,
    CALL_WRITES = 16,
    CALL_TRIES = 32,
    CALL_WAITS = 64, /* on a condition: it gives up the mutex, its second argument, meanwhile */

    /* Above these bits, the number of the C library, of which an exec gives a process another. */
    CALL_LIBRARY_SHIFT = 8,
};

enum lock_event {
    EVENT_RELEASE, /* these two are at a function's entry, */
    EVENT_SPIN,
    EVENT_BLOCK,   /* this at a system call, */
    EVENT_ACQUIRE, /* and the rest at its return */
    EVENT_ERROR,
    EVENT_BLOCKED,
    EVENT_SPUN,
};
