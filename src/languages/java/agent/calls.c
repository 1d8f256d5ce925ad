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

enum {
    KEYS_WITH_SHARDS =
        32, /* the others have one, as a shard takes some pages of the JVM's memory */
};

typedef void *thread_object_function(struct java_thread *);

static const struct call_values no_values = {PLACE_NONE};

HOT void fire(unsigned session, enum java_site kind, uint64_t value,
              const struct java_caller *caller, const struct runtime_value *values)
{
    char *site = sonde_java_sites + (session * JAVA_SITE_KINDS + kind) * JAVA_SITE_BYTES;

    ((void (*)(uint64_t, const void *, const void *))site)(value, caller, values);
}

HOT void fire_probe(const struct traced *traced, unsigned session, enum java_site kind,
                    bool is_unwinding, const struct java_caller *caller,
                    const struct call_values *values)
{
    struct java_interest interest = traced->interests[session];

    if (interest.uses & 1 << kind)
        fire(session, kind, interest.number, caller,
             interest.uses & JAVA_USE_VALUES
                 ? values_prepare(traced, session, kind, is_unwinding, values)
                 : NULL);
}

HOT unsigned shard_for(struct java_interest interest, unsigned timing, unsigned shard_index)
{
    bool is_late_key = timing != interest.timing && timing < JAVA_NESTED_TIMING - KEYS_WITH_SHARDS;

    return RARELY(is_late_key) ? shard_shared(0) : shard_index;
}

HOT void report_entry(struct open_call *call, struct thread *thread, unsigned shard_index,
                      const struct java_caller *caller, const struct call_values *values)
{
    const struct traced *traced = &methods.traced[call->index];

    for_each_session(number, call->sessions) {
        struct java_interest interest = traced->interests[number];

        fire_probe(traced, number, JAVA_SITE_ENTRY, false, caller, values);

        unsigned timing = interest.uses & JAVA_USE_KEY
                              ? values_find_timing(thread, traced, number, call, values)
                              : interest.timing;

        call->timings[number] = timing;
        if (interest.uses & JAVA_USE_TIME)
            shard_enter(&agent.sessions[number].timing[timing],
                        shard_for(interest, timing, shard_index));
    }
    call->start_ticks = timing_ticks();
}

HOT void fire_exit(const struct traced *traced, unsigned session, bool is_unwinding,
                   const struct java_caller *caller, const struct call_values *values)
{
    if (is_unwinding)
        fire_probe(traced, session, JAVA_SITE_UNWIND, true, caller, values);
    fire_probe(traced, session, JAVA_SITE_RETURN, is_unwinding, caller, values);
}

HOT void report_exit(const struct open_call *call, unsigned shard_index, bool is_unwinding,
                     const struct java_caller *caller, const struct call_values *values)
{
    uint64_t ticks = timing_ticks() - call->start_ticks;
    const struct traced *traced = &methods.traced[call->index];

    for_each_session(number, call->sessions & traced->active) {
        struct java_interest interest = traced->interests[number];

        if (interest.uses & JAVA_USE_TIME)
            shard_leave(&agent.sessions[number].timing[call->timings[number]],
                        shard_for(interest, call->timings[number], shard_index), ticks,
                        is_unwinding);
        fire_exit(traced, number, is_unwinding, caller, values);
    }
}

static unsigned current_shard(void)
{
    const struct thread *thread = threads_current();

    return thread ? thread->shard_index : shard_shared(0);
}

void calls_report_entry(struct open_call *call, const struct java_caller *caller,
                        const struct call_values *values)
{
    report_entry(call, threads_current(), current_shard(), caller, values);
}

void calls_report_exit(const struct open_call *call, bool is_unwinding,
                       const struct java_caller *caller, const struct call_values *values)
{
    report_exit(call, current_shard(), is_unwinding, caller, values);
    threads_end_native(call);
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
        fire(number, JAVA_SITE_CARRIER, (uintptr_t)&thread->virtual_id, NULL, NULL);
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
               const struct java_caller *caller, const struct call_values *values)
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
    report_entry(call, thread, thread->shard_index, caller, values);
}

/* Its probes fire late, so that scripts stay balanced, but it has no time. */
static void abandon(const struct open_call *call, const struct java_caller *caller)
{
    const struct traced *traced = &methods.traced[call->index];

    count_loss(call->sessions, JAVA_LOSS_ABANDONED);
    for_each_session(number, call->sessions & traced->active) {
        struct java_interest interest = traced->interests[number];

        if (interest.uses & JAVA_USE_TIME)
            timing_add(&agent.sessions[number].timing[call->timings[number]].abandoned, 1);
        fire_exit(traced, number, true, caller, &no_values);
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
               struct java_caller *caller, const struct call_values *values)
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
    report_exit(&stack->calls[--stack->depth], thread->shard_index, is_unwinding, caller, values);
    if (RARELY(stack != &thread->stack) && stack->depth == 0)
        threads_release_virtual(thread, stack);
}

void calls_compiled_entry(struct java_thread *thread, struct method *method)
{
    struct java_caller caller = machine_caller_of_c_frame(__builtin_frame_address(0));

    enter(thread, method, &caller, &no_values);
}

void calls_compiled_return(struct java_thread *thread, struct method *method)
{
    struct java_caller caller = machine_caller_of_c_frame(__builtin_frame_address(0));

    leave(thread, method, false, &caller, &no_values);
}

void calls_compiled_unwind(struct java_thread *thread, struct method *method)
{
    struct java_caller caller = machine_caller_of_c_frame(__builtin_frame_address(0));

    leave(thread, method, true, &caller, &no_values);
}

HOT struct call_values captured_values(void)
{
    const struct thread *thread = threads_current();

    return thread ? (struct call_values){PLACE_CAPTURED, thread->captured_roots, thread->captured}
                  : no_values;
}

void calls_captured_entry(struct java_thread *thread, struct method *method)
{
    struct java_caller caller = machine_caller_of_c_frame(__builtin_frame_address(0));
    struct call_values values = captured_values();

    enter(thread, method, &caller, &values);
}

/* One copy of the code serves all exits that have values. */
static void leave_with(struct java_thread *thread, const struct method *method, bool is_unwinding,
                       struct java_caller caller, struct call_values values)
{
    leave(thread, method, is_unwinding, &caller, &values);
}

void calls_captured_return(struct java_thread *thread, struct method *method)
{
    leave_with(thread, method, false, machine_caller_of_c_frame(__builtin_frame_address(0)),
               captured_values());
}

void calls_captured_unwind(struct java_thread *thread, struct method *method)
{
    leave_with(thread, method, true, machine_caller_of_c_frame(__builtin_frame_address(0)),
               captured_values());
}

void calls_c1_entry(struct java_thread *thread, struct method *method, void *frame,
                    const uint64_t *registers, const uint64_t *stack)
{
    struct java_caller caller = machine_caller_of_c_frame(frame);

    enter(thread, method, &caller,
          &(struct call_values){PLACE_REGISTERS, 0, registers, registers + JAVA_WORD_REGISTERS,
                                stack});
}

void calls_c1_return(struct java_thread *thread, struct method *method, void *frame,
                     const uint64_t *result)
{
    leave_with(thread, method, false, machine_caller_of_c_frame(frame),
               (struct call_values){PLACE_RESULT, 0, result, result + 1});
}

void calls_c1_unwind(struct java_thread *thread, struct method *method, uint64_t exception)
{
    leave_with(thread, method, true, machine_caller_of_c_frame(__builtin_frame_address(0)),
               (struct call_values){PLACE_RESULT, 0, &exception});
}

void calls_interpreted_entry(struct java_thread *thread, struct method *method, uint64_t return_pc,
                             uint64_t caller_sp, uint64_t caller_fp, const uint64_t *arguments)
{
    struct java_caller caller = {return_pc, caller_sp, caller_fp, (uintptr_t)method};
    unsigned slots = JVM_FIELD(uint16_t, method_constants(method), constants_parameter_words);

    enter(thread, method, &caller,
          &(struct call_values){PLACE_INTERPRETER, slots, .stack = arguments});
}

void calls_interpreted_exit(struct java_thread *thread, void *frame, uint64_t bytecode,
                            bool is_unwinding, const uint64_t *word, const uint64_t *real)
{
    struct java_caller caller = machine_caller_of_interpreted_frame(frame, bytecode);

    leave_with(thread, (const struct method *)caller.method, is_unwinding, caller,
               (struct call_values){PLACE_RESULT, 0, word, real});
}
