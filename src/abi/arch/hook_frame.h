/* What a trampoline saves before it calls an agent. */
#pragma once

#include "abi/arch/x86_64/hook_frame.h"
