/* See confinement.h. */
#include "export/confinement.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/system_calls.h"
#include "base/text.h"
#include "base/vector.h"

enum {
    NOBODY = 65534,
};

static const char *const allowed_calls[] = {
    "accept4",    "brk",         "clock_gettime", "close",          "epoll_ctl",  "epoll_pwait",
    "epoll_wait", "exit_group",  "fcntl",         "futex",          "getsockopt", "gettimeofday",
    "ioctl",      "lseek",       "mmap",          "mremap",         "munmap",     "read",
    "readv",      "recvmsg",     "sendfile",      "sendto",         "setsockopt", "shutdown",
    "write",      "getsockname", "writev",        "restart_syscall"};

/* Without the capability for it, as in a container with the fewest, the user stays the same. */
static bool change_user(void)
{
    bool is_changed = setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
                      setresuid(NOBODY, NOBODY, NOBODY) == 0;

    return is_changed || errno == EPERM || errno == EINVAL;
}

static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    return syscall(SYS_capset, &header, none) == 0;
}

static bool is_allowed(const struct system_call *call)
{
    for (size_t i = 0; i < COUNT_OF(allowed_calls); i++)
        if (string_equals(call->name, allowed_calls[i]))
            return call->numbers[ABI_NATIVE] != SYSTEM_CALL_ABSENT;
    return false;
}

static bool filter_system_calls(void)
{
    VECTOR(struct sock_filter) code = {0};

    vector_push(&code, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)));
    vector_push(&code, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, system_call_audit_arch, 1, 0));
    vector_push(&code, BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS));
    vector_push(&code, BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
    for (const struct system_call *call = system_calls; call->name; call++) {
        if (!is_allowed(call))
            continue;
        vector_push(&code, BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call->numbers[ABI_NATIVE], 0, 1));
        vector_push(&code, BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    }
    vector_push(&code, BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM));

    struct sock_fprog program = {(unsigned short)code.count, code.items};
    bool is_set = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;

    vector_close(&code);
    return is_set;
}

bool confinement_enter(void)
{
    return change_user() && drop_capabilities() && prctl(PR_SET_DUMPABLE, 0) == 0 &&
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && filter_system_calls();
}
