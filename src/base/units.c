/* Times and sizes as people write and read them. */
#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/macros.h"

static const struct {
    const char *short_name;
    const char *long_name;
    uint64_t ns;
} time_units[] = {
    {"ns", "nsec", 1},
    {"us", "usec", NS_PER_US},
    {"ms", "msec", NS_PER_MS},
    {"s", "sec", NS_PER_SECOND},
    {"m", "min", 60 * NS_PER_SECOND},
    {"h", "hour", 3600 * NS_PER_SECOND},
    {"d", "day", 86400 * NS_PER_SECOND},
};

/* The length of the period that `number` of `unit` stands for, or -1. */
static long double period_ns(long double number, const char *unit)
{
    if (strcasecmp(unit, "hz") == 0)
        return number > 0 ? NS_PER_SECOND / number : -1;
    for (size_t i = 0; i < COUNT_OF(time_units); i++)
        if (strcasecmp(unit, time_units[i].short_name) == 0 ||
            strcasecmp(unit, time_units[i].long_name) == 0)
            return number * time_units[i].ns;
    return -1;
}

bool units_parse_duration(const char *string, const char *default_unit, uint64_t *duration_ns)
{
    char *unit;
    long double number = strtold(string, &unit);

    if (!isdigit((unsigned char)string[0]) || unit != string + strspn(string, "0123456789."))
        return false;

    long double ns = period_ns(number, *unit ? unit : default_unit);

    if (ns < 0 || ns > INT64_MAX)
        return false;
    *duration_ns = ns > 0 && ns < 1 ? 1 : (uint64_t)(ns + 0.5L); /* 0 tends to mean no limit */
    return true;
}

bool units_parse_size(const char *string, uint64_t *bytes)
{
    static const char prefixes[] = "kmgt";
    char *unit;

    errno = 0;
    uint64_t number = strtoull(string, &unit, 0);

    if (!isdigit((unsigned char)string[0]) || errno)
        return false;

    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    unsigned shift = prefix ? 10 * (unsigned)(prefix - prefixes + 1) : 0;

    if (prefix)
        unit += strcasecmp(unit + 1, "ib") == 0 ? 2 : 1;
    if ((*unit && strcasecmp(unit, "b") != 0) || number > (uint64_t)INT64_MAX >> shift)
        return false;
    *bytes = number << shift;
    return true;
}

static struct units_label format_scaled(uint64_t amount, double step, const char *const *names)
{
    struct units_label label;
    double value = (double)amount;
    size_t unit = 0;

    for (; value >= 999.5 && names[unit + 1]; unit++)
        value /= step;

    int decimals = unit == 0 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;

    snprintf(label.string, sizeof(label.string), "%.*f %s", decimals, value, names[unit]);
    return label;
}

struct units_label units_format_duration(uint64_t duration_ns)
{
    return format_scaled(duration_ns, 1000, (const char *const[]){"ns", "us", "ms", "s", NULL});
}

struct units_label units_format_size(uint64_t bytes)
{
    return format_scaled(bytes, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB", NULL});
}
