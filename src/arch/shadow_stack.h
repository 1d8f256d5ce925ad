/* How a thread shows that the processor checks its returns against a second stack. */
#pragma once

extern const char shadow_stack_status[];  /* in its status under /proc, with the newline before */
extern const char shadow_stack_tunable[]; /* in GLIBC_TUNABLES, where a minus before turns it off */
