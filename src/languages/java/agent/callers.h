/* Which methods' compiled code may hold a changing method without listing it. */
#pragma once

#include "languages/java/agent/jvm.h"

enum callers_result {
    CALLERS_ALL,     /* code that lists none of them does not hold it */
    CALLERS_NEAREST, /* there are too many, but those that use method handles are among them */
    CALLERS_UNKNOWN,
};

/* At a safepoint: callers_begin, callers_note_changing for each such method, and callers_find. */
void callers_begin(void);
void callers_note_changing(const struct method *method);
enum callers_result callers_find(void);

/* Afterwards. It only compares the address. */
bool callers_include(const void *method);

/* Whether the code that was compiled for this method may hold a method handle's target. */
bool callers_include_handle(const struct method *root);
