/* The part of the Java agent that is written for each processor. */
#pragma once

#include "languages/java/abi/arch/frames.h"
#include "languages/java/agent/jvm.h"

#define STUBS extern __attribute__((visibility("hidden"))) char

/* JAVA_SITE_KINDS for each session. */
extern __attribute__((visibility("protected"))) char sonde_java_sites[];

/* Each of these reports the event, and goes on to the code that it replaced. */
STUBS java_entry_stubs[];
STUBS java_return_stubs[];
STUBS java_unwind_stub[];

/* C1's code calls these, which keep its registers and call calls_c1_entry and so on. */
STUBS java_c1_entry_stub[];
STUBS java_c1_return_stub[];
STUBS java_c1_unwind_stub[];

/* The Nth calls natives_enter with N, then the function that it names, then natives_leave. */
STUBS java_native_stubs[];

/* The function that the operand at this address names. */
uint64_t machine_reference_target(uint64_t operand);

/*
 * Makes a way from `original` to `hook` that machine_redirect can use, and that lasts for ever.
 * NULL, with errno set, on failure.
 */
void *machine_make_detour(uint64_t original, void *hook);

/* Points an operand at a detour, or back, safely while other threads run it. Sets errno. */
bool machine_redirect(uint64_t operand, uint64_t target);
