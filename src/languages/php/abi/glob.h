/*
 * Globs for PHP's names, for both sonde and the agent. As in PHP, case does not matter, and a
 * backslash is only the separator of namespaces.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PHP_NO_CLASS "\\"        /* as a class, it matches only functions outside any */
#define PHP_ANY_NAMESPACE "**\\" /* in front of a name, it matches the global namespace too */

static inline char php_glob_fold(char letter)
{
    return (char)(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
}

/* What follows the pattern's first element if that matches the letter, or else NULL. */
static inline const char *php_glob_step(const char *pattern, char letter)
{
    letter = php_glob_fold(letter);
    if (*pattern != '[')
        return *pattern == '?' || php_glob_fold(*pattern) == letter ? pattern + 1 : NULL;

    bool is_negated = pattern[1] == '!' || pattern[1] == '^';
    bool is_in_set = false;

    for (pattern += 1 + is_negated; *pattern && *pattern != ']'; pattern++) {
        char first = php_glob_fold(*pattern);

        if (pattern[1] == '-' && pattern[2] && pattern[2] != ']')
            pattern += 2;
        is_in_set |= letter >= first && letter <= php_glob_fold(*pattern);
    }
    return *pattern && is_in_set != is_negated ? pattern + 1 : NULL;
}

/* An empty pattern matches everything. */
static inline bool php_glob_matches(const char *pattern, const char *name)
{
    const char *after_star = NULL;
    const char *star_reaches = NULL;

    if (!*pattern)
        return true;
    if (pattern[0] == '\\' && !pattern[1])
        return !*name;
    if (pattern[0] == '*' && pattern[1] == '*' && pattern[2] == '\\') {
        pattern += sizeof(PHP_ANY_NAMESPACE) - 1;
        for (const char *at = name; *at; at++)
            name = *at == '\\' ? at + 1 : name;
    }
    while (*name) {
        const char *rest = *pattern == '*' ? NULL : php_glob_step(pattern, *name);

        if (rest) {
            pattern = rest;
            name++;
        } else if (*pattern == '*') {
            after_star = ++pattern;
            star_reaches = name;
        } else if (after_star) {
            pattern = after_star;
            name = ++star_reaches;
        } else {
            return false;
        }
    }
    while (*pattern == '*')
        pattern++;
    return !*pattern;
}
