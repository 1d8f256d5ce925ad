/*
 * The hot path. It runs as a leaf inside Java code, so it may not call JNI or wait for the JVM, and
 * no safepoint can happen meanwhile. An exit is reported only to the sessions that saw the entry,
 * so calls that began before tracing are never half seen.
 */
#include "languages/java/agent/calls.h"

#include "languages/java/agent/machine.h"
#include "languages/java/agent/shards.h"

#define HOT static inline __attribute__((always_inline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

typedef void *thread_object_function(struct java_thread *);

HOT void fire(unsigned session, enum java_site kind, uint64_t value,
              const struct java_caller *caller)
{
    char *site = sonde_java_sites + (session * JAVA_SITE_KINDS + kind) * JAVA_SITE_BYTES;

    ((void (*)(uint64_t, const struct java_caller *))site)(value, caller);
}

HOT void report_entry(struct open_call *call, unsigned shard_index,
                      const struct java_caller *caller)
{
    const struct traced *traced = &methods.traced[call->index];

    for_each_session(number, call->sessions) {
        struct java_interest interest = traced->interests[number];

        if (interest.uses & JAVA_USE_ENTRY)
            fire(number, JAVA_SITE_ENTRY, interest.number, caller);
        if (interest.uses & JAVA_USE_TIME)
            shard_enter(&agent.sessions[number].timing[interest.timing], shard_index);
    }
    call->start_ticks = timing_ticks();
}

HOT void fire_exit(unsigned session, struct java_interest interest, bool is_unwinding,
                   const struct java_caller *caller)
{
    if (is_unwinding && interest.uses & JAVA_USE_UNWIND)
        fire(session, JAVA_SITE_UNWIND, interest.number, caller);
    if (interest.uses & JAVA_USE_RETURN)
        fire(session, JAVA_SITE_RETURN, interest.number, caller);
}

HOT void report_exit(const struct open_call *call, unsigned shard_index, bool is_unwinding,
                     const struct java_caller *caller)
{
    uint64_t ticks = timing_ticks() - call->start_ticks;
    const struct traced *traced = &methods.traced[call->index];

    for_each_session(number, call->sessions & traced->active) {
        struct java_interest interest = traced->interests[number];

        if (interest.uses & JAVA_USE_TIME)
            shard_leave(&agent.sessions[number].timing[interest.timing], shard_index, ticks,
                        is_unwinding);
        fire_exit(number, interest, is_unwinding, caller);
    }
}

static unsigned current_shard(void)
{
    const struct thread *thread = threads_current();

    return thread ? thread->shard_index : shard_shared(0);
}

void calls_report_entry(struct open_call *call, const struct java_caller *caller)
{
    report_entry(call, current_shard(), caller);
}

void calls_report_exit(const struct open_call *call, bool is_unwinding,
                       const struct java_caller *caller)
{
    report_exit(call, current_shard(), is_unwinding, caller);
}

/* The JVM's accessors apply the collector's barrier, which the quick test needs no part of. */
static uint64_t read_virtual_id(struct java_thread *java_thread)
{
    char *object = JVM_FUNCTION(thread_object_function, virtual_thread)(java_thread);

    if (!object || object == JVM_FUNCTION(thread_object_function, platform_thread)(java_thread))
        return 0;
    return FIELD(uint64_t, object, JVM_VARIABLE(int, thread_id_offset));
}

HOT bool may_be_virtual(const struct java_thread *java_thread)
{
    if (agent.plan.layout.thread_virtual_object == JAVA_ABSENT)
        return false;

    void *const *current = JVM_FIELD(void **, java_thread, thread_virtual_object);
    void *const *platform = JVM_FIELD(void **, java_thread, thread_platform_object);

    return current && platform && *current != *platform;
}

static void announce_carrier(struct thread *thread, unsigned sessions)
{
    for_each_session(number, sessions & ~thread->announced)
        fire(number, JAVA_SITE_CARRIER, (uintptr_t)&thread->virtual_id, NULL);
    thread->announced |= sessions;
}

/*
 * Every event updates the id that BPF reads. A session that wants it right in kernel probes too
 * also traces the methods that mount and unmount.
 */
HOT struct call_stack *current_stack(struct thread *thread, struct java_thread *java_thread,
                                     unsigned sessions, bool creates)
{
    thread->virtual_id = RARELY(may_be_virtual(java_thread)) ? read_virtual_id(java_thread) : 0;
    if (thread->virtual_id == 0)
        return &thread->stack;
    if (sessions & ~thread->announced)
        announce_carrier(thread, sessions);
    return threads_find_virtual(thread, creates);
}

HOT void enter(struct java_thread *java_thread, const struct method *method,
               const struct java_caller *caller)
{
    const struct traced *traced = methods_find(method);
    unsigned sessions = __atomic_load_n(&traced->active, __ATOMIC_ACQUIRE);

    /* Mounting begins as one thread and ends as another, so it can't be paired. */
    if (!sessions || RARELY(traced->interests[__builtin_ctz(sessions)].uses & JAVA_USE_CARRIER))
        return;

    struct thread *thread = threads_current();
    struct call_stack *stack = thread ? current_stack(thread, java_thread, sessions, true) : NULL;

    if (RARELY(!stack || (stack->depth == stack->capacity && !threads_grow_stack(stack)))) {
        count_loss(sessions, JAVA_LOSS_CALL);
        return;
    }

    if (RARELY(++thread->call_count % SHARD_CLAIM_PERIOD == 0))
        threads_claim_shard(thread);

    struct open_call *call = &stack->calls[stack->depth++];

    call->index = traced - methods.traced;
    call->sessions = sessions;
    call->compiled_pc = caller->method ? 0 : caller->pc;
    report_entry(call, thread->shard_index, caller);
}

/* Its probes fire late, so that scripts stay balanced, but it has no time. */
static void abandon(const struct open_call *call, const struct java_caller *caller)
{
    const struct traced *traced = &methods.traced[call->index];

    count_loss(call->sessions, JAVA_LOSS_ABANDONED);
    for_each_session(number, call->sessions & traced->active) {
        struct java_interest interest = traced->interests[number];

        if (interest.uses & JAVA_USE_TIME)
            timing_add(&agent.sessions[number].timing[interest.timing].abandoned, 1);
        fire_exit(number, interest, true, caller);
    }
}

/*
 * A call can end unseen when the stack overflows before its frame is built. Ends those above the
 * innermost call of this method, and returns false if there is none.
 */
static bool unwind_to(struct call_stack *stack, uint32_t index, const struct java_caller *caller)
{
    uint32_t depth = stack->depth;

    while (depth > 0 && stack->calls[depth - 1].index != index)
        depth--;
    while (depth > 0 && stack->depth > depth)
        abandon(&stack->calls[--stack->depth], caller);
    return depth > 0;
}

HOT void leave(struct java_thread *java_thread, const struct method *method, bool is_unwinding,
               struct java_caller *caller)
{
    const struct traced *traced = methods_find(method);
    uint32_t index = traced - methods.traced;
    unsigned sessions = traced->active;
    struct thread *thread = sessions ? threads_current() : NULL;
    struct call_stack *stack = thread ? current_stack(thread, java_thread, sessions, false) : NULL;

    if (!stack || stack->depth == 0)
        return;
    if (RARELY(stack->calls[stack->depth - 1].index != index) && !unwind_to(stack, index, caller))
        return;
    caller->entry_pc = stack->calls[stack->depth - 1].compiled_pc;
    report_exit(&stack->calls[--stack->depth], thread->shard_index, is_unwinding, caller);
    if (RARELY(stack != &thread->stack) && stack->depth == 0)
        threads_release_virtual(thread, stack);
}

void calls_compiled_entry(struct java_thread *thread, struct method *method)
{
    struct java_caller caller = machine_caller_of_c_frame(__builtin_frame_address(0));

    enter(thread, method, &caller);
}

void calls_compiled_return(struct java_thread *thread, struct method *method)
{
    struct java_caller caller = machine_caller_of_c_frame(__builtin_frame_address(0));

    leave(thread, method, false, &caller);
}

void calls_compiled_unwind(struct java_thread *thread, struct method *method)
{
    struct java_caller caller = machine_caller_of_c_frame(__builtin_frame_address(0));

    leave(thread, method, true, &caller);
}

void calls_interpreted_entry(struct java_thread *thread, struct method *method, uint64_t return_pc,
                             uint64_t caller_sp, uint64_t caller_fp)
{
    struct java_caller caller = {return_pc, caller_sp, caller_fp, (uintptr_t)method};

    enter(thread, method, &caller);
}

void calls_interpreted_exit(struct java_thread *thread, void *frame, uint64_t bytecode,
                            bool is_unwinding)
{
    struct java_caller caller = machine_caller_of_interpreted_frame(frame, bytecode);

    leave(thread, (const struct method *)caller.method, is_unwinding, &caller);
}
