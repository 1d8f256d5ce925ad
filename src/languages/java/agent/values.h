/* The values of a call that a session wants, found where each tier keeps them. */
#pragma once

#include "languages/java/agent/methods.h"
#include "languages/java/agent/threads.h"

enum value_place {
    PLACE_NONE,        /* the code was compiled to keep none */
    PLACE_CAPTURED,    /* `words`, by root, for the roots in `count` (captures.c) */
    PLACE_INTERPRETER, /* `stack` has `count` slots of arguments, the last first */
    PLACE_REGISTERS,   /* arguments in `words` and `reals`, and then on the `stack` */
    PLACE_JNI,         /* the same, after a JNIEnv and a class or receiver */
    PLACE_RESULT,      /* or the exception: the first of `words`, or of `reals` */
    PLACE_JNI_RESULT,
};

struct call_values {
    enum value_place place;
    uint32_t count;
    const uint64_t *words;
    const uint64_t *reals;
    const uint64_t *stack;
};

/* These are for threads that may read objects (objects.h). Others pass NULL for `from`. */

/* What the probe's VALUES_ARGUMENT is. It lasts until the thread's next probe. */
const struct runtime_value *values_prepare(const struct traced *traced, unsigned session,
                                           enum java_site site, bool is_unwinding,
                                           const struct call_values *from);

/* The same in two steps, for an entry probe that is deferred. False if there is no memory. */
bool values_keep(struct thread *thread, const struct traced *traced, unsigned session,
                 const struct call_values *from, struct kept_values **kept);
const struct runtime_value *values_of_kept(const struct traced *traced, unsigned session,
                                           struct kept_values *kept);

static inline uint64_t values_used(const struct traced *traced, unsigned session,
                                   enum java_site site)
{
    return agent.sessions[session].values->used_paths[traced->interests[session].number][site];
}

/* The index of the timing_function for a call's key, or its method's if it gets none. */
unsigned values_find_timing(struct thread *thread, const struct traced *traced, unsigned session,
                            const struct open_call *call, const struct call_values *from);

/*
 * Between two requests a server runs so much else that each page which timing one reads takes a
 * walk of the page tables. This starts at once all that don't depend on the request. A prefetch
 * never faults, so the addresses may be stale.
 */
static inline void values_prefetch(void)
{
    if (!__atomic_load_n(&agent.expected[0], __ATOMIC_RELAXED))
        return;
#pragma GCC unroll 16
    for (unsigned i = 0; i < EXPECTED_PLACES; i++)
        __builtin_prefetch(__atomic_load_n(&agent.expected[i], __ATOMIC_RELAXED));
}

/* For a class that is new, as it may have the address of another; and for new paths. */
void values_forget_classes(void);
