/*
 * Code that PHP's JIT has compiled passes no redirect. It is entered through the handlers of some
 * oplines, so a function is suspended by redirecting those: it is then interpreted. That is done to
 * the chosen functions, and to those whose code could hold a copy of one, or call one directly:
 *
 *   - The function JIT calls a built-in by its address, and enters PHP code through a handler.
 *   - A trace goes on into what its function calls, but never returns beyond that function, unless
 *     it is recursive. So a function that can't reach a chosen one keeps its traces.
 *   - Any other keeps those that traces.c finds to hold none. It begins no new root meanwhile,
 *     which would have to end at a barred function, and would stay that short for good.
 *
 * The handlers are saved in the channel, and the first process to see sonde gone puts them back.
 */
#include "languages/php/agent/state.h"

enum {
    CALLEE_LIMIT = 32, /* looked into, for one function */
    PROBE_LIMIT = 64,
    JOIN_SHIFT = 48, /* a saved handler carries its join above its address */
    IS_BAR = 1,      /* added to the JIT's data of a function, which is saved with its oplines */
};

static bool is_compiled(const void *handler)
{
    return (uintptr_t)handler - php.module_start >= php.module_end - php.module_start;
}

/* A reloaded PHP uses the same channel, and has other memory. */
static uint64_t mark_of(const struct session *session)
{
    return (uint64_t)session->join << JOIN_SHIFT;
}

static struct php_saved_handler *find_saved(struct php_channel *channel, uint64_t opline,
                                            bool may_add)
{
    uint64_t first = hash_address(opline);

    for (unsigned i = 0; i < PROBE_LIMIT; i++) {
        struct php_saved_handler *saved = &channel->saved[(first + i) % PHP_SAVED_HANDLER_LIMIT];
        uint64_t held = __atomic_load_n(&saved->opline, __ATOMIC_ACQUIRE);

        if (held == 0 && !may_add)
            return NULL;
        if (held == 0 && __atomic_compare_exchange_n(&saved->opline, &held, opline, false,
                                                     __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
            return saved;
        if (held == opline)
            return saved;
    }
    return NULL;
}

static bool keeps_handlers(const struct session *session)
{
    return session_is_under_way(session) && session->channel->may_patch &&
           session->channel->jit != PHP_JIT_NONE;
}

/* An ordinary handler only voids what was saved for the address before opcache was reset. */
static bool save(const struct session *session, const void *opline, const void *handler)
{
    struct php_channel *channel = session->channel;
    bool is_needed = is_compiled(handler);
    struct php_saved_handler *saved = find_saved(channel, (uintptr_t)opline, is_needed);

    if (saved) {
        __atomic_store_n(&channel->has_saved_handlers, true, __ATOMIC_RELEASE);
        __atomic_store_n(&saved->handler, is_needed ? (uintptr_t)handler | mark_of(session) : 0,
                         __ATOMIC_RELEASE);
    } else if (is_needed) {
        timing_add(&channel->unsuspended_places, 1);
    }
    return saved || !is_needed;
}

static bool save_for_all(const void *opline, const void *handler)
{
    bool ok = true;

    for_each_session(session)
        if (keeps_handlers(session))
            ok &= save(session, opline, handler);
    return ok;
}

bool compiled_save(const struct zend_opline *opline, const void *handler)
{
    return save_for_all(opline, handler);
}

bool compiled_save_bar(const void *jit_data, const void *oplines)
{
    return save_for_all((const char *)jit_data + IS_BAR, oplines);
}

/* Another sonde may need the redirect, and then has the handler to put back. */
static bool hand_over(const struct session *ending, const void *opline, const void *handler)
{
    bool has_heir = false;

    for_each_session(session)
        if (session != ending && keeps_handlers(session) && !channel_has_ended(session->channel))
            has_heir |= save(session, opline, handler);
    return has_heir;
}

void compiled_resume(const struct session *session)
{
    struct php_channel *channel = session->channel;

    if (!__atomic_load_n(&channel->has_saved_handlers, __ATOMIC_ACQUIRE) ||
        session->join != channel->joins)
        return;
    for (size_t i = 0; i < PHP_SAVED_HANDLER_LIMIT; i++) {
        struct php_saved_handler *saved = &channel->saved[i];
        uint64_t marked = __atomic_load_n(&saved->handler, __ATOMIC_ACQUIRE);
        void *place = (void *)saved->opline;
        const void *handler = (const void *)(marked ^ mark_of(session));

        if (marked == 0 || marked >> JOIN_SHIFT != session->join)
            continue;
        if (saved->opline & IS_BAR) {
            if (!hand_over(session, place, handler))
                traces_unbar((char *)place - IS_BAR, handler);
        } else if (oplines_is_redirect(place) && !hand_over(session, place, handler)) {
            oplines_restore(place, handler);
        }
        __atomic_store_n(&saved->handler, 0, __ATOMIC_RELEASE);
    }
}

/* The name as written comes first where the compiler could not resolve it. */
static unsigned first_name(const struct zend_opline *opline)
{
    return opline->opcode != OPCODE_INIT_FCALL;
}

static unsigned last_name(const struct zend_opline *opline)
{
    return first_name(opline) + (opline->opcode == OPCODE_INIT_NS_FCALL_BY_NAME);
}

/* The function that an opline prepares a call of, if it names one that is loaded; or NULL. */
static const struct zend_function *find_callee(const struct zend_opline *opline)
{
    const struct zend_value *names = &ZEND_MEMBER(struct zend_value, opline, opline->operand2);

    for (unsigned i = first_name(opline); i <= last_name(opline); i++) {
        const struct zend_value *entry = php.find_entry(FUNCTION_TABLE, names[i].pointer);

        if (entry)
            return entry->pointer;
    }
    return NULL;
}

static bool names_function(const struct zend_opline *opline)
{
    return opline->opcode == OPCODE_INIT_FCALL || opline->opcode == OPCODE_INIT_FCALL_BY_NAME ||
           opline->opcode == OPCODE_INIT_NS_FCALL_BY_NAME;
}

static bool names_method(const struct zend_opline *opline)
{
    return (opline->opcode == OPCODE_INIT_METHOD_CALL ||
            opline->opcode == OPCODE_INIT_STATIC_METHOD_CALL) &&
           opline->operand2_type == OPERAND_CONSTANT;
}

/* The method's name in lower case follows that as written. */
static const struct zend_string *method_name(const struct zend_opline *opline)
{
    return (&ZEND_MEMBER(struct zend_value, opline, opline->operand2))[1].pointer;
}

/* For a call on $this or self that no subclass can take over; or NULL. A closure may be rebound. */
static const struct zend_function *find_own_method(const struct zend_function *caller,
                                                   const struct zend_opline *opline)
{
    struct zend_class *class = caller->scope;

    if (!class || class->flags & CLASS_IS_TRAIT || caller->flags & php.layout.closure_flag ||
        opline->operand1_type != OPERAND_UNUSED)
        return NULL;

    const struct zend_value *entry = php.find_entry(&class->functions, (void *)method_name(opline));
    const struct zend_function *method = entry ? entry->pointer : NULL;

    if (!method || method->scope != class)
        return NULL;
    if (opline->opcode == OPCODE_INIT_STATIC_METHOD_CALL)
        return (opline->operand1 & FETCH_CLASS_MASK) == FETCH_CLASS_SELF ? method : NULL;
    return method->flags & (FUNCTION_IS_PRIVATE | FUNCTION_IS_FINAL) ||
                   class->flags & CLASS_IS_FINAL
               ? method
               : NULL;
}

/* Whether a call by this name can't itself be one of a chosen method, whatever its class. */
static bool names_other_method(const struct session *session, const struct zend_opline *opline)
{
    return names_method(opline) && !functions_match(session, NULL, method_name(opline)->text) &&
           !functions_match(session, NULL, "__call") &&
           !functions_match(session, NULL, "__callStatic");
}

static bool takes_prepared_call(const struct zend_opline *opline)
{
    return opline->opcode == OPCODE_DO_FCALL || opline->opcode == OPCODE_DO_ICALL ||
           opline->opcode == OPCODE_DO_UCALL || opline->opcode == OPCODE_DO_FCALL_BY_NAME ||
           opline->opcode == OPCODE_CALLABLE_CONVERT;
}

static bool may_hide_calls(struct session *session, const struct zend_function *function,
                           int *callees_left)
{
    const struct zend_opline *oplines = FUNCTION(struct zend_opline *, function, opcodes);
    bool follows_calls = session->channel->jit != PHP_JIT_FUNCTIONS;
    int unknown_calls = 0;

    for (uint32_t i = 0; i < FUNCTION(uint32_t, function, last); i++) {
        const struct zend_function *callee = names_function(&oplines[i]) ? find_callee(&oplines[i])
                                             : names_method(&oplines[i])
                                                 ? find_own_method(function, &oplines[i])
                                                 : NULL;
        bool is_known = callee || (!follows_calls && built_ins_have_methods() &&
                                   names_other_method(session, &oplines[i]));

        unknown_calls += takes_prepared_call(&oplines[i]) - is_known;
        if (!callee || (callee->type != FUNCTION_BUILT_IN &&
                        (!follows_calls || FUNCTION(void *, callee, opcodes) == oplines)))
            continue;
        if (callee->type == FUNCTION_BUILT_IN
                ? functions_consider(session, callee)
                : scan_is_wanted(session, callee) || --*callees_left < 0 ||
                      may_hide_calls(session, callee, callees_left))
            return true;
    }
    return unknown_calls > 0 && (follows_calls || built_ins_have_methods());
}

bool compiled_may_hide_calls(struct session *session, const struct zend_function *function)
{
    return may_hide_calls(session, function, &(int){CALLEE_LIMIT});
}

static bool may_name_chosen_function(const struct session *session,
                                     const struct zend_opline *opline)
{
    const struct zend_value *names = &ZEND_MEMBER(struct zend_value, opline, opline->operand2);

    for (unsigned i = first_name(opline); i <= last_name(opline); i++)
        if (functions_match(session, "", ((const struct zend_string *)names[i].pointer)->text))
            return true;
    return false;
}

/* Whether it prepares a call of no chosen built-in, nor, if asked, a bound one of chosen code. */
static bool prepares_other_call(struct session *session, const struct zend_function *caller,
                                const struct zend_opline *opline, bool with_bound_calls)
{
    const struct zend_function *callee;

    if (names_function(opline)) {
        callee = find_callee(opline);
        return !(callee && callee->type == FUNCTION_BUILT_IN &&
                 functions_consider(session, callee)) &&
               !(with_bound_calls && may_name_chosen_function(session, opline));
    }
    if (names_method(opline)) {
        bool may_be_bound = opline->opcode == OPCODE_INIT_STATIC_METHOD_CALL ||
                            opline->operand1_type == OPERAND_UNUSED;

        if ((callee = find_own_method(caller, opline)))
            return !(with_bound_calls && scan_is_wanted(session, callee));
        return !(built_ins_have_methods() || (with_bound_calls && may_be_bound)) ||
               names_other_method(session, opline);
    }
    if (opline->opcode == OPCODE_NEW)
        return !(built_ins_have_methods() || with_bound_calls) ||
               !functions_match(session, NULL, "__construct");
    return opline->opcode == OPCODE_INIT_DYNAMIC_CALL && !built_ins_are_wrapped();
}

static bool may_call_chosen(struct session *session, const struct zend_function *function,
                            bool with_bound_calls)
{
    const struct zend_opline *oplines = FUNCTION(struct zend_opline *, function, opcodes);
    int unknown_calls = 0;

    for (uint32_t i = 0; i < FUNCTION(uint32_t, function, last); i++)
        unknown_calls += takes_prepared_call(&oplines[i]) -
                         prepares_other_call(session, function, &oplines[i], with_bound_calls);
    return unknown_calls != 0;
}

bool compiled_may_bind_chosen(struct session *session, const struct zend_function *function)
{
    return may_call_chosen(session, function, true);
}

uint32_t compiled_choice(const struct session *session)
{
    return session->generation << 2 | built_ins_are_wrapped() << 1 | built_ins_have_methods();
}

/*
 * Remembered, since each request asks again. A reset of opcache makes that stale, but also leaves
 * no trace that depends on it.
 */
static bool may_call_chosen_built_in(struct session *session, const struct zend_function *function)
{
    uint64_t oplines = FUNCTION(uint64_t, function, opcodes);
    struct screened_function *known =
        &session->memory->screened[hash_address(oplines) % SCREENED_SLOTS];

    if (!built_ins_are_wrapped())
        return false;
    if (known->oplines != oplines || known->choice != compiled_choice(session))
        *known = (struct screened_function){oplines, compiled_choice(session),
                                            may_call_chosen(session, function, false)};
    return known->calls_chosen;
}

void compiled_review(struct session *session, struct zend_function *function, bool is_patched)
{
    const struct php_traces *traces = &session->channel->traces;
    struct zend_opline *oplines = FUNCTION(struct zend_opline *, function, opcodes);
    bool has_table = traces->table && keeps_handlers(session);
    bool must_bar = has_table && (is_patched || may_call_chosen_built_in(session, function));
    bool must_suspend = is_patched || must_bar;
    bool has_suspended = false, has_kept = false;

    if (must_bar)
        traces_bar(session, function);
    for (uint32_t i = FUNCTION(uint32_t, function, last); i-- > 0;) {
        if (!is_compiled(oplines[i].handler))
            continue;

        bool is_in_doubt =
            has_table && !must_bar && (uintptr_t)oplines[i].handler >= traces->first_code;

        if (is_in_doubt && !traces_may_hold_chosen(session, function)) {
            has_kept = true;
            continue;
        }
        if (!must_suspend && !(must_suspend = compiled_may_hide_calls(session, function)))
            return;
        if (is_in_doubt)
            traces_bar(session, function); /* a new trace could not end in a suspended one */
        oplines_patch(&oplines[i]);
        has_suspended = true;
    }
    if (has_suspended && !has_kept && !is_patched)
        timing_add(&session->channel->suspended_bystanders, 1);
}
