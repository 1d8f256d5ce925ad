/* The instructions behind agents/common/agent.h. */
#pragma once

#include "agents/arch/x86_64/machine.h"
