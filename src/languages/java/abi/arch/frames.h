/* The slots of HotSpot's frames that the agent and the stack walker both read. */
#pragma once

#include "languages/java/abi/arch/x86_64/frames.h"
