/* A marker's arguments may be anywhere, so its trampoline gathers what they are made of. */
#pragma once

#include "arch/trampoline.h"
#include "dlang/firing.h"
#include "elf/elf.h"
#include "providers/pid/needs.h"

/*
 * The firing that finds the same arguments in a recorded hit. NULL if they take too many words, or
 * are in memory that might not be there.
 */
const struct firing *captures_plan(struct arena *arena, const struct firing *firing,
                                   struct elf_file *elf, uint64_t address, struct captures *out);

/* Adds what the firing's arguments read. */
void captures_note_needs(const struct firing *firing, struct needs *needs);
