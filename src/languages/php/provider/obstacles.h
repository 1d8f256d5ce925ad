/* Settings and optimisations that hide calls from the agent. sonde refuses or warns, by name. */
#pragma once

#include "languages/php/provider/catalog.h"
#include "languages/php/zend/runtime.h"

/* What the warnings depend on, kept because the process may have exited by then. */
struct php_build {
    uint32_t api;
    bool opcache_inlines;
};

/* Memory that is shared and has no file of its own: opcache's, or php-fpm's scoreboard. */
bool php_obstacles_is_cache(const struct mapping *mapping);

enum php_jit php_obstacles_read_jit(const struct php_runtime *runtime);

/*
 * Older releases take a trace out of its loop at the wrong opline, and some of them crash when a
 * new trace is to end in one that is suspended.
 */
bool php_obstacles_has_sound_traces(const struct php_runtime *runtime);

/* Whether opcache keeps oplines in memory that other processes may share. */
bool php_obstacles_shares_oplines(const struct php_runtime *runtime);

/* Whether calls can be traced in a PHP that has started. */
bool php_obstacles_check(const struct php_runtime *runtime, struct error *error);

struct php_build php_obstacles_read_build(const struct php_runtime *runtime);

/* Warns about those of the traced functions that it has not yet looked at. */
void php_obstacles_review(const struct php_build *build, struct php_catalog *catalog,
                          const struct notifier *notifier);
