/*
 * Pairs entries with exits, and fires and times them. Fibers and generators leave calls in any
 * order, so open calls are found by their frames' addresses.
 */
#include "languages/php/agent/state.h"

#define GENERATOR_EVENTS (PHP_EVENT_BIT(PHP_RESUME) | PHP_EVENT_BIT(PHP_SUSPEND))

static struct call **bucket_of(const struct session *session, const struct zend_frame *frame)
{
    return &session->memory->buckets[(uintptr_t)frame / sizeof(struct zend_value) % CALL_BUCKETS];
}

struct call *calls_find(const struct session *session, const struct zend_frame *frame)
{
    struct call *call = *bucket_of(session, frame);

    while (call && call->frame != frame)
        call = call->next;
    return call;
}

static struct call *open_call(struct session *session, const struct zend_frame *frame)
{
    struct call **bucket = bucket_of(session, frame);
    struct call *call = session->free_calls;

    if (call)
        session->free_calls = call->next;
    else if (session->calls_made < session->call_limit)
        call = &session->memory->calls[session->calls_made++];
    else
        return NULL;
    *call = (struct call){frame, *bucket, session->newest_call, .fiber = *running_fiber()};
    *bucket = call;
    if (call->older)
        call->older->newer = call;
    session->newest_call = call;
    return call;
}

static void close_call(struct session *session, struct call *call)
{
    struct call **link = bucket_of(session, call->frame);

    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
    if (call->older)
        call->older->newer = call->newer;
    *(call->newer ? &call->newer->older : &session->newest_call) = call->older;
    *call = (struct call){.next = session->free_calls};
    session->free_calls = call;
}

/* A value as one of D's arguments. docs/providers/php.md has the table. */
static uint64_t as_argument(const struct zend_value *value)
{
    value = values_dereference(value);
    switch ((uint8_t)value->type_info) {
    case ZEND_TYPE_TRUE:
        return 1;
    case ZEND_TYPE_LONG:
        return value->integer;
    case ZEND_TYPE_DOUBLE:
        return values_whole_part(value->real);
    case ZEND_TYPE_STRING:
        return (uintptr_t)((const struct zend_string *)value->pointer)->text;
    case ZEND_TYPE_ARRAY:
        return ((const struct zend_table *)value->pointer)->count;
    case ZEND_TYPE_OBJECT:
        return (uintptr_t)((const struct zend_object *)value->pointer)->class->name->text;
    default:
        return 0;
    }
}

/* Arguments beyond the declared ones follow a user function's variables and temporaries. */
static const struct zend_value *find_argument(const struct zend_frame *frame, uint32_t index)
{
    const struct zend_function *function = frame->function;
    const struct zend_value *slots = (const struct zend_value *)(frame + 1);

    if (function->type != FUNCTION_BUILT_IN && index < function->parameter_count)
        return &slots[index];
    if (index >= frame->argument_count)
        return NULL;
    if (function->type == FUNCTION_BUILT_IN)
        return &slots[index];
    return &slots[FUNCTION(uint32_t, function, last_var) +
                  FUNCTION(uint32_t, function, temporaries) + index - function->parameter_count];
}

static bool wants(const struct call *call, enum php_event event)
{
    return call->events & PHP_EVENT_BIT(event);
}

static const struct php_announcement *answer_for(const struct session *session,
                                                 const struct call *call)
{
    return &session->channel->announcements[call->announcement];
}

/* `outcome` is the result or the exception. If there is none, `instead` is what that reads as. */
static void prepare_values(struct session *session, const struct call *call, enum php_event event,
                           const struct zend_value *outcome, const char *instead)
{
    uint64_t paths = wants(call, event) ? answer_for(session, call)->used_values[event] : 0;

    for (; paths; paths &= paths - 1) {
        unsigned number = __builtin_ctzll(paths);
        uint32_t root = session->channel->paths[number].root;

        if (!php_event_has_root(event, root))
            values_prepare(session, number, NULL);
        else if (event != PHP_ENTRY && !outcome)
            values_prepare_without_root(session, number, instead);
        else if (event != PHP_ENTRY)
            values_prepare(session, number, outcome);
        else if (root == VALUE_RECEIVER) /* the frame has it as a value, undefined if static */
            values_prepare(session, number, (const struct zend_value *)&call->frame->object);
        else
            values_prepare(session, number, find_argument(call->frame, root));
    }
}

static void fire(struct session *session, const struct call *call, enum php_event event,
                 uint64_t first, uint64_t second)
{
    if (wants(call, event))
        session_fire(session, event < PHP_FUNCTION_EVENTS ? answer_for(session, call)->number : 0,
                     event, (const uint64_t[PHP_ARGUMENT_COUNT]){first, second});
}

static uint64_t file_of(const struct call *call)
{
    return (uintptr_t)FUNCTION(struct zend_string *, call->frame->function, filename)->text;
}

/* function-entry and function-return. */
static void fire_any_function(struct session *session, const struct call *call,
                              enum php_event event)
{
    const struct zend_function *function = call->frame->function;

    if (!wants(call, event) || !function->name)
        return;

    const uint64_t arguments[PHP_ARGUMENT_COUNT] = {
        (uintptr_t)function->name->text,
        file_of(call),
        call->line,
        (uintptr_t)(function->scope ? function->scope->name->text : ""),
        (uintptr_t)(function->scope ? "::" : ""),
    };

    session_fire(session, 0, event, arguments);
}

static void fire_entry(struct session *session, struct call *call)
{
    if (call->events & PHP_EVERY_CALL_EVENTS) {
        call->line = call->frame->opline->line;
        fire(session, call, PHP_EXECUTE_ENTRY, file_of(call), call->line);
        fire_any_function(session, call, PHP_FUNCTION_ENTRY);
    }
    prepare_values(session, call, PHP_RESUME, NULL, "");
    fire(session, call, PHP_RESUME, 0, 0);
    if (wants(call, PHP_ENTRY)) {
        uint64_t arguments[PHP_ARGUMENT_COUNT] = {0};
        const struct zend_value *value;

        for (uint32_t i = 0; i < PHP_ARGUMENT_COUNT && (value = find_argument(call->frame, i)); i++)
            arguments[i] = as_argument(value);
        prepare_values(session, call, PHP_ENTRY, NULL, "");
        session_fire(session, answer_for(session, call)->number, PHP_ENTRY, arguments);
    }
}

static uint32_t current_line(const struct call *call)
{
    const struct zend_opline *opline =
        call->is_built_in || call->has_lost_frame ? NULL : call->frame->opline;

    if (opline && opline->opcode == OPCODE_HANDLE_EXCEPTION)
        opline = EXECUTOR(struct zend_opline *, opline_before_exception);
    return opline ? opline->line : 0;
}

static void fire_exit(struct session *session, const struct call *call,
                      const struct zend_value *result)
{
    uint32_t line = current_line(call);
    uint64_t value = as_argument(result);

    prepare_values(session, call, PHP_RETURN, result, "");
    fire(session, call, PHP_RETURN, line, value);
    session->deferral = (struct deferral){0};
    prepare_values(session, call, PHP_SUSPEND, result, "");
    fire(session, call, PHP_SUSPEND, line, value);
    if ((call->events & PHP_EVERY_CALL_EVENTS) && !call->has_lost_frame) {
        fire_any_function(session, call, PHP_FUNCTION_RETURN);
        fire(session, call, PHP_EXECUTE_RETURN, file_of(call), call->line);
    }
}

/* A fiber's calls are set aside with it, and a thread's row may pass to another thread unseen. */
static struct deferring_thread *deferring_thread(struct session *session, const struct call *call)
{
    return call->fiber || php.thread_block ? NULL : &session->deferring;
}

static uint64_t entry_paths(const struct session *session, const struct call *call)
{
    return answer_for(session, call)->used_values[PHP_ENTRY];
}

static bool defer_entry(struct session *session, struct call *call, enum timing_mode mode)
{
    size_t index = call - session->memory->calls;
    uint64_t paths = entry_paths(session, call);

    if (!deferral_is_allowed(mode, deferring_thread(session, call)) ||
        call->events & PHP_EVERY_CALL_EVENTS || (paths && index >= KEEPING_CALLS))
        return false;
    if (paths) {
        prepare_values(session, call, PHP_ENTRY, NULL, "");
        if (!values_keep(session, paths, session->memory->kept[index]))
            return false;
    }
    if (mode == TIMING_DEFERS_IN_VIEW)
        call->entry_event = deferral_enter(&session->deferring);
    return true;
}

struct call *calls_enter(struct session *session, const struct zend_frame *frame)
{
    const struct zend_function *function = frame->function;
    const struct php_announcement *answer = functions_answer(session, function);
    bool is_resumed = frame->flags & FRAME_IS_GENERATOR;
    uint32_t own_events = PHP_EVENT_BIT(PHP_FUNCTION_EVENTS) - 1 - GENERATOR_EVENTS;
    uint32_t events = answer ? answer->events & (is_resumed ? GENERATOR_EVENTS : own_events) : 0;
    uint32_t timing = (answer && !is_resumed ? answer->timing : 0) - 1;
    bool is_timed = timing < (session->channel_bytes - sizeof(struct php_channel)) /
                                 sizeof(struct timing_function);

    if (function->type != FUNCTION_BUILT_IN)
        events |= session->events & (function->name ? PHP_EVERY_CALL_EVENTS : PHP_EXECUTE_EVENTS);
    if (events == 0 && !is_timed)
        return NULL;

    struct call *call = open_call(session, frame);

    if (!call) {
        timing_add(&session->channel->calls_without_memory, 1);
        return NULL;
    }
    call->events = events;
    call->is_built_in = function->type == FUNCTION_BUILT_IN;
    call->announcement = answer ? answer - session->channel->announcements : 0;
    call->timing = is_timed ? timing + 1 : 0;

    enum timing_mode mode =
        is_timed ? timing_mode_of(&session->channel->timings[timing]) : TIMING_PROBES;

    call->is_deferred = mode > TIMING_PROBES && defer_entry(session, call, mode);
    if (events != 0 && !call->is_deferred)
        fire_entry(session, call);
    if (mode == TIMING_TOTALS || call->is_deferred) {
        timing_enter(&session->channel->timings[timing], session->shard_index);
        call->start_ticks = timing_ticks();
    }
    return call;
}

/* A fast call is left with no events, and a slow one fires its entry. */
static void end_deferral(struct session *session, struct call *call,
                         struct timing_function *function, uint64_t ticks)
{
    uint64_t events = timing_mode_of(function) == TIMING_DEFERS_IN_VIEW
                          ? deferral_leave(&session->deferring, call->entry_event)
                          : 0;
    bool is_slow = deferral_is_slow(function, ticks);

    deferral_count(function, session->shard_index, is_slow);
    if (!is_slow) {
        call->events = 0;
        return;
    }
    if (call - session->memory->calls < KEEPING_CALLS)
        values_restore(session, entry_paths(session, call),
                       session->memory->kept[call - session->memory->calls]);
    fire(session, call, PHP_ENTRY, 0, 0);
    session->deferral = (struct deferral){0, ticks, events};
}

static void stop_timing(struct session *session, struct call *call, bool is_unwound)
{
    if (!call->timing)
        return;

    uint64_t ticks = timing_ticks() - call->start_ticks;
    struct timing_function *function = &session->channel->timings[call->timing - 1];

    if (call->is_deferred)
        end_deferral(session, call, function, ticks);
    else if (call->start_ticks)
        timing_leave(function, session->shard_index, ticks, is_unwound);
    else
        session->deferral.thread =
            deferral_introduce(timing_mode_of(function), deferring_thread(session, call));
}

void calls_leave(struct session *session, struct call *call, const struct zend_value *result)
{
    stop_timing(session, call, false);
    if (call->events != 0)
        fire_exit(session, call, result);
    close_call(session, call);
}

void calls_unwind(struct session *session, struct call *call, const struct zend_object *exception)
{
    const char *cause = session->is_exiting ? "exit" : "";
    const struct zend_value thrown = {.pointer = (void *)exception, ZEND_TYPE_OBJECT};

    stop_timing(session, call, true);
    if (exception)
        cause = is_exit(exception) ? "exit" : exception->class->name->text;
    prepare_values(session, call, PHP_UNWIND, exception && !is_exit(exception) ? &thrown : NULL,
                   cause);
    fire(session, call, PHP_UNWIND, (uintptr_t)cause, 0);
    if (call->events != 0)
        fire_exit(session, call, NULL);
    close_call(session, call);
}

void calls_ignore(struct session *session, const struct zend_frame *frame)
{
    if (!calls_find(session, frame))
        open_call(session, frame);
}

/* Newest first, and each as if in its own fiber, so that every fiber sees its calls end in turn. */
void calls_unwind_all(struct session *session, const struct zend_frame *top)
{
    void *fiber = *running_fiber();

    for (struct call *call = session->newest_call; call; call = call->older)
        call->has_lost_frame = true;
    for (const struct zend_frame *frame = top; frame; frame = frame->previous) {
        struct call *call = calls_find(session, frame);

        if (call)
            call->has_lost_frame = false;
    }
    while (session->newest_call) {
        *running_fiber() = session->newest_call->fiber;
        calls_unwind(session, session->newest_call, NULL);
    }
    *running_fiber() = fiber;
}

void calls_exit_all(struct session *session, const struct zend_frame *top)
{
    session->is_exiting = true;
    calls_unwind_all(session, top);
    session->is_exiting = false;
}
