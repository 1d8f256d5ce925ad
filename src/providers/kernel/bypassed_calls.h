/* System calls that Linux still has, but that the C function of the same name no longer makes. */
#pragma once

struct bypassed_call {
    const char *name;
    const char *successor; /* NULL if the vDSO answers, and the kernel is not entered */
};

/* NULL if glibc makes the call. */
const struct bypassed_call *bypassed_call_find(const char *name);
