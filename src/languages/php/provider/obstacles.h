/* Settings and optimisations that hide calls from the agent. sonde refuses or warns, by name. */
#pragma once

#include "languages/php/provider/catalog.h"
#include "languages/php/zend/runtime.h"

/* What the warnings depend on, kept because the process may have exited by then. */
struct php_build {
    uint32_t api;
    bool opcache_inlines;
};

/* Whether opcache keeps oplines in memory that other processes may share. */
bool php_obstacles_shares_oplines(const struct php_runtime *runtime);

/* Whether calls can be traced in a PHP that has started. */
bool php_obstacles_check(const struct php_runtime *runtime, struct error *error);

struct php_build php_obstacles_read_build(const struct php_runtime *runtime);

/* Warns about those of the traced functions that it has not yet looked at. */
void php_obstacles_review(const struct php_build *build, struct php_catalog *catalog,
                          const struct notifier *notifier);
