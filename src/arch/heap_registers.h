/* The calling convention, as far as the eBPF leak tracker reads it. Compiled for BPF. */
#pragma once

#include "abi/arch/frames.h"
#include "arch/x86_64/heap_registers.h"
