/*
 * Reads PHP's tables from outside, while it runs. A table may change meanwhile, so an entry can be
 * missed; the agent, which looks from inside, misses none.
 */
#pragma once

#include "languages/php/zend/runtime.h"

struct php_listed_function {
    const char *class; /* empty outside a class */
    const char *name;
    bool is_built_in;
    bool is_generator;
    const char *called_class; /* an heir or an alias through which it was found; or NULL */
};

/* Visits the named functions and methods that are loaded now. The names last for one visit. */
void php_tables_visit_functions(const struct php_runtime *runtime, bool with_built_ins,
                                void (*visit)(void *context, const struct php_listed_function *),
                                void *context);

/* False if no loaded extension has that setting. */
bool php_tables_read_setting(const struct php_runtime *runtime, const char *name, char *value,
                             size_t size);

bool php_tables_setting_is_on(const struct php_runtime *runtime, const char *name);
bool php_tables_thread_is_busy(const struct php_runtime *runtime, const struct php_globals *thread);
bool php_tables_request_is_running(const struct php_runtime *runtime); /* on any thread */
