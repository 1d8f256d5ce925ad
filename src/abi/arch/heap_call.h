/* What a thunk saves of a call to the allocator. */
#pragma once

#include "abi/arch/x86_64/heap_call.h"
