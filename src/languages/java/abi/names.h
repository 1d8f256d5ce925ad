/* How sonde and the agent name methods and match classes. They must agree exactly. */
#pragma once

#include <fnmatch.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "languages/java/abi/stable_name.h"

enum {
    JAVA_NAME_BYTES = 1024, /* longer names are cut short for matching and showing */
};

#define JAVA_HASH_START UINT64_C(0xcbf29ce484222325)

/*
 * A method is known by the hash of its class's name, its own name and its descriptor, as the JVM
 * spells them. Unlike an address, that outlasts unloading and redefinition.
 */
static inline uint64_t java_hash(uint64_t hash, const char *text, size_t length)
{
    const uint64_t prime = UINT64_C(0x100000001b3);

    for (size_t i = 0; i < length; i++)
        hash = (hash ^ (uint8_t)text[i]) * prime;
    hash = (hash ^ 0xff) * prime;
    return hash ^ hash >> 32;
}

/* From the JVM's spelling to Class.getName()'s: "a/B$$Lambda+0x1" is "a.B$$Lambda/0x1". */
static inline void java_spell_class(const char *text, size_t length, char out[JAVA_NAME_BYTES])
{
    if (length >= JAVA_NAME_BYTES)
        length = JAVA_NAME_BYTES - 1;
    for (size_t i = 0; i < length; i++) {
        bool is_suffix = text[i] == '+' && i + 2 < length && text[i + 2] == 'x';

        out[i] = is_suffix ? '/' : text[i] == '/' ? '.' : text[i];
    }
    out[length] = '\0';
}

static inline bool java_name_matches(const char *pattern, const char *name)
{
    return pattern[0] == '\0' || fnmatch(pattern, name, 0) == 0;
}

/* With '.' for '$'. Kotlin's companion and Scala's object also go by the name of their class. */
static inline bool java_class_ends_in(const char *pattern, const char *dotted)
{
    for (const char *start = dotted; *start; start++) {
        size_t i = 0;

        if (start > dotted && start[-1] != '.')
            continue;
        while (pattern[i] && start[i] == (pattern[i] == '$' ? '.' : pattern[i]))
            i++;
        if (!pattern[i] &&
            (!start[i] || strcmp(start + i, ".") == 0 || strcmp(start + i, ".Companion") == 0))
            return true;
    }
    return false;
}

/* Whether it is the name by which frames show this generated class. */
static inline bool java_is_stable_name(const char *pattern, const char *name)
{
    char stable[JAVA_NAME_BYTES];

    if ((!strchr(pattern, '$') && !strstr(pattern, "Accessor")) || strlen(name) >= sizeof(stable))
        return false;
    memcpy(stable, name, strlen(name) + 1);
    return java_make_name_stable(stable) && strcmp(pattern, stable) == 0;
}

/* With or without its package and outer classes, and with '$' or '.' before an inner class. */
static inline bool java_class_matches(const char *pattern, const char *name)
{
    char dotted[JAVA_NAME_BYTES];
    bool is_inner = false;
    size_t simple = 0;
    size_t i;

    for (i = 0; name[i] != '\0' && i < sizeof(dotted) - 1; i++) {
        dotted[i] = name[i] == '$' ? '.' : name[i];
        is_inner |= name[i] == '$';
        if (name[i] == '.')
            simple = i + 1;
    }
    dotted[i] = '\0';
    if (java_name_matches(pattern, name) || java_name_matches(pattern, name + simple) ||
        java_is_stable_name(pattern, name))
        return true;
    return is_inner &&
           (java_name_matches(pattern, dotted) || java_name_matches(pattern, dotted + simple) ||
            java_class_ends_in(pattern, dotted));
}
