/* DTrace's stability attributes, such as Evolving/Evolving/Common. */
#pragma once

#include <stdbool.h>

#include "base/arena.h"
#include "dlang/pattern.h"

enum stability_level {
    STABILITY_INTERNAL,
    STABILITY_PRIVATE,
    STABILITY_OBSOLETE,
    STABILITY_EXTERNAL,
    STABILITY_UNSTABLE,
    STABILITY_EVOLVING,
    STABILITY_STABLE,
    STABILITY_STANDARD,
};

enum dependency_class {
    DEPENDENCY_UNKNOWN,
    DEPENDENCY_CPU,
    DEPENDENCY_PLATFORM,
    DEPENDENCY_GROUP,
    DEPENDENCY_ISA,
    DEPENDENCY_COMMON,
};

struct stability {
    enum stability_level names;
    enum stability_level data;
    enum dependency_class dependency;
};

/* Of D itself, and of the kernel's own types and symbols. */
#define STABILITY_OF_D ((struct stability){STABILITY_STABLE, STABILITY_STABLE, DEPENDENCY_COMMON})
#define STABILITY_OF_KERNEL \
    ((struct stability){STABILITY_PRIVATE, STABILITY_PRIVATE, DEPENDENCY_UNKNOWN})

struct stability stability_of_pattern(const struct pattern *pattern);
struct stability stability_lowest(struct stability a, struct stability b);
bool stability_reaches(struct stability stability, struct stability least);

/* Parts that are left out are the highest. */
bool stability_parse(const char *text, struct stability *out);

const char *stability_level_name(enum stability_level level);
const char *stability_class_name(enum dependency_class dependency);
const char *stability_format(struct arena *arena, struct stability stability);
