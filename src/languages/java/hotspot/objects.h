/* Describes a JVM's heap and threads, for those who read them from outside. */
#pragma once

#include "languages/java/abi/objects.h"
#include "languages/java/hotspot/hotspot.h"

struct java_objects java_describe_objects(const struct hotspot *vm);

/* The offset of a Java field, from the variable in which HotSpot keeps it; or 0. */
uint32_t java_known_offset(const struct hotspot *vm, const char *symbol);
