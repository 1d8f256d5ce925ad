/*
 * The hot path. It runs as a leaf inside Java code, so it may not call JNI or wait for the JVM, and
 * no safepoint can happen meanwhile. An exit is reported only to the sessions that saw the entry,
 * so calls that began before tracing are never half seen.
 */
#include "languages/java/agent/calls.h"

#include "languages/java/agent/batches.h"
#include "languages/java/agent/machine.h"
#include "languages/java/agent/shards.h"

#define HOT static inline __attribute__((always_inline))
#define APART __attribute__((noinline))
#define RARELY(condition) __builtin_expect(!!(condition), 0)

enum {
    PROBE_USES = JAVA_USE_ENTRY | JAVA_USE_RETURN | JAVA_USE_UNWIND,
    KEYS_WITH_SHARDS =
        32, /* the others have one, as a shard takes some pages of the JVM's memory */
};

typedef void *thread_object_function(struct java_thread *);

static const struct call_values no_values = {PLACE_NONE};

HOT void fire(unsigned session, enum java_site kind, uint64_t value,
              const struct java_caller *caller, const struct runtime_value *values,
              const struct deferral *deferral)
{
    char *site = sonde_java_sites + (session * JAVA_SITE_KINDS + kind) * JAVA_SITE_BYTES;

    ((void (*)(uint64_t, const void *, const void *, const void *))site)(value, caller, values,
                                                                         deferral);
}

HOT void fire_probe(const struct traced *traced, unsigned session, enum java_site kind,
                    bool is_unwinding, const struct java_caller *caller,
                    const struct call_values *values, const struct deferral *deferral)
{
    struct java_interest interest = traced->interests[session];

    if (interest.uses & 1 << kind && !batches_fire(session, kind, interest.number))
        fire(session, kind, interest.number, caller,
             interest.uses & JAVA_USE_VALUES
                 ? values_prepare(traced, session, kind, is_unwinding, values)
                 : NULL,
             deferral);
}

/* Requests and queries are too far apart for a shard of the thread's own to stay in the cache. */
HOT unsigned shard_for(struct java_interest interest, unsigned timing, unsigned shard_index)
{
    bool is_late_key = timing != interest.timing && timing < JAVA_NESTED_TIMING - KEYS_WITH_SHARDS;

    return RARELY(is_late_key) || interest.uses & JAVA_USE_FOLD ? shard_shared(0) : shard_index;
}

HOT struct timing_function *timing_of(const struct traced *traced, unsigned session)
{
    struct java_interest interest = traced->interests[session];

    return interest.uses & JAVA_USE_TIME ? &agent.sessions[session].timing[interest.timing] : NULL;
}

/* That of its key, if it has one. */
HOT struct timing_function *row_of(const struct open_call *call, unsigned session)
{
    return &agent.sessions[session].timing[call->timings[session]];
}

/* A virtual thread has none, as its calls leave their carrier. */
HOT struct deferring_thread *deferring_thread(struct thread *thread, unsigned session)
{
    return thread && !thread->virtual_id ? &thread->deferring[session] : NULL;
}

HOT bool has_entry_values(const struct traced *traced, unsigned session)
{
    return traced->interests[session].uses & JAVA_USE_VALUES &&
           values_used(traced, session, JAVA_SITE_ENTRY);
}

/* `can_keep` says that the call has a place in a call_stack, which owns what is kept. */
HOT bool defer_entry(struct open_call *call, struct thread *thread, unsigned session,
                     enum timing_mode mode, const struct call_values *values, bool can_keep)
{
    const struct traced *traced = &methods.traced[call->index];
    bool has_values = has_entry_values(traced, session);

    /* A nested call never fires, as the script may not have heard of the one around it. */
    if (RARELY(call->timings[session] == JAVA_NESTED_TIMING)) {
        call->deferred |= 1 << session;
        return true;
    }
    if (!deferral_is_allowed(mode, deferring_thread(thread, session)))
        return false;
    if (has_values || mode == TIMING_DEFERS_IN_VIEW) {
        if (call->keeper || (has_values && !(can_keep && values_keep(thread, traced, session,
                                                                     values, &call->kept))))
            return false;
        call->keeper = 1 << session;
    }
    if (mode == TIMING_DEFERS_IN_VIEW)
        call->entry_event = deferral_enter(&thread->deferring[session]);
    call->deferred |= 1 << session;
    return true;
}

HOT void report_entry(struct open_call *call, struct thread *thread, unsigned shard_index,
                      const struct java_caller *caller, const struct call_values *values,
                      bool can_keep)
{
    const struct traced *traced = &methods.traced[call->index];

    call->totalled = call->deferred = call->keeper = 0;
    for_each_session(number, call->sessions) {
        struct java_interest interest = traced->interests[number];
        struct timing_function *function = timing_of(traced, number);
        enum timing_mode mode = function ? timing_mode_of(function) : TIMING_PROBES;

        call->timings[number] = interest.uses & JAVA_USE_KEY && mode != TIMING_PROBES
                                    ? values_find_timing(thread, traced, number, call, values)
                                    : interest.timing;
        if (mode <= TIMING_PROBES || !defer_entry(call, thread, number, mode, values, can_keep)) {
            fire_probe(traced, number, JAVA_SITE_ENTRY, false, caller, values, NULL);
            if (mode != TIMING_TOTALS)
                continue;
            call->totalled |= 1 << number;
        }
        shard_enter(row_of(call, number), shard_for(interest, call->timings[number], shard_index));
    }
    if (call->totalled | call->deferred)
        call->start_ticks = timing_ticks();
}

HOT void fire_exit(const struct traced *traced, unsigned session, bool is_unwinding,
                   const struct java_caller *caller, const struct call_values *values,
                   const struct deferral *deferral)
{
    if (is_unwinding)
        fire_probe(traced, session, JAVA_SITE_UNWIND, true, caller, values, NULL);
    fire_probe(traced, session, JAVA_SITE_RETURN, is_unwinding, caller, values, deferral);
}

/* For a call that is in no totals. Returns whether its exit fires, and fires a deferred entry. */
HOT bool end_deferral(const struct open_call *call, struct thread *thread, unsigned session,
                      unsigned shard_index, uint64_t ticks, const struct java_caller *caller,
                      struct deferral *out)
{
    const struct traced *traced = &methods.traced[call->index];
    struct timing_function *function = timing_of(traced, session);
    enum timing_mode mode = function ? timing_mode_of(function) : TIMING_PROBES;

    if (!function || !(call->deferred & 1 << session)) {
        out->thread = deferral_introduce(mode, deferring_thread(thread, session));
        return true;
    }

    if (call->timings[session] == JAVA_NESTED_TIMING)
        return false;

    bool is_slow = deferral_is_slow(function, ticks);

    if (mode == TIMING_DEFERS_IN_VIEW)
        out->events = deferral_leave(&thread->deferring[session], call->entry_event);
    shard_count_deferred(row_of(call, session),
                         shard_for(traced->interests[session], call->timings[session], shard_index),
                         is_slow);
    if (!is_slow)
        return false;
    out->ticks = ticks;
    fire(session, JAVA_SITE_ENTRY, traced->interests[session].number, caller,
         call->keeper & 1 << session && has_entry_values(traced, session)
             ? values_of_kept(traced, session, call->kept)
             : NULL,
         NULL);
    return true;
}

HOT void report_exit(const struct open_call *call, struct thread *thread, unsigned shard_index,
                     bool is_unwinding, const struct java_caller *caller,
                     const struct call_values *values)
{
    uint64_t ticks = call->totalled | call->deferred ? timing_ticks() - call->start_ticks : 0;
    const struct traced *traced = &methods.traced[call->index];

    for_each_session(number, call->sessions & traced->active) {
        struct java_interest interest = traced->interests[number];
        struct deferral deferral = {0};

        if (call->totalled & 1 << number)
            shard_leave(row_of(call, number),
                        shard_for(interest, call->timings[number], shard_index), ticks,
                        is_unwinding);
        else if (!end_deferral(call, thread, number, shard_index, ticks, caller, &deferral))
            continue;
        fire_exit(traced, number, is_unwinding, caller, values, &deferral);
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
    report_entry(call, threads_current(), current_shard(), caller, values, false);
}

void calls_report_exit(const struct open_call *call, bool is_unwinding,
                       const struct java_caller *caller, const struct call_values *values)
{
    report_exit(call, threads_current(), current_shard(), is_unwinding, caller, values);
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
        fire(number, JAVA_SITE_CARRIER, (uintptr_t)&thread->virtual_id, NULL, NULL, NULL);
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
               struct java_caller *caller, const struct call_values *values)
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
    caller->probed = (uintptr_t)method;
    report_entry(call, thread, thread->shard_index, caller, values, true);
}

/* Its probes fire late, so that scripts stay balanced, but it has no time. */
static void abandon(const struct open_call *call, const struct java_caller *caller)
{
    const struct traced *traced = &methods.traced[call->index];

    count_loss(call->sessions, JAVA_LOSS_ABANDONED);
    for_each_session(number, call->sessions & traced->active) {
        struct deferral deferral = {0};

        if (call->totalled & 1 << number)
            timing_add(&row_of(call, number)->abandoned, 1);
        else if (!end_deferral(call, threads_current(), number, current_shard(),
                               timing_ticks() - call->start_ticks, caller, &deferral))
            continue;
        fire_exit(traced, number, true, caller, &no_values, &deferral);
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

    if (thread && RARELY(traced->interests[__builtin_ctz(sessions)].uses & JAVA_USE_CARRIER))
        batches_flush(thread, sessions);
    if (!stack || stack->depth == 0)
        return;
    if (RARELY(stack->calls[stack->depth - 1].index != index) && !unwind_to(stack, index, caller))
        return;
    caller->entry_pc = stack->calls[stack->depth - 1].compiled_pc;
    caller->probed = (uintptr_t)method;
    report_exit(&stack->calls[--stack->depth], thread, thread->shard_index, is_unwinding, caller,
                values);
    if (RARELY(stack != &thread->stack) && stack->depth == 0)
        threads_release_virtual(thread, stack);
}

/*
 * Most hot calls are of a platform thread, are timed for one session, and fire nothing. They need
 * little of the above. This gives the thread, or NULL if the call can't be one of them.
 */
HOT struct thread *quick_thread(const struct java_thread *java_thread, const struct traced *traced,
                                unsigned sessions)
{
    struct thread *thread = threads_cached();

    if (RARELY(!sessions || sessions & (sessions - 1) || !thread || thread->virtual_id ||
               (traced->interests[__builtin_ctz(sessions)].uses &
                (JAVA_USE_TIME | JAVA_USE_CARRIER)) != JAVA_USE_TIME ||
               (thread->shard_index >= SHARDS_OWNED &&
                !(traced->interests[__builtin_ctz(sessions)].uses & JAVA_USE_FOLD)) ||
               may_be_virtual(java_thread)))
        return NULL;
    return thread;
}

/* Without captured values, it calls nothing. */
HOT bool enter_quickly(const struct java_thread *java_thread, const struct method *method,
                       const void *frame, bool has_captured)
{
    const struct traced *traced = methods_find(method);
    unsigned sessions = __atomic_load_n(&traced->active, __ATOMIC_ACQUIRE);
    struct thread *thread = quick_thread(java_thread, traced, sessions);

    if (RARELY(!thread || thread->stack.depth == thread->stack.capacity))
        return false;

    unsigned number = __builtin_ctz(sessions);
    struct java_interest interest = traced->interests[number];
    enum timing_mode mode = timing_mode_of(timing_of(traced, number));
    struct open_call *call = &thread->stack.calls[thread->stack.depth];
    struct call_values values = {PLACE_CAPTURED, thread->captured_roots, thread->captured};

    if (RARELY(mode == TIMING_TOTALS ? interest.uses & PROBE_USES
                                     : !deferral_is_allowed(mode, &thread->deferring[number])))
        return false;
    if (!has_captured && RARELY(interest.uses & JAVA_USE_KEY || has_entry_values(traced, number)))
        return false;

    unsigned timing = has_captured && interest.uses & JAVA_USE_KEY
                          ? values_find_timing(thread, traced, number, call, &values)
                          : interest.timing;

    call->index = traced - methods.traced;
    call->compiled_pc = machine_caller_of_c_frame(frame).pc;
    call->sessions = sessions;
    call->totalled = mode == TIMING_TOTALS ? sessions : 0;
    call->deferred = call->keeper = 0;
    call->timings[number] = timing;
    if (mode != TIMING_TOTALS &&
        !defer_entry(call, thread, number, mode, has_captured ? &values : NULL, has_captured))
        return false;
    thread->stack.depth++;
    shard_enter(&agent.sessions[number].timing[timing],
                shard_for(interest, timing, thread->shard_index));
    call->start_ticks = timing_ticks();
    return true;
}

HOT bool leave_quickly(const struct java_thread *java_thread, const struct method *method)
{
    const struct traced *traced = methods_find(method);
    unsigned sessions = traced->active;
    struct thread *thread = quick_thread(java_thread, traced, sessions);

    if (RARELY(!thread || thread->stack.depth == 0))
        return false;

    const struct open_call *call = &thread->stack.calls[thread->stack.depth - 1];
    unsigned number = __builtin_ctz(sessions);
    struct java_interest interest = traced->interests[number];
    unsigned shard_index = shard_for(interest, call->timings[number], thread->shard_index);

    if (RARELY(&methods.traced[call->index] != traced || call->sessions != sessions ||
               (call->totalled & sessions ? interest.uses & PROBE_USES
                                          : !(call->deferred & sessions))))
        return false;

    uint64_t ticks = timing_ticks() - call->start_ticks;
    const struct timing_function *function = timing_of(traced, number);

    if (call->totalled & sessions) {
        shard_leave(row_of(call, number), shard_index, ticks, false);
    } else {
        if (RARELY(deferral_is_slow(function, ticks)))
            return false;
        if (call->keeper & sessions && timing_mode_of(function) == TIMING_DEFERS_IN_VIEW)
            deferral_leave(&thread->deferring[number], call->entry_event);
        shard_count_deferred(row_of(call, number), shard_index, false);
    }
    thread->stack.depth--;
    return true;
}

static APART void enter_compiled(struct java_thread *thread, const struct method *method,
                                 struct java_caller caller, struct call_values values)
{
    enter(thread, method, &caller, &values);
}

static APART void leave_with(struct java_thread *thread, const struct method *method,
                             bool is_unwinding, struct java_caller caller,
                             struct call_values values)
{
    leave(thread, method, is_unwinding, &caller, &values);
}

EVERY_CALL void calls_compiled_entry(struct java_thread *thread, struct method *method)
{
    void *frame = __builtin_frame_address(0);

    if (!enter_quickly(thread, method, frame, false))
        enter_compiled(thread, method, machine_caller_of_c_frame(frame), no_values);
}

EVERY_CALL void calls_compiled_return(struct java_thread *thread, struct method *method)
{
    if (!leave_quickly(thread, method))
        leave_with(thread, method, false, machine_caller_of_c_frame(__builtin_frame_address(0)),
                   no_values);
}

void calls_compiled_unwind(struct java_thread *thread, struct method *method)
{
    leave_with(thread, method, true, machine_caller_of_c_frame(__builtin_frame_address(0)),
               no_values);
}

HOT struct call_values captured_values(void)
{
    const struct thread *thread = threads_current();

    return thread ? (struct call_values){PLACE_CAPTURED, thread->captured_roots, thread->captured}
                  : no_values;
}

EVERY_CALL void calls_captured_entry(struct java_thread *thread, struct method *method)
{
    void *frame = __builtin_frame_address(0);

    if (!enter_quickly(thread, method, frame, true))
        enter_compiled(thread, method, machine_caller_of_c_frame(frame), captured_values());
}

void calls_captured_return(struct java_thread *thread, struct method *method)
{
    if (!leave_quickly(thread, method))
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
