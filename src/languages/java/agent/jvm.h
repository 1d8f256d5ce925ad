/*
 * The Java agent makes a running HotSpot report the calls of chosen methods, without changing
 * their bytecode:
 *
 *     compilers.c    has C1 and C2 put their DTrace method probes into those methods only
 *     interpreter.c  diverts their interpreter entries, and the bytecodes that return
 *     natives.c      wraps the functions of native methods
 *     calls.c        pairs entries with exits, and passes them to sites and histograms
 *     batches.c      records hits instead, where their clauses can run later
 *     values.c       reads arguments, results and their fields (objects.c, texts.c)
 *     captures.c     has compiled code pass those to its probes
 *     methods.c      remembers which methods are wanted, and finds them in classes
 *     commit.c       applies changes at a safepoint, and discards compiled code that they outdate
 *     callers.c      infers which code that is, where the JIT has not recorded it
 *     pace.c         keeps the rest of such discarding slow
 *     joining.c      makes the thread that commits one of the JVM's
 *     linking.c      lets sonde see a new class before it runs
 *     sampling.c     apart from all that, follows a sample of the heap's objects
 *     control.c      serves each sonde, and undoes all of this when the last has gone
 *
 * Only sampling asks for a JVMTI environment, as from JDK 21 that slows virtual threads for good.
 * It uses POSIX functions of whichever libc the JVM has, and names no library or symbol version.
 *
 * This header holds what the parts share: the plan, the sessions, and views of HotSpot's objects.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#include "abi/batch_writer.h"
#include "languages/java/abi/protocol.h"

#define FIELD(type, object, offset) (*(type *)((char *)(object) + (offset)))
#define JVM_FIELD(type, object, name) FIELD(type, object, agent.plan.layout.name)
#define JVM_VARIABLE(type, name) (*(volatile __typeof__(type) *)agent.plan.symbols.name)
#define JVM_FUNCTION(type, name) ((type *)agent.plan.symbols.name)
#define ORIGINAL(type, hook) ((type *)agent.plan.originals[JAVA_HOOK_##hook])

/* For the functions that every timed call runs, which then lie side by side. */
#define EVERY_CALL __attribute__((hot))

/* Visits the number of each session in a set. */
#define for_each_session(number, set)                                                \
    for (unsigned rest = (set), number; rest && ((number) = __builtin_ctz(rest), 1); \
         rest &= rest - 1)

enum {
    EXPECTED_PLACES = 10,
};

/* HotSpot's own classes. */
struct klass;
struct method;
struct object;
struct symbol;
struct java_thread;
struct java_vm;
struct jni;

struct session {
    int socket;
    bool is_open;
    bool is_planned;
    bool is_late; /* a class gave up waiting, so no other waits until sonde answers */
    bool may_miss_calls;
    uint64_t epoch; /* the agent's when it opened */
    uint64_t last_ticket;
    uint64_t released_ticket;
    struct java_watch *watches;
    size_t watch_count;
    struct timing_function *timing;
    struct java_values *values;
    struct batch_channel batches;
    struct recorder_clock clock;
    uint64_t losses[JAVA_LOSSES];
};

/* A copy of the JVM's variables, which lie on many pages. See objects_learn_format. */
struct object_format {
    uint64_t class_mask;
    uint64_t class_base;
    uint64_t reference_base;
    uint64_t (*load_reference)(const struct object *, int offset); /* NULL without a barrier */
    uint8_t class_offset;
    uint8_t class_first_bit;
    uint8_t class_shift;
    uint8_t length_offset;
    uint8_t reference_shift;
    bool narrows_references;
    bool is_known;
};

struct string_format {
    const struct klass *klass; /* the JVM's own String, once the rest is known */
    uint32_t array_offset;
    uint32_t coder_offset;
    uint32_t text_start;
};

/*
 * The lock guards the sessions and every change to the table of methods. Its holder never waits
 * for the JVM, so the JVM's threads may take it in any state. Traced calls don't take it: they
 * run as Java code, and a safepoint keeps them out.
 */
struct agent {
    /* A server's calls find the cache cold, so what they all read shares a page. */
    _Alignas(4096) struct object_format objects;
    struct string_format strings;
    uint32_t class_generation;             /* see values_forget_classes */
    const void *expected[EXPECTED_PLACES]; /* see values_prefetch */
    struct java_plan plan;
    uint64_t epoch; /* goes up whenever a session opens */
    struct session sessions[JAVA_MAX_SESSIONS];
    pthread_mutex_t lock;
    struct java_vm *vm;
    pthread_t control_thread;
    bool is_serving; /* that thread is running */
    bool is_hooked;
};

extern struct agent agent __attribute__((visibility("hidden")));

static inline void count_loss(unsigned sessions, enum java_loss loss)
{
    for_each_session(number, sessions)
        __atomic_fetch_add(&agent.sessions[number].losses[loss], 1, __ATOMIC_RELAXED);
}

static inline int64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static inline bool is_control_thread(void)
{
    return agent.is_serving && agent.control_thread == pthread_self();
}

static inline int array_length(const void *array)
{
    return array ? *(const int *)array : 0;
}

static inline void *array_at(const void *array, int index)
{
    return FIELD(void *, array, JAVA_ARRAY_ELEMENTS + sizeof(void *) * index);
}

static inline size_t symbol_length(const struct symbol *symbol)
{
    return JVM_FIELD(uint16_t, symbol, symbol_length);
}

static inline const char *symbol_text(const struct symbol *symbol)
{
    return &JVM_FIELD(char, symbol, symbol_text);
}

static inline const struct symbol *class_name(const struct klass *klass)
{
    return JVM_FIELD(struct symbol *, klass, class_name);
}

static inline const void *class_methods(const struct klass *klass)
{
    return JVM_FIELD(void *, klass, class_methods);
}

static inline const void *method_constants(const struct method *method)
{
    return JVM_FIELD(void *, method, method_constants);
}

static inline const void *method_pool(const struct method *method)
{
    return JVM_FIELD(void *, method_constants(method), constants_pool);
}

static inline struct klass *method_class(const struct method *method)
{
    return JVM_FIELD(struct klass *, method_pool(method), pool_holder);
}

static inline const struct symbol *method_symbol(const struct method *method, unsigned index_offset)
{
    unsigned index = FIELD(uint16_t, method_constants(method), index_offset);

    return (&JVM_FIELD(struct symbol *, method_pool(method), pool_bytes))[index];
}

static inline const struct symbol *method_name(const struct method *method)
{
    return method_symbol(method, agent.plan.layout.constants_name);
}

static inline const struct symbol *method_signature(const struct method *method)
{
    return method_symbol(method, agent.plan.layout.constants_signature);
}

static inline bool method_is(const struct method *method, enum java_access access)
{
    return JVM_FIELD(uint16_t, method, method_access) & access;
}

/* NULL until the method is linked. */
static inline void *method_entry(const struct method *method)
{
    return JVM_FIELD(void *volatile, method, method_interpreter_entry);
}
