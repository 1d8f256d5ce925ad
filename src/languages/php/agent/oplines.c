/*
 * A redirect points an opline at the VM's USER_OPCODE handler, which calls on_opline through a
 * table and then runs the opline as usual. Other oplines keep their speed.
 *
 * With opcache a pool shares its oplines, and a process whose table is empty crashes on a redirect.
 * So sonde has every process armed before any patches, and the table is never emptied. A redirect
 * that is reached when no sonde is left removes itself.
 */
#include "languages/php/agent/state.h"

enum {
    OPCODE_LIMIT = 256,
    RUN_THE_USUAL_HANDLER = 2, /* ZEND_USER_OPCODE_DISPATCH */
    EXCEPTION_OPLINE_COUNT = 3,
    WITHOUT_AUTOLOADING = 0x80,
    FINALLY_RETHROWS = -1, /* in place of the opline that a finally block returns to */
};

static const void *redirect;
static int (*extension_handlers[OPCODE_LIMIT])(struct zend_frame *);

static struct zend_opline *oplines_of(const struct zend_function *function)
{
    return FUNCTION(struct zend_opline *, function, opcodes);
}

static bool receives_argument(const struct zend_opline *opline)
{
    return opline->opcode == OPCODE_RECV || opline->opcode == OPCODE_RECV_INIT ||
           opline->opcode == OPCODE_RECV_VARIADIC;
}

/* A call skips some of the oplines that receive arguments, so it begins after them. */
static bool begins_call(const struct zend_function *function, const struct zend_opline *opline)
{
    return opline->opcode != OPCODE_HANDLE_EXCEPTION && !receives_argument(opline) &&
           (opline == oplines_of(function) || receives_argument(opline - 1));
}

struct zend_opline *oplines_first_opline(const struct zend_function *function)
{
    struct zend_opline *oplines = oplines_of(function);

    for (uint32_t i = 0; i < FUNCTION(uint32_t, function, last); i++)
        if (!receives_argument(&oplines[i]))
            return &oplines[i];
    return NULL;
}

static const struct zend_value *first_operand(const struct zend_frame *frame,
                                              const struct zend_opline *opline)
{
    if (opline->operand1_type == OPERAND_UNUSED)
        return NULL;

    const void *base = opline->operand1_type == OPERAND_CONSTANT ? (const void *)opline : frame;

    return &ZEND_MEMBER(struct zend_value, base, opline->operand1);
}

/* Whether the VM will go on in this function, at a catch or a finally block. */
static bool handles_exception(const struct zend_function *function, uint32_t at,
                              const struct zend_object *exception)
{
    const struct zend_try_block *tries =
        FUNCTION(struct zend_try_block *, function, try_catch_array);

    for (int i = 0; i < FUNCTION(int, function, last_try_catch) && tries[i].start <= at; i++) {
        if (exception && at < tries[i].catch_start)
            return true;
        if (at < tries[i].finally_start && !(exception && is_exit(exception)))
            return true;
    }
    return false;
}

static bool frees_loop_variable(const struct zend_opline *opline)
{
    return opline->opcode == OPCODE_FREE || opline->opcode == OPCODE_FE_FREE;
}

/* What a destructor throws while `return` leaves a loop counts as thrown at the loop's end. */
static uint32_t throwing_position(const struct zend_function *function,
                                  const struct zend_opline *thrower)
{
    const struct zend_opline *oplines = oplines_of(function);
    const struct zend_opline *end = oplines + FUNCTION(uint32_t, function, last);

    if (frees_loop_variable(thrower) && (thrower->extended_value & FREE_ON_RETURN))
        for (const struct zend_opline *opline = thrower; opline < end; opline++)
            if (frees_loop_variable(opline) && opline->operand1 == thrower->operand1 &&
                !(opline->extended_value & FREE_ON_RETURN))
                return opline - oplines;
    return thrower - oplines;
}

static void follow_exception(struct session *session, struct call *call)
{
    const struct zend_function *function = call->frame->function;
    const struct zend_opline *thrower = EXECUTOR(struct zend_opline *, opline_before_exception);
    const struct zend_object *exception = EXECUTOR(struct zend_object *, exception);

    if (!thrower || !handles_exception(function, throwing_position(function, thrower), exception))
        calls_unwind(session, call, exception);
}

/* The end of a finally block rethrows without passing through HANDLE_EXCEPTION. */
static void follow_finally(struct session *session, struct call *call,
                           const struct zend_opline *opline)
{
    const struct zend_function *function = call->frame->function;
    const struct zend_value *pending =
        &ZEND_MEMBER(struct zend_value, call->frame, opline->operand1);

    if (pending->extra == (uint32_t)FINALLY_RETHROWS &&
        !handles_exception(function, opline - oplines_of(function), pending->pointer))
        calls_unwind(session, call, pending->pointer);
}

static void follow_catch(struct session *session, const struct zend_frame *frame,
                         const struct zend_opline *opline)
{
    const struct zend_object *exception = EXECUTOR(struct zend_object *, exception);

    if (!exception)
        return;

    const struct zend_value *names =
        first_operand(frame, opline); /* as written, and in lower case */
    const struct zend_class *class =
        php.find_class(names[0].pointer, names[1].pointer, WITHOUT_AUTOLOADING);
    const uint64_t arguments[PHP_ARGUMENT_COUNT] = {(uintptr_t)exception->class->name->text};

    if (class && (class == exception->class || php.is_instance(exception->class, class)))
        session_fire(session, 0, PHP_EXCEPTION_CAUGHT, arguments);
}

static void follow_opline(struct session *session, const struct zend_frame *frame)
{
    const struct zend_opline *opline = frame->opline;
    struct call *call = calls_find(session, frame);

    /* A call's first opline may head a loop, and a generator can resume at any of its redirects. */
    if (!call && ((frame->flags & FRAME_IS_GENERATOR) || begins_call(frame->function, opline)))
        call = calls_enter(session, frame);
    if (opline->opcode == OPCODE_CATCH && (session->events & PHP_EVENT_BIT(PHP_EXCEPTION_CAUGHT)))
        follow_catch(session, frame, opline);
    if (opline->opcode == OPCODE_EXIT && !php.is_exit) {
        calls_exit_all(session, frame);
        return;
    }
    if (!call)
        return;
    switch (opline->opcode) {
    case OPCODE_RETURN:
    case OPCODE_RETURN_BY_REF:
    case OPCODE_GENERATOR_RETURN:
    case OPCODE_YIELD:
        calls_leave(session, call, first_operand(frame, opline));
        break;
    case OPCODE_GENERATOR_CREATE:
    case OPCODE_YIELD_FROM:
        calls_leave(session, call, NULL);
        break;
    case OPCODE_HANDLE_EXCEPTION:
        follow_exception(session, call);
        break;
    case OPCODE_FAST_RET:
        follow_finally(session, call, opline);
        break;
    default:
        break;
    }
}

static int on_opline(struct zend_frame *frame)
{
    struct zend_opline *opline = frame->opline;
    bool is_traced = false;

    for_each_session(session) {
        if (session_is_tracing(session)) {
            follow_opline(session, frame);
            is_traced = true;
        }
    }
    if (extension_handlers[opline->opcode])
        return extension_handlers[opline->opcode](frame);
    if (!is_traced && !sessions_reap() && oplines_is_redirect(opline))
        php.set_handler(opline);
    return RUN_THE_USUAL_HANDLER;
}

static const void *usual_handler(uint8_t opcode)
{
    struct zend_opline oplines[2] = {{.opcode = opcode}}; /* some opcodes look at the next one */

    php.set_handler(oplines);
    return oplines[0].handler;
}

/* Asks PHP to read back an entry that it never uses. */
static bool is_handler_table(void)
{
    int (**entry)(struct zend_frame *) = &php.user_handlers[OPCODE_LIMIT - 1];

    if (*entry)
        return false;
    *entry = on_opline;

    bool is_same = php.get_user_handler(OPCODE_LIMIT - 1) == on_opline;

    *entry = NULL;
    return is_same;
}

bool oplines_arm(void)
{
    if (!redirect && !is_handler_table())
        return false;
    redirect = usual_handler(OPCODE_USER_OPCODE);
    for (unsigned opcode = 0; opcode <= php.layout.last_opcode; opcode++) {
        int (*handler)(struct zend_frame *) = php.user_handlers[opcode];

        /* A handler that PHP does not know of is another sonde agent's, which has no sonde left. */
        if (handler && handler != on_opline && !extension_handlers[opcode] &&
            usual_handler(opcode) == redirect)
            extension_handlers[opcode] = handler;
        php.user_handlers[opcode] = on_opline;
    }
    return true;
}

void oplines_patch(struct zend_opline *opline)
{
    const void *handler = __atomic_load_n(&opline->handler, __ATOMIC_RELAXED);

    if (redirect && handler != redirect && compiled_save(opline, handler))
        __atomic_store_n(&opline->handler, redirect, __ATOMIC_RELEASE);
}

bool oplines_is_redirect(const struct zend_opline *opline)
{
    return opline->handler == redirect;
}

void oplines_restore(struct zend_opline *opline, const void *handler)
{
    const void *expected = redirect;

    __atomic_compare_exchange_n(&opline->handler, &expected, handler, false, __ATOMIC_RELEASE,
                                __ATOMIC_RELAXED);
}

static bool suspends(const struct zend_opline *opline)
{
    return opline->opcode == OPCODE_GENERATOR_CREATE || opline->opcode == OPCODE_YIELD ||
           opline->opcode == OPCODE_YIELD_FROM;
}

static bool may_end_call(const struct zend_opline *opline)
{
    return opline->opcode == OPCODE_RETURN || opline->opcode == OPCODE_RETURN_BY_REF ||
           opline->opcode == OPCODE_GENERATOR_RETURN || opline->opcode == OPCODE_FAST_RET ||
           suspends(opline);
}

/* Backwards, so that a process that enters the function meanwhile also sees it leave. */
void oplines_patch_calls(struct zend_function *function)
{
    struct zend_opline *oplines = oplines_of(function);

    for (uint32_t i = FUNCTION(uint32_t, function, last); i-- > 0;)
        if (may_end_call(&oplines[i]) || begins_call(function, &oplines[i]) ||
            (i > 0 && suspends(&oplines[i - 1])))
            oplines_patch(&oplines[i]);
}

void oplines_patch_catches(struct zend_function *function)
{
    struct zend_opline *oplines = oplines_of(function);

    for (uint32_t i = 0; i < FUNCTION(uint32_t, function, last); i++)
        if (oplines[i].opcode == OPCODE_CATCH)
            oplines_patch(&oplines[i]);
}

/* In PHP 7 nothing else tells that `exit` has ended every call. */
void oplines_patch_exits(struct zend_function *function)
{
    struct zend_opline *oplines = oplines_of(function);

    for (uint32_t i = 0; i < FUNCTION(uint32_t, function, last); i++)
        if (oplines[i].opcode == OPCODE_EXIT)
            oplines_patch(&oplines[i]);
}

void oplines_watch_exceptions(bool is_watching)
{
    struct zend_opline *oplines = &EXECUTOR(struct zend_opline, exception_op);

    for (int i = 0; i < EXCEPTION_OPLINE_COUNT; i++) {
        if (is_watching)
            oplines_patch(&oplines[i]);
        else if (oplines[i].handler == redirect)
            php.set_handler(&oplines[i]);
    }
}
