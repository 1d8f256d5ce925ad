/*
 * An unwinder finds tables only for the files that the dynamic linker has loaded, so none can get
 * past a return address in an agent. The heap agent therefore has a function that may throw return
 * to a call through a register in such a file, and lays out its own frame as that file's tables
 * describe the frame there. A return leads back to the agent, and an exception to the agent's
 * caller.
 */
#pragma once

#include "abi/heap/setup.h"
#include "elf/elf.h"

/* Finds such a place, with a small frame. The address is as linked, or 0. */
struct heap_borrowed_frame borrowed_frame_find(struct elf_file *elf);
