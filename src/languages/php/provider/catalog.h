/* The functions of one PHP that sonde has heard of, and their probes. */
#pragma once

#include "base/table.h"
#include "languages/php/abi/protocol.h"
#include "providers/provider.h"

struct php_probe {
    struct probe probe;
    struct php_tracee *tracee;
    struct php_function *function; /* NULL for the probes of PHP's own DTrace support */
    enum php_event event;
};

struct php_function {
    const char *class;
    const char *name;
    uint32_t number;    /* from 1 */
    uint32_t traits;    /* enum php_trait */
    uint32_t events;    /* that have a site */
    uint32_t timing;    /* index + 1, or 0 */
    bool was_announced; /* so all its traits are known */
    bool was_reviewed;  /* for calls that can't be seen */
    uint64_t used_values[PHP_FUNCTION_EVENTS];
    struct php_probe *probes[PHP_FUNCTION_EVENTS];
};

/* A method that a class has from another: its parent, or the one that it is an alias of. */
struct php_alias {
    const char *class;
    const struct php_function *function;
};

struct php_catalog {
    struct arena *arena;
    struct php_tracee *tracee;
    const char *provider_name; /* "php1234" */
    const char *module_name;
    pid_t pid;
    VECTOR(struct php_function *) functions;
    struct table by_name;
    VECTOR(struct php_alias) aliases;
    struct php_probe *static_probes[PHP_EVENTS];
};

/* Finds or adds the function, and adds to its traits. The names are untrusted. */
struct php_function *php_catalog_add(struct php_catalog *catalog, const char *class,
                                     const char *name, uint32_t traits);

/* Turns a name that only an alias has into that of the method which it calls. */
void php_catalog_resolve(const struct php_catalog *catalog, struct php_name *name);

/* The events that a pattern's name picks: a PHP_EVENT_BIT for each. */
uint32_t php_catalog_events(const char *name_pattern);

/* Returns the events of the probes that it appended. */
uint32_t php_catalog_match_static(struct php_catalog *catalog, const struct pattern *pattern,
                                  struct probes *out);

void php_catalog_match_functions(struct php_catalog *catalog, const struct php_name *pattern,
                                 uint32_t picked, struct probes *out);
bool php_catalog_has_match(const struct php_catalog *catalog, const struct php_name *pattern);

/* Offers functions by PHP's names for them. */
void php_catalog_suggest(const struct php_catalog *catalog, const struct php_name *pattern,
                         struct nearest *out);

/* Offers whole descriptions. */
void php_catalog_suggest_events(const struct php_catalog *catalog, const struct pattern *pattern,
                                struct nearest *out);

/* "App\Repo::find" */
void php_append_name(struct text *out, const char *class, const char *function);

void php_catalog_close(struct php_catalog *catalog);
