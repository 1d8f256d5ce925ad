/* The names of generated classes, without the addresses and counters that differ between runs. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* Takes out the digits that follow `mark`, if the name has it. */
static inline void java_drop_counter(char *name, const char *mark)
{
    char *counter = strstr(name, mark);

    if (counter) {
        counter += strlen(mark);

        const char *rest = counter + strspn(counter, "0123456789");

        memmove(counter, rest, strlen(rest) + 1);
    }
}

/* Shortens a name as java_spell_class gives it, and returns whether it did. */
static inline bool java_make_name_stable(char *name)
{
    static const char *const before_suffix[] = {
        "$$Lambda",        "ByCGLIB",    "SpringCGLIB",  "ByGuice",
        "$HibernateProxy", "$ByteBuddy", "$MockitoMock", "_$$_jvst",
    };
    static const char *const before_counter[] = {
        "jdk.proxy", "jdk.MHProxy", "$Proxy", "GeneratedMethodAccessor", "ConstructorAccessor",
    };
    size_t length = strlen(name);

    name[strcspn(name, "/")] = '\0';
    for (size_t i = 0; i < sizeof(before_suffix) / sizeof(*before_suffix); i++) {
        char *mark = strstr(name, before_suffix[i]);
        char *suffix = mark ? mark + strlen(before_suffix[i]) : NULL;

        if (suffix && (*suffix == '$' || *mark == '_'))
            *suffix = '\0';
    }
    for (size_t i = 0; i < sizeof(before_counter) / sizeof(*before_counter); i++)
        java_drop_counter(name, before_counter[i]);
    return strlen(name) != length;
}
