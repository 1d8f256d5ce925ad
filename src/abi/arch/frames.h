/* How this architecture lays out call frames and ELF files. Compiled for BPF and agents too. */
#pragma once

#include "abi/arch/x86_64/frames.h"
