/* As of glibc 2.36. Older ones, musl and Go make some of these, so their probes stay. */
#include "providers/kernel/bypassed_calls.h"

#include "base/macros.h"
#include "base/text.h"

static const struct bypassed_call bypassed_calls[] = {
    {"open", "openat"},
    {"stat", "newfstatat"},
    {"lstat", "newfstatat"},
    {"fstat", "newfstatat"},
    {"fork", "clone"},
    {"clone", "clone3"},
    {"exit", "exit_group"},
    {"select", "pselect6"},
    {"nanosleep", "clock_nanosleep"},
    {"pipe", "pipe2"},
    {"getdents", "getdents64"},
    {"getrlimit", "prlimit64"},
    {"setrlimit", "prlimit64"},
    {"utime", "utimensat"},
    {"utimes", "utimensat"},
    {"futimesat", "utimensat"},
    {"mknod", "mknodat"},
    {"faccessat", "faccessat2"},
    {"eventfd", "eventfd2"},
    {"signalfd", "signalfd4"},
    {"semop", "semtimedop"},
    {"tkill", "tgkill"},
    {"settimeofday", "clock_settime"},
    {"adjtimex", "clock_adjtime"},
    {"time"},
    {"gettimeofday"},
    {"clock_gettime"},
    {"clock_getres"},
    {"getcpu"},
};

const struct bypassed_call *bypassed_call_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(bypassed_calls); i++)
        if (string_equals(bypassed_calls[i].name, name))
            return &bypassed_calls[i];
    return NULL;
}
