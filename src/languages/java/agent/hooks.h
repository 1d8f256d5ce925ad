/* Puts the agent into libjvm's code, and takes it out again. These need the agent's lock. */
#pragma once

#include "languages/java/agent/jvm.h"

/* On failure it has changed nothing, and fills in the event's refusal. */
bool hooks_apply(struct java_event *event);
void hooks_remove(void);
