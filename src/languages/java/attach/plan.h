/* Works out, from libjvm's file, all that the Java agent needs to know. It changes nothing. */
#pragma once

#include "base/error.h"
#include "languages/java/abi/protocol.h"
#include "languages/java/hotspot/hotspot.h"

/* Whether the JVM is of a kind and a release that can be traced. This is quick. */
bool jvm_plan_is_possible(const struct hotspot *vm, struct error *error);

bool jvm_plan_make(const struct hotspot *vm, struct java_plan *plan, struct error *error);
bool jvm_plan_sampling(const struct hotspot *vm, struct java_sampling_plan *plan,
                       struct error *error);
