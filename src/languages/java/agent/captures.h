/* Has the compilers hand the probes of a method those of its values that are wanted. */
#pragma once

#include "languages/java/agent/compilers.h"
#include "languages/java/agent/values.h"

/* Whether C1 is to call the stubs that pass values, and so make no probes of its own. */
bool captures_replace_c1_probes(const struct traced *traced);

any_function captures_hook_c1_frame;
any_function captures_hook_c1_operation;
any_function captures_hook_c1_return;
any_function captures_hook_c2_return;
any_function captures_hook_c2_exception;

/* Adds calls that leave the values in thread->captured, just before a probe. False if none. */
bool captures_add_c2_calls(const struct thread *thread, long kit, enum java_site site,
                           long memory_type);
