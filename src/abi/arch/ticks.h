/* The processor's own clock. */
#pragma once

#include "abi/arch/x86_64/ticks.h"
