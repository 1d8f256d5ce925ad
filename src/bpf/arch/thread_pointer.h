/* For BPF code: where the current thread's own variables are. */
#pragma once

#include "bpf/arch/x86_64/thread_pointer.h"
