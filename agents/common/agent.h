/*
 * What code inside a target is written with. An agent has no libc, no thread-local variables and
 * no constructors. It may use memcpy, memmove, memset, memcmp and strlen from <string.h>, and
 * constants and types from any header.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi/needs.h"
#include "agents/arch/machine.h"

/* Marks a function or variable that sonde looks up with agent_symbol(). */
#define AGENT_EXPORT __attribute__((visibility("protected"), used))

/*
 * Defines `void name(parameters)`, which does nothing, as a place for the cheapest kind of uprobe.
 * The probe is at the symbol, and finds the arguments where any function's are. Names start with
 * site_.
 */
#define AGENT_SITE(name, ...)                                                            \
    __asm__(".pushsection .text\n.balign 16\n.globl " #name "\n.protected " #name "\n"   \
            ".type " #name ", @function\n" #name ":\n.cfi_startproc\n" MACHINE_SITE_CODE \
            "\n.cfi_endproc\n.size " #name ", . - " #name "\n.popsection");              \
    __attribute__((visibility("protected"))) void name(__VA_ARGS__)

/* AGENT_SYSTEM_CALL(SYS_munmap, address, size) returns the result, or -errno. */
#define AGENT_SYSTEM_CALL(...) machine_system_call((const long[7]){__VA_ARGS__})

static inline bool agent_call_failed(long result)
{
    return (unsigned long)result > -4096UL;
}
