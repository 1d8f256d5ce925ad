/* The agent's conversation with each sonde. */
#pragma once

#include "languages/java/agent/jvm.h"

/* Never waits. */
bool control_send(const struct session *session, struct java_event *event);

/* What the JVM calls. The options are the folder that holds the agent and sonde's socket. */
__attribute__((visibility("default"))) int Agent_OnLoad(struct java_vm *vm, const char *options,
                                                        void *reserved);
__attribute__((visibility("default"))) int Agent_OnAttach(struct java_vm *vm, const char *options,
                                                          void *reserved);
