/*
 * Finds the code that PHP has loaded, and has the wanted functions patched. Patches vanish with
 * the oplines, at the end of a request or when opcache is reset, so all that is compiled or taken
 * from the cache is scanned each time.
 */
#include "languages/php/agent/state.h"

enum {
    PROPERTY_HOOK_COUNT = 2,
};

bool scan_is_wanted(struct session *session, const struct zend_function *function)
{
    if (!function->name)
        return session->events & PHP_EXECUTE_EVENTS;
    return functions_consider(session, function) || (session->events & PHP_EVERY_CALL_EVENTS);
}

void scan_function(struct session *session, struct zend_function *function)
{
    if (function->type == FUNCTION_BUILT_IN) {
        if (function->name && functions_consider(session, function)) {
            threads_lock();
            built_ins_wrap(session, function);
            threads_unlock();
        }
        return;
    }

    bool is_wanted = scan_is_wanted(session, function);
    bool has_wanted_catches = (session->events & PHP_EVENT_BIT(PHP_EXCEPTION_CAUGHT)) &&
                              FUNCTION(int, function, last_try_catch) > 0;

    if (session->channel->jit != PHP_JIT_NONE)
        compiled_review(session, function, is_wanted || has_wanted_catches);
    if (is_wanted)
        oplines_patch_calls(function);
    if (has_wanted_catches)
        oplines_patch_catches(function);
    if (!php.is_exit)
        oplines_patch_exits(function);
    if (php.layout.class_attributes)
        expressions_scan_function(session, function);

    /* Before 8.1, PHP keeps closures in the table of functions instead. */
    if (php.layout.dynamic_func_defs)
        for (uint32_t i = 0; i < FUNCTION(uint32_t, function, num_dynamic_func_defs); i++)
            scan_function(session,
                          FUNCTION(struct zend_function **, function, dynamic_func_defs)[i]);
}

/* The next entry down from *position, which starts at table->used; or NULL. */
static void *previous_entry(const struct zend_table *table, uint32_t *position, uint32_t *left)
{
    while (*position > 0 && *left > 0) {
        const struct zend_value *value = &table->buckets[--*position].value;

        if ((uint8_t)value->type_info != ZEND_TYPE_UNDEFINED)
            --*left;
        if ((uint8_t)value->type_info == php.layout.pointer_type)
            return value->pointer;
    }
    return NULL;
}

static void scan_functions(struct session *session, const struct zend_table *table, uint32_t newest,
                           const struct zend_class *scope)
{
    uint32_t position = table->used;

    for (struct zend_function *function; (function = previous_entry(table, &position, &newest));)
        if (!scope || function->scope == scope)
            scan_function(session, function);
}

static void scan_property_hooks(struct session *session, const struct zend_table *properties)
{
    uint32_t position = properties->used;
    uint32_t left = properties->count;

    for (void *property; (property = previous_entry(properties, &position, &left));) {
        struct zend_function **hooks = ZEND_MEMBER(void *, property, php.layout.hooks);

        for (int i = 0; hooks && i < PROPERTY_HOOK_COUNT; i++)
            if (hooks[i])
                scan_function(session, hooks[i]);
    }
}

static bool may_matter(const struct session *session, const struct zend_class *class)
{
    return (session->events & PHP_OPLINE_EVENTS) || !php.is_exit ||
           session->channel->jit != PHP_JIT_NONE || functions_may_match_in(session, class);
}

static void scan_classes(struct session *session, uint32_t newest)
{
    uint32_t position = CLASS_TABLE->used;

    for (struct zend_class *class; (class = previous_entry(CLASS_TABLE, &position, &newest));) {
        if (!may_matter(session, class))
            continue;
        scan_functions(session, &class->functions, UINT32_MAX, class);
        if (php.layout.hooks)
            scan_property_hooks(session, &class->properties);
        if (php.layout.class_attributes)
            expressions_scan_class(session, class);
    }
}

void scan_compiled(struct session *session, struct zend_function *code, uint32_t new_functions,
                   uint32_t new_classes)
{
    if ((session->pattern_count == 0 && !(session->events & PHP_OPLINE_EVENTS)) ||
        (code && session->channel->wants_only_built_ins && session->channel->jit == PHP_JIT_NONE))
        return;
    if (code)
        scan_function(session, code);
    scan_functions(session, FUNCTION_TABLE, new_functions, NULL);
    scan_classes(session, new_classes);
    if (session->has_news)
        session_ring(session);
}

/* The file that made a closure may be gone, and then only the object leads to its code. */
static void scan_closures(struct session *session)
{
    const struct zend_object_store *store = &EXECUTOR(struct zend_object_store, objects_store);

    for (uint32_t handle = 1; store->objects && handle < store->top; handle++) {
        struct zend_object *object = store->objects[handle];

        if (!object || (uintptr_t)object & 1 || object->class != *php.closure_class)
            continue;

        struct zend_function *function =
            &ZEND_MEMBER(struct zend_function, object, ZEND_CLOSURE_FUNCTION);

        if (function->type == FUNCTION_BUILT_IN)
            built_ins_wrap_closure(session, function);
        else if (FUNCTION(void *, function, opcodes))
            scan_function(session, function);
    }
}

static void scan_running_frames(struct session *session)
{
    const struct zend_frame *top = EXECUTOR(struct zend_frame *, current_execute_data);

    for (const struct zend_frame *frame = top; frame; frame = frame->previous) {
        struct zend_function *function = frame->function;

        if (!function || function->type == FUNCTION_BUILT_IN)
            continue;
        scan_function(session, function);

        /* Compiled code that is running now returns unseen. */
        if (sessions_are_prompted && top->function && top->function->type != FUNCTION_BUILT_IN &&
            !(frame->flags & FRAME_IS_GENERATOR))
            continue;
        if (scan_is_wanted(session, function) &&
            (frame != top || frame->opline > oplines_first_opline(function)))
            calls_ignore(session, frame);
    }
}

void scan_everything(struct session *session)
{
    /* What the JIT may keep depends on whether any method is wrapped, which shows only late. */
    for (int pass = session->channel->jit == PHP_JIT_NONE; pass < 2; pass++)
        scan_compiled(session, NULL, UINT32_MAX, UINT32_MAX);
    scan_running_frames(session);
    scan_closures(session);
    if (session->has_news)
        session_ring(session);
}

bool scan_stays_compiled(struct session *session)
{
    bool goes_on_directly = true; /* and not through a handler, as after a PHP function */
    bool has_traces = session->channel->jit == PHP_JIT_TRACES;

    if (!session->channel->may_patch || (!has_traces && session->channel->jit != PHP_JIT_FUNCTIONS))
        return false;
    for (const struct zend_frame *frame = EXECUTOR(struct zend_frame *, current_execute_data);
         frame; frame = frame->previous) {
        bool is_built_in = !frame->function || frame->function->type == FUNCTION_BUILT_IN;

        if (!is_built_in && goes_on_directly && compiled_may_hide_calls(session, frame->function))
            return true;
        goes_on_directly = has_traces || is_built_in || (frame->flags & FRAME_IS_TOP);
    }
    return false;
}
