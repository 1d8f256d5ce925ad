/* How a provider describes args[] to the checker. */
#pragma once

#include <stdbool.h>

struct type;

/* What args[index] is: the probe's argument `source`, as `type`, and then translated. */
struct typed_argument {
    unsigned source;
    const struct type *type; /* if NULL, type_name is parsed as D */
    const char *type_name;
    const char *translated_type_name; /* such as "psinfo_t *"; NULL for no translation */
    bool in_user_memory;              /* pointers in it point into the traced process */
    bool is_moot;                     /* the probe won't be enabled if its arguments are used */
};
