/*
 * Functions that are written in C. A plain function gets a wrapper as its handler. A method does
 * not, because subclasses copy its handler into opcache's shared memory, where our address would
 * crash other processes; but every call of a method goes through zend_execute_internal.
 */
#include "languages/php/agent/state.h"

enum {
    WRAPPED_SLOTS = 1 << 14,
    CLASS_SLOTS = 4096,
};

typedef void built_in_handler(struct zend_frame *frame, struct zend_value *result);

/* Never forgotten, since a closure made from a wrapped function keeps calling the wrapper. */
static struct wrapped {
    const struct zend_string *name;
    built_in_handler *handler;
} wrapped[WRAPPED_SLOTS];

static size_t wrapped_count;
static bool has_wrappers;
static struct hook execute_internal;

/* Whether a class may have a traced method. It spares the others' calls a search by name. */
static bool *class_mark(const struct zend_class *class)
{
    static bool marks[CLASS_SLOTS];

    return &marks[(uintptr_t) class / sizeof(struct zend_class) % CLASS_SLOTS];
}

static struct wrapped *find_wrapped(const struct zend_function *function)
{
    size_t slot = (uintptr_t)function->name / sizeof(struct zend_string) % WRAPPED_SLOTS;

    while (wrapped[slot].name && wrapped[slot].name != function->name)
        slot = (slot + 1) % WRAPPED_SLOTS;
    return &wrapped[slot];
}

static void call_traced(built_in_handler *handler, struct zend_frame *frame,
                        struct zend_value *result)
{
    bool is_traced = false;

    for_each_session(session) {
        if (session_is_tracing(session)) {
            calls_enter(session, frame);
            is_traced = true;
        }
    }
    if (!is_traced)
        sessions_reap();
    handler(frame, result);

    const struct zend_object *exception = EXECUTOR(struct zend_object *, exception);

    for_each_session(session) {
        struct call *call = session_is_tracing(session) ? calls_find(session, frame) : NULL;

        if (call && exception)
            calls_unwind(session, call, exception);
        else if (call)
            calls_leave(session, call, result);
    }
}

static void on_function(struct zend_frame *frame, struct zend_value *result)
{
    built_in_handler *handler = find_wrapped(frame->function)->handler;

    /* The JIT may have compiled our address into code that a process without wrappers shares. */
    if (!handler)
        handler = FUNCTION(built_in_handler *, frame->function, handler);
    call_traced(handler, frame, result);
}

static void on_execute_internal(struct zend_frame *frame, struct zend_value *result)
{
    built_in_handler *handler = execute_internal.previous;

    if (!handler)
        handler = FUNCTION(built_in_handler *, frame->function, handler);
    if (frame->function->scope && *class_mark(frame->function->scope))
        call_traced(handler, frame, result);
    else
        handler(frame, result);
}

void built_ins_wrap(struct session *session, struct zend_function *function)
{
    built_in_handler **handler = &FUNCTION(built_in_handler *, function, handler);
    struct wrapped *slot = find_wrapped(function);

    has_wrappers = true;
    if (function->scope) {
        *class_mark(function->scope) = true;
        hook_install(&execute_internal, php.execute_internal, on_execute_internal);
        return;
    }
    if (!slot->name) {
        if (wrapped_count == WRAPPED_SLOTS - 1) {
            timing_add(&session->channel->unannounced_functions, 1);
            return;
        }
        wrapped_count++;
        *slot = (struct wrapped){function->name, *handler};
    }

    /* Any other handler is somebody's wrapper around ours. */
    if (*handler == slot->handler)
        *handler = on_function;
}

/* One such as md5(...) has kept the handler of its time. */
void built_ins_wrap_closure(struct session *session, struct zend_function *function)
{
    if (function->scope || !function->name || !functions_consider(session, function))
        return;

    built_in_handler **kept = &ZEND_MEMBER(built_in_handler *, function,
                                           php.layout.function_bytes + ZEND_CLOSURE_HANDLER);
    const struct wrapped *slot = find_wrapped(function);

    if (slot->name && *kept == slot->handler)
        *kept = on_function;
    else if (*kept != on_function)
        timing_add(&session->channel->unwrapped_closures, 1);
}

bool built_ins_are_wrapped(void)
{
    return has_wrappers;
}

bool built_ins_have_methods(void)
{
    return execute_internal.place != NULL;
}

void built_ins_unwrap(void)
{
    const struct zend_table *table = FUNCTION_TABLE;

    has_wrappers = false;
    hook_remove(&execute_internal, on_execute_internal);
    for (uint32_t i = 0; wrapped_count > 0 && i < table->used; i++) {
        const struct zend_value *value = &table->buckets[i].value;
        struct zend_function *function = value->pointer;

        if ((uint8_t)value->type_info == php.layout.pointer_type &&
            function->type == FUNCTION_BUILT_IN &&
            FUNCTION(built_in_handler *, function, handler) == on_function)
            FUNCTION(built_in_handler *, function, handler) = find_wrapped(function)->handler;
    }
}
