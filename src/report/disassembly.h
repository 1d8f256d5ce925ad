/* BPF instructions in the notation of the kernel's verifier. */
#pragma once

#include "base/text.h"
#include "codegen/codegen.h"

/* The first function, and not the routines. `maps` has each name at its descriptor's number. */
void disassemble_entry(const struct program_code *program, const struct strings *maps,
                       struct text *out);
