/* What the agent keeps for each thread of the system, and for each virtual thread. */
#pragma once

#include "abi/timing_deferral.h"
#include "languages/java/agent/jvm.h"

struct open_call {
    uint64_t start_ticks;
    uint64_t compiled_pc;                /* of its entry probe, or 0 */
    uint32_t index;                      /* in methods.traced */
    uint32_t entry_event;                /* see struct deferring_thread */
    uint8_t sessions;                    /* those that saw it begin */
    uint8_t totalled;                    /* those of them that have its time in their totals */
    uint8_t deferred;                    /* those whose entry probe has not fired */
    uint8_t keeper;                      /* the one of these that `kept` and the event are for */
    uint16_t timings[JAVA_MAX_SESSIONS]; /* where each that times it does so */
    struct kept_values *kept; /* one block, which stays for the next call in this place */
};

/* A virtual thread has one only while it is inside a traced call. */
struct call_stack {
    struct open_call *calls; /* `first`, until there are more */
    uint32_t depth;
    uint32_t capacity;
    uint64_t virtual_id;
    struct call_stack *next;
    struct open_call first;
};

/* A traced method that a compiler is translating. */
struct translation {
    const struct method *method;
    void *outcome; /* C2's node for the result, or for the exception */

    /* C1's. */
    long assembler;
    int frame_bytes;
    bool calls_stubs;
    bool has_new_frame;
    bool starts_in_loop;
};

struct thread {
    void *owner; /* its thread pointer, while it is in threads_cache */
    struct call_stack stack;
    unsigned shard_index;
    unsigned call_count;

    /* For a carrier. BPF reads the id, which is 0 while no virtual thread is mounted. */
    uint64_t virtual_id;
    unsigned announced; /* the sessions that know where the id is */
    struct call_stack *spare;

    /* For values. */
    struct value_reader *reader; /* one block; NULL until it is needed */
    struct native_report *native_report;
    unsigned in_natives; /* the sessions whose outermost call is native, and so on no stack */
    uint32_t captured_roots;
    uint64_t captured[JAVA_ROOTS];

    /* What every call needs is above, in few cache lines. */
    unsigned number;
    struct batch_writer writers[JAVA_MAX_SESSIONS];
    struct deferring_thread deferring[JAVA_MAX_SESSIONS];

    /* For a compiler's thread. */
    struct translation translation;
    bool *probes_flag;
    uint64_t hooking;
    uint64_t commit;
    bool is_unwinding;

    bool is_in_use;
    struct thread *next;
};

enum {
    THREAD_CACHE_BITS = 12,
    THREADS_IN_POOL = 1 << 12,
};

/* The first threads lie side by side: a page of its own would cost each a walk of the page tables.
 */
extern struct thread threads_pool[THREADS_IN_POOL] __attribute__((visibility("hidden")));

/*
 * Places in the pool, whose first is nobody's. Spares a call of pthread_getspecific. Of two threads
 * with one slot, the later does without.
 */
extern uint16_t threads_cache[1 << THREAD_CACHE_BITS] __attribute__((visibility("hidden")));

bool threads_start(void);
struct thread *threads_find(void);

static inline uint16_t *threads_slot(const void *owner)
{
    return &threads_cache[(uintptr_t)owner * UINT64_C(0x9e3779b97f4a7c15) >>
                          (64 - THREAD_CACHE_BITS)];
}

static inline struct thread *threads_cached(void)
{
    void *self = __builtin_thread_pointer();
    struct thread *thread = &threads_pool[__atomic_load_n(threads_slot(self), __ATOMIC_RELAXED)];

    return thread->owner == self ? thread : NULL;
}

/* NULL only if there is no memory. */
static inline struct thread *threads_current(void)
{
    struct thread *thread = threads_cached();

    return __builtin_expect(thread != NULL, 1) ? thread : threads_find();
}

/* The stack of the virtual thread that the carrier has mounted, or NULL. */
struct call_stack *threads_find_virtual(struct thread *carrier, bool creates);
void threads_release_virtual(struct thread *carrier, struct call_stack *stack); /* once empty */

/* Gives the thread a shard of its own (shards.h), if it has none and one is free. */
void threads_claim_shard(struct thread *thread);

static inline bool threads_may_be_in_call(const struct thread *thread)
{
    return thread->virtual_id | thread->in_natives | thread->stack.depth;
}

/* Whether the session has no other call with a key open around this one, which is beginning. */
bool threads_begin_outermost(struct thread *thread, const struct open_call *call, unsigned session,
                             bool is_native);
void threads_end_native(const struct open_call *call);

bool threads_grow_stack(struct call_stack *stack);

/* At a safepoint: takes sessions out of every open call, and frees what nobody needs then. */
void threads_forget_sessions(unsigned sessions);
