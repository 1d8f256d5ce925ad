/*
 * PHP's function pointers, which tell of requests, compiling, exceptions and errors. The triggers,
 * which start a session, stay for good: removing one could race with the next sonde's join.
 */
#include <stdarg.h>
#include <string.h>

#include "languages/php/agent/state.h"

enum {
    /* E_ERROR, E_PARSE, E_CORE_ERROR, E_COMPILE_ERROR, E_USER_ERROR and E_RECOVERABLE_ERROR */
    FATAL_ERRORS = 1 | 4 | 16 | 64 | 256 | 4096,
    WITHOUT_BAILOUT = 1 << 15,
    MESSAGE_BYTES = 1024,
};

static struct hook post_startup, activate, deactivate, interrupt, compile_file, compile_string,
    throw_hook, error_callback;

void hook_install(struct hook *hook, void *place, void *ours)
{
    if (hook->place)
        return;
    *hook = (struct hook){place, *(void **)place};
    *hook->place = ours;
}

void hook_remove(struct hook *hook, void *ours)
{
    if (!hook->place || *hook->place != ours)
        return;
    *hook->place = hook->previous;
    hook->place = NULL;
}

static uint64_t text_argument(const char *text)
{
    return (uintptr_t)(text ? text : "");
}

static void fire_everywhere(enum php_event event, uint64_t first, uint64_t second, uint64_t third)
{
    const uint64_t arguments[PHP_ARGUMENT_COUNT] = {first, second, third};

    for_each_session(session)
        if (session_is_tracing(session) && (session->events & PHP_EVENT_BIT(event)))
            session_fire(session, 0, event, arguments);
}

static uint64_t request_argument(size_t offset)
{
    const char *text = REQUEST(const char *, offset);

    return (uintptr_t)(text ? text : "-"); /* as PHP's own probes have it */
}

static void fire_request(enum php_event event)
{
    fire_everywhere(event, request_argument(SAPI_PATH_TRANSLATED),
                    request_argument(SAPI_REQUEST_URI), request_argument(SAPI_REQUEST_METHOD));
}

static int call_previous(const struct hook *hook)
{
    return hook->previous ? ((int (*)(void))hook->previous)() : 0;
}

static int on_activate(void)
{
    int status = call_previous(&activate);

    if (EXECUTOR(bool, active)) {
        sessions_update();
        fire_request(PHP_REQUEST_STARTUP);
        fire_request(PHP_REQUEST_ENTRY);
    }
    return status;
}

static int on_deactivate(void)
{
    /* A client that hangs up ends calls without any error, and fibers may be left suspended. */
    for_each_session(session) {
        if (session_is_tracing(session)) {
            calls_unwind_all(session, NULL);
            session->announces_everything = false;
            if (session->has_fatal_error && (session->events & PHP_EVENT_BIT(PHP_REQUEST_UNWIND)))
                session_fire(session, 0, PHP_REQUEST_UNWIND,
                             (const uint64_t[PHP_ARGUMENT_COUNT]){text_argument(NULL)});
            session->has_fatal_error = false;
        }
    }
    if (REQUEST(bool, SAPI_STARTED)) {
        fire_request(PHP_REQUEST_RETURN);
        fire_request(PHP_REQUEST_SHUTDOWN);
    }
    return call_previous(&deactivate);
}

static void on_interrupt(struct zend_frame *frame)
{
    /* First, since what else was due, such as a signal's handler, may call traced functions. */
    sessions_update();
    if (interrupt.previous)
        ((void (*)(struct zend_frame *))interrupt.previous)(frame);
}

void hooks_install_triggers(void)
{
    hook_install(&activate, php.server + SAPI_MODULE_ACTIVATE, on_activate);
    hook_install(&interrupt, php.interrupt, on_interrupt);
}

bool hooks_are_lost(void)
{
    void **place = (void **)(php.server + SAPI_MODULE_ACTIVATE);

    return activate.place && (activate.place != place || *place == activate.previous);
}

/* PHP's startup overwrites every other pointer. */
static int on_post_startup(void)
{
    hooks_install_triggers();
    return call_previous(&post_startup);
}

void hooks_await_startup(void)
{
    hook_install(&post_startup, php.post_startup, on_post_startup);
}

/* Both compilers take at most three words. With opcache, "compiling" is mostly a lookup. */
static struct zend_function *compile(const struct hook *hook, void *first, void *second,
                                     void *third)
{
    uint32_t functions_before = FUNCTION_TABLE->count;
    uint32_t classes_before = CLASS_TABLE->count;
    struct zend_function *code =
        ((struct zend_function * (*)(void *, void *, void *)) hook->previous)(first, second, third);
    int32_t new_functions = (int32_t)(FUNCTION_TABLE->count - functions_before);
    int32_t new_classes = (int32_t)(CLASS_TABLE->count - classes_before);

    sessions_reap();
    for_each_session(session)
        if (session_is_tracing(session))
            scan_compiled(session, code, new_functions > 0 ? new_functions : 0,
                          new_classes > 0 ? new_classes : 0);
    return code;
}

static uint64_t file_name_argument(const void *name)
{
    if (!name || php.layout.has_plain_file_names)
        return text_argument(name);
    return (uintptr_t)((const struct zend_string *)name)->text;
}

static void fire_compile(enum php_event event, const void *file)
{
    const struct zend_string *path =
        ZEND_MEMBER(struct zend_string *, file, ZEND_FILE_HANDLE_OPENED_PATH);
    uint64_t name = file_name_argument(ZEND_MEMBER(void *, file, ZEND_FILE_HANDLE_FILENAME));

    fire_everywhere(event, path ? (uintptr_t)path->text : name, name, 0);
}

static struct zend_function *on_compile_file(void *file, void *type)
{
    fire_compile(PHP_COMPILE_FILE_ENTRY, file);

    struct zend_function *code = compile(&compile_file, file, type, NULL);

    fire_compile(PHP_COMPILE_FILE_RETURN, file);
    return code;
}

static struct zend_function *on_compile_string(void *source, void *name, void *position)
{
    return compile(&compile_string, source, name, position);
}

static void on_throw(void *thrown)
{
    const struct zend_object *exception =
        thrown && php.layout.api < PHP_API_8_0 ? ((struct zend_value *)thrown)->pointer : thrown;

    if (exception)
        fire_everywhere(PHP_EXCEPTION_THROWN, (uintptr_t)exception->class->name->text, 0, 0);
    if (throw_hook.previous)
        ((void (*)(void *))throw_hook.previous)(thrown);
}

static void on_error(int type, const void *file, uint32_t line, const struct zend_string *message)
{
    (void)type;
    fire_everywhere(PHP_ERROR, (uintptr_t)message->text, file_name_argument(file), line);
}

/* PHP 7 has no observers of errors, and this hook is given what printf would be. */
static void fire_unformatted_error(const char *file, uint32_t line, const char *format,
                                   va_list arguments)
{
    char message[MESSAGE_BYTES];
    va_list copy;

    va_copy(copy, arguments);
    php.format(message, sizeof(message), format, copy);
    va_end(copy);
    fire_everywhere(PHP_ERROR, (uintptr_t)message, text_argument(file), line);
}

/* It turns a fatal error of its own into an exception, and the script goes on. */
static bool is_soap_client(const struct zend_frame *frame)
{
    static const char name[] = "SoapClient";
    const struct zend_class *class = frame && frame->function ? frame->function->scope : NULL;

    return class && class->name->length == sizeof(name) - 1 &&
           memcmp(class->name->text, name, sizeof(name)) == 0;
}

/* An error that no handler of the script has taken. A fatal one leaves every frame by longjmp. */
static void on_unhandled_error(int type, void *file, uint32_t line, void *message,
                               va_list arguments)
{
    const struct zend_frame *top = EXECUTOR(struct zend_frame *, current_execute_data);
    bool is_fatal = (type & FATAL_ERRORS) && !(type & WITHOUT_BAILOUT) && !is_soap_client(top);

    if (!php.observe_errors)
        fire_unformatted_error(file, line, message, arguments);
    for_each_session(session) {
        session->has_fatal_error |= (type & FATAL_ERRORS) && !is_soap_client(top);
        if (is_fatal && session_is_tracing(session))
            calls_unwind_all(session, top);
    }
    ((void (*)(int, void *, uint32_t, void *, va_list))error_callback.previous)(type, file, line,
                                                                                message, arguments);
}

void hooks_install(void)
{
    static bool observes_errors; /* PHP has no way to take an observer back */

    hook_install(&deactivate, php.server + SAPI_MODULE_DEACTIVATE, on_deactivate);
    hook_install(&compile_file, php.compile_file, on_compile_file);
    hook_install(&compile_string, php.compile_string, on_compile_string);
    hook_install(&throw_hook, php.throw_hook, on_throw);
    hook_install(&error_callback, php.error_callback, on_unhandled_error);
    if (!observes_errors && php.observe_errors)
        php.observe_errors(on_error);
    observes_errors = true;
}

void hooks_remove(void)
{
    hook_remove(&deactivate, on_deactivate);
    hook_remove(&compile_file, on_compile_file);
    hook_remove(&compile_string, on_compile_string);
    hook_remove(&throw_hook, on_throw);
    hook_remove(&error_callback, on_unhandled_error);
}
