/* The few methods that the JVM runs in a way of its own, so that their calls can't be paired. */
#pragma once

#include "languages/java/hotspot/classes.h"

/* The reason, or NULL if the method can be traced. */
const char *java_why_untraceable(const struct hotspot *vm, const struct java_method *method);
