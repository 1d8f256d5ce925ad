/* Classes that appear while methods are being traced. */
#pragma once

#include "languages/java/agent/jvm.h"

/* Method::link_method, which every method passes through once before it can run. */
void linking_hook(struct method *method, void *handle, struct java_thread *thread);
