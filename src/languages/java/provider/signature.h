/* The parameter lists that tell overloaded methods apart in probe descriptions. */
#pragma once

#include "languages/java/hotspot/classes.h"

/* Appends "(int,String[])". */
void signature_append(const struct java_method *method, bool with_packages, struct text *out);

/*
 * `parameters` is such a list, in which a class may have its package, a type may be a glob, and a
 * last `*` stands for any number of parameters.
 */
bool signature_matches(const char *parameters, const struct java_method *method);

unsigned signature_parameter_count(const struct java_method *method);

/* Whether one would override the other: the name and parameters are the same. */
bool signature_equals(const struct java_method *a, const struct java_method *b);
