/* The two ways to have a JVM load an agent. Paths are as the process sees them. */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "inject/launch.h"
#include "languages/java/hotspot/hotspot.h"

/* Fails, having touched nothing, if the JVM's options forbid what jvm_attach_load does. */
bool jvm_attach_is_allowed(const struct hotspot *vm, struct error *error);

/* Uses HotSpot's attach protocol, and returns its answer, which may be a complaint. */
bool jvm_attach_load(const struct hotspot *vm, const char *library, const char *options,
                     struct text *answer, struct error *error);

/* Whether a held child is the `java` program itself, and not a script or a tool. */
bool jvm_is_launcher(const struct process *process);

/* Gives such a child an -agentpath option. It stays held. */
bool jvm_attach_at_launch(struct launch *launch, struct process *process, const char *library,
                          const char *options, struct error *error);
