/* Reads, compares and names stability attributes. */
#include "dlang/stability.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"

static const char *const levels[] = {
    "Internal", "Private", "Obsolete", "External", "Unstable", "Evolving", "Stable", "Standard",
};
static const char *const classes[] = {"Unknown", "CPU", "Platform", "Group", "ISA", "Common"};

struct stability stability_of_pattern(const struct pattern *pattern)
{
    /* Without a provider, a description may match other probes tomorrow. */
    if (!pattern->provider[0] || glob_is_pattern(pattern->provider))
        return (struct stability){STABILITY_UNSTABLE, STABILITY_UNSTABLE, DEPENDENCY_COMMON};
    if (string_equals(pattern->provider, "dtrace"))
        return STABILITY_OF_D;
    if (pattern->module[0] || pattern->function[0])
        return STABILITY_OF_KERNEL;
    return (struct stability){STABILITY_EVOLVING, STABILITY_EVOLVING, DEPENDENCY_COMMON};
}

struct stability stability_lowest(struct stability a, struct stability b)
{
    return (struct stability){MIN(a.names, b.names), MIN(a.data, b.data),
                              MIN(a.dependency, b.dependency)};
}

bool stability_reaches(struct stability stability, struct stability least)
{
    return stability.names >= least.names && stability.data >= least.data &&
           stability.dependency >= least.dependency;
}

/* Consumes one part, and returns its index among the names, or -1. */
static int parse_part(const char **text, const char *const *names, int count)
{
    size_t length = strcspn(*text, "/");

    if (!**text)
        return count - 1;
    for (int i = 0; i < count; i++) {
        if (strlen(names[i]) == length && strncasecmp(*text, names[i], length) == 0) {
            *text += length + ((*text)[length] == '/');
            return i;
        }
    }
    return -1;
}

bool stability_parse(const char *text, struct stability *out)
{
    int names = parse_part(&text, levels, COUNT_OF(levels));
    int data = parse_part(&text, levels, COUNT_OF(levels));
    int dependency = parse_part(&text, classes, COUNT_OF(classes));

    if (names < 0 || data < 0 || dependency < 0 || *text)
        return false;
    *out = (struct stability){names, data, dependency};
    return true;
}

const char *stability_level_name(enum stability_level level)
{
    return levels[level];
}

const char *stability_class_name(enum dependency_class dependency)
{
    return classes[dependency];
}

const char *stability_format(struct arena *arena, struct stability stability)
{
    return arena_format(arena, "%s/%s/%s", levels[stability.names], levels[stability.data],
                        classes[stability.dependency]);
}
