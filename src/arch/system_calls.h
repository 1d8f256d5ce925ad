/* The system calls of this architecture, and where the kernel keeps a call that is under way. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum system_call_abi {
    ABI_NATIVE,
    ABI_COMPAT, /* a 32-bit call to a 64-bit kernel */
    ABI_COUNT,
};

enum {
    SYSTEM_CALL_ARGUMENTS = 6,
    SYSTEM_CALL_ABSENT = -1,
    SYSTEM_CALL_LIMIT = 1024, /* above every number, with room for future ones */
};

struct system_call {
    const char *name;
    int16_t numbers[ABI_COUNT];                        /* or SYSTEM_CALL_ABSENT */
    const char *argument_types[SYSTEM_CALL_ARGUMENTS]; /* as D writes them, then NULL */
};

/* Ends with a NULL name. */
extern const struct system_call system_calls[];

extern const uint32_t system_call_audit_arch; /* of ABI_NATIVE, as seccomp sees it */

struct system_call_convention {
    /* Offsets in struct pt_regs. */
    unsigned number;
    unsigned arguments[ABI_COUNT][SYSTEM_CALL_ARGUMENTS];

    /* The bit of struct thread_info that is set during an ABI_COMPAT call. */
    const char *compat_member;
    unsigned compat_bit;
};

extern const struct system_call_convention system_call_convention;
