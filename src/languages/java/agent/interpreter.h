/* Probes in interpreted methods. These need the agent's lock. */
#pragma once

#include "languages/java/agent/jvm.h"

/* False if the interpreter runs the method without a frame, as it does Math.sin. */
bool interpreter_divert_method(struct method *method);
void interpreter_restore_method(struct method *method);

/* Whether a method, diverted or not, has one of the entries that build a frame. */
bool interpreter_builds_frame(const struct method *method);

/* Once no method is diverted. */
void interpreter_restore(void);
