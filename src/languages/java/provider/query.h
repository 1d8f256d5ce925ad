/* The methods that the class and method of a probe description stand for. */
#pragma once

#include "base/nearest.h"
#include "dlang/pattern.h"
#include "languages/java/hotspot/classes.h"

struct method_list {
    VECTOR_OF(const struct java_method *);
};

struct query {
    const char *class_pattern;
    const char *method_pattern; /* without the parameters */
    const char *parameters;     /* or NULL for any */

    struct method_list found; /* only grows, and has each name once */
    struct table found_hashes;
    struct method_list declarations;  /* that subtypes implement */
    struct java_class_list declarers; /* the class that was named, for each of those */
    size_t examined_classes;
    bool takes_overrides; /* of a method that has code, too */
    bool has_class;
    bool takes_any_overload; /* in the class at hand, which has none that "()" fits */
    bool is_watched;
};

struct query *query_open(struct arena *arena, const struct pattern *pattern);

/* Looks at the classes that it has not seen. True if it found more. */
bool query_advance(struct query *query, struct java_classes *classes);

/* A class that is named exactly brings in what it inherits, and what implements it. */
bool query_is_exact(const struct query *query);

/* Whether a class that is loaded later could add to it. */
bool query_may_grow(const struct query *query);

/* Appends the methods that override this one, each once. */
void query_find_overrides(struct java_classes *classes, const struct java_method *method,
                          struct method_list *out);

/* Offers descriptions like the pattern, with the nearest methods, or else the nearest classes. */
void query_suggest(const struct query *query, struct java_classes *classes,
                   const struct pattern *pattern, struct nearest *out);

/* Appends the method's name, and its parameters if its class has another of that name. */
void query_append_method(const struct java_method *method, struct text *out);

void query_close(struct query *query);
