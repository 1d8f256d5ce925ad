/* A probe description, split into its parts, with macros such as $target expanded. */
#pragma once

/* Each part is a glob. None is NULL, and an empty one matches everything. */
struct pattern {
    const char *provider;
    const char *module;
    const char *function;
    const char *name;
};
