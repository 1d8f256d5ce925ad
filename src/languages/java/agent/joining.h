/* The control thread is one of the JVM's threads while it has commits or surveys to make. */
#pragma once

#include "languages/java/agent/jvm.h"

/* Does nothing if it has joined already. NULL if the JVM won't take it. */
struct jni *joining_enter(void);
void joining_leave(void);
