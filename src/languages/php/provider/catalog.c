/* See catalog.h. */
#include "languages/php/provider/catalog.h"

#include <stdio.h>
#include <string.h>

#include "languages/php/abi/glob.h"

/* PHP's own probes keep the function field that its DTrace support gives them. */
static const struct {
    const char *name;
    const char *function;
} events[PHP_EVENTS] = {
    [PHP_ENTRY] = {"entry"},
    [PHP_RETURN] = {"return"},
    [PHP_UNWIND] = {"unwind"},
    [PHP_RESUME] = {"resume"},
    [PHP_SUSPEND] = {"suspend"},
    [PHP_REQUEST_STARTUP] = {"request-startup", "php_request_startup"},
    [PHP_REQUEST_SHUTDOWN] = {"request-shutdown", "php_request_shutdown"},
    [PHP_COMPILE_FILE_ENTRY] = {"compile-file-entry", "dtrace_compile_file"},
    [PHP_COMPILE_FILE_RETURN] = {"compile-file-return", "dtrace_compile_file"},
    [PHP_EXCEPTION_THROWN] = {"exception-thrown", "zend_throw_exception_internal"},
    [PHP_EXCEPTION_CAUGHT] = {"exception-caught", "ZEND_CATCH_SPEC_CONST_HANDLER"},
    [PHP_ERROR] = {"error", "zend_error"},
    [PHP_EXECUTE_ENTRY] = {"execute-entry", "dtrace_execute_ex"},
    [PHP_EXECUTE_RETURN] = {"execute-return", "dtrace_execute_ex"},
    [PHP_FUNCTION_ENTRY] = {"function-entry", "dtrace_execute_ex"},
    [PHP_FUNCTION_RETURN] = {"function-return", "dtrace_execute_ex"},
    [PHP_REQUEST_ENTRY] = {"entry", PHP_WHOLE_REQUEST},
    [PHP_REQUEST_RETURN] = {"return", PHP_WHOLE_REQUEST},
    [PHP_REQUEST_UNWIND] = {"unwind", PHP_WHOLE_REQUEST},
};

static const char *as_typed(const char *part)
{
    if (string_equals(part, PHP_NO_CLASS))
        return "";
    return part + (string_starts_with(part, PHP_ANY_NAMESPACE) ? strlen(PHP_ANY_NAMESPACE) : 0);
}

void php_append_name(struct text *out, const char *class, const char *function)
{
    class = as_typed(class);
    text_printf(out, "%s%s%s", class, *class ? "::" : "", as_typed(function));
}

static const char *printable_copy(struct arena *arena, const char *name, size_t limit)
{
    return string_escaped(arena, arena_substring(arena, name, strnlen(name, limit - 1)));
}

struct php_function *php_catalog_add(struct php_catalog *catalog, const char *class,
                                     const char *name, uint32_t traits)
{
    struct text key = {0};

    text_printf(&key, "%.*s::%.*s", PHP_CLASS_BYTES - 1, class, PHP_FUNCTION_BYTES - 1, name);

    struct php_function **slot =
        (struct php_function **)table_put_string(&catalog->by_name, key.bytes);

    text_close(&key);
    if (!*slot) {
        *slot = ARENA_NEW(catalog->arena, struct php_function);
        vector_push(&catalog->functions, *slot);
        (*slot)->class = printable_copy(catalog->arena, class, PHP_CLASS_BYTES);
        (*slot)->name = printable_copy(catalog->arena, name, PHP_FUNCTION_BYTES);
        (*slot)->number = catalog->functions.count;
    }
    (*slot)->traits |= traits;
    return *slot;
}

uint32_t php_catalog_events(const char *name_pattern)
{
    uint32_t picked = 0;

    for (int event = 0; event < PHP_EVENTS; event++)
        if (glob_matches(name_pattern, events[event].name))
            picked |= PHP_EVENT_BIT(event);
    return picked;
}

static struct probe *probe_of(struct php_catalog *catalog, struct php_function *function,
                              enum php_event event)
{
    struct php_probe **slot = function ? &function->probes[event] : &catalog->static_probes[event];

    if (!*slot) {
        *slot = ARENA_NEW(catalog->arena, struct php_probe);
        **slot = (struct php_probe){
            .probe = {catalog->provider_name, function ? function->class : catalog->module_name,
                      function ? function->name : events[event].function, events[event].name,
                      catalog->pid},
            .tracee = catalog->tracee,
            .function = function,
            .event = event,
        };
    }
    return &(*slot)->probe;
}

uint32_t php_catalog_match_static(struct php_catalog *catalog, const struct pattern *pattern,
                                  struct probes *out)
{
    uint32_t picked = php_catalog_events(pattern->name);
    uint32_t matched = 0;

    /* It is no function, so no glob takes it in. */
    if (!string_equals(pattern->function, PHP_WHOLE_REQUEST))
        picked &= PHP_EVENT_BIT(PHP_REQUEST_ENTRY) - 1;

    if (!glob_matches(pattern->module, catalog->module_name) &&
        !string_equals(pattern->module, "php"))
        return 0;
    for (int event = PHP_FUNCTION_EVENTS; event < PHP_EVENTS; event++) {
        if ((picked & PHP_EVENT_BIT(event)) &&
            glob_matches(pattern->function, events[event].function)) {
            vector_push(out, probe_of(catalog, NULL, event));
            matched |= PHP_EVENT_BIT(event);
        }
    }
    return matched;
}

static bool function_matches(const struct php_function *function, const char *class,
                             const char *name)
{
    return php_glob_matches(name, function->name) && php_glob_matches(class, function->class);
}

void php_catalog_match_functions(struct php_catalog *catalog, const struct php_name *pattern,
                                 uint32_t picked, struct probes *out)
{
    vector_for_each(entry, &catalog->functions) {
        struct php_function *function = *entry;
        int limit = function->traits & PHP_IS_GENERATOR ? PHP_FUNCTION_EVENTS : PHP_RESUME;

        if (!function_matches(function, pattern->class, pattern->function))
            continue;
        for (int event = 0; event < limit; event++)
            if (picked & PHP_EVENT_BIT(event))
                vector_push(out, probe_of(catalog, function, event));
    }
}

bool php_catalog_has_match(const struct php_catalog *catalog, const struct php_name *pattern)
{
    vector_for_each(function, &catalog->functions)
        if (function_matches(*function, pattern->class, pattern->function))
            return true;
    return false;
}

void php_catalog_resolve(const struct php_catalog *catalog, struct php_name *name)
{
    if (glob_is_pattern(as_typed(name->class)) || glob_is_pattern(as_typed(name->function)))
        return;
    vector_for_each(alias, &catalog->aliases) {
        if (php_glob_matches(name->function, alias->function->name) &&
            php_glob_matches(name->class, alias->class) && !php_catalog_has_match(catalog, name)) {
            *name = (struct php_name){0};
            snprintf(name->class, sizeof(name->class), "%s", alias->function->class);
            snprintf(name->function, sizeof(name->function), "%s", alias->function->name);
            return;
        }
    }
}

/* Without its namespace, if the wanted name has none. */
static const char *comparable(const char *wanted, const char *name)
{
    return !strchr(wanted, '\\') && strrchr(name, '\\') ? strrchr(name, '\\') + 1 : name;
}

void php_catalog_suggest(const struct php_catalog *catalog, const struct php_name *pattern,
                         struct nearest *out)
{
    struct text wanted = {0};
    struct text label = {0};

    const char *own_name = strrchr(pattern->function, '\\');

    php_append_name(&wanted, pattern->class, pattern->function);
    vector_for_each(entry, &catalog->functions) {
        const struct php_function *function = *entry;
        const char *separator = strrchr(function->name, '\\');
        const char *short_name = separator ? separator + 1 : function->name;

        text_truncate(&label, 0);
        php_append_name(&label, function->class, function->name);

        /* The commonest slips are a namespace left out, and a method that is inherited. */
        if (*pattern->function && !(function->traits & PHP_IS_BUILT_IN) &&
            php_glob_matches(own_name ? own_name + 1 : pattern->function, short_name))
            nearest_offer(out, short_name, short_name, label.bytes);
        else
            nearest_offer(out, text_string(&wanted),
                          comparable(text_string(&wanted),
                                     *as_typed(pattern->class) ? label.bytes : function->name),
                          label.bytes);
    }
    text_close(&wanted);
    text_close(&label);
}

void php_catalog_suggest_events(const struct php_catalog *catalog, const struct pattern *pattern,
                                struct nearest *out)
{
    for (int event = 0; event < PHP_REQUEST_ENTRY; event++) {
        bool is_static = event >= PHP_FUNCTION_EVENTS;

        nearest_offer(out, pattern->name, events[event].name,
                      arena_format(catalog->arena, "%s:%s:%s:%s", catalog->provider_name,
                                   is_static ? "" : pattern->module,
                                   is_static ? "" : pattern->function, events[event].name));
    }
}

void php_catalog_close(struct php_catalog *catalog)
{
    vector_close(&catalog->functions);
    vector_close(&catalog->aliases);
    table_close(&catalog->by_name);
}
