/* Finds what the agent needs to read values. A JVM that lacks any of it can still be traced. */
#pragma once

#include "languages/java/abi/values.h"
#include "languages/java/hotspot/hotspot.h"

bool jvm_value_plan_make(const struct hotspot *vm, struct java_value_plan *plan);
