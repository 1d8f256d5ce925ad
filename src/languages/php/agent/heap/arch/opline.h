/* The register of languages/php/arch/vm.h, as the agent reads it. */
#pragma once

#include "languages/php/agent/heap/arch/x86_64/opline.h"
