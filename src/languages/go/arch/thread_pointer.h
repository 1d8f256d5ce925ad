/* For BPF code: where the current thread's own variables are. */
#pragma once

#include "languages/go/arch/x86_64/thread_pointer.h"
