/* For BPF code: what reading CPython's threads needs to know of this architecture. */
#pragma once

#include "languages/python/arch/x86_64/thread.h"
