/* See inherited.h. */
#include "inject/inherited.h"

#include <limits.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/kernel_features.h"
#include "inject/remote.h"

static sigset_t ignored_at_start;
static sigset_t blocked_at_start;

void inherited_signals_save(void)
{
    struct sigaction action;

    sigprocmask(SIG_SETMASK, NULL, &blocked_at_start);
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&ignored_at_start, number);
}

void inherited_signals_restore(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, sigismember(&ignored_at_start, number) == 1 ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, &blocked_at_start, NULL);
}

struct trap_setting inherited_trap_setting(const struct process *process)
{
    return (struct trap_setting){process_has_signal(process, "SigIgn", SIGTRAP),
                                 process_has_signal(process, "SigBlk", SIGTRAP)};
}

static void ignore_trap(pid_t pid)
{
    const uint64_t action[4] = {(uint64_t)SIG_IGN}; /* as the kernel takes it */
    struct processes *processes = processes_open();
    struct stopped stopped = {0};
    struct error ignored;
    struct process *process = processes_get(processes, pid, &ignored);
    uint64_t scratch = process && stopped_open(&stopped, process, &ignored)
                           ? remote_scratch(&stopped, &ignored)
                           : 0;

    if (scratch && stopped_write(&stopped, scratch, action, sizeof(action), &ignored))
        REMOTE_SYSTEM_CALL(&stopped, rt_sigaction, NULL, &ignored, SIGTRAP, scratch, 0,
                           sizeof(uint64_t));
    stopped_close(&stopped);
    processes_close(processes);
}

void inherited_trap_restore(pid_t pid, struct trap_setting setting)
{
    uint64_t mask;

    if (setting.is_ignored)
        ignore_trap(pid);
    if (setting.is_blocked && ptrace(PTRACE_GETSIGMASK, pid, sizeof(mask), &mask) == 0) {
        mask |= UINT64_C(1) << (SIGTRAP - 1);
        ptrace(PTRACE_SETSIGMASK, pid, sizeof(mask), &mask);
    }
}

bool inherited_check_privilege(const struct process *process, struct error *error)
{
    char path[PATH_MAX];
    struct stat file;
    struct statvfs mount;

    snprintf(path, sizeof(path), "%s/exe", process->directory);
    if (kernel_has_capability(CAP_SYS_PTRACE) || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1 ||
        stat(path, &file) != 0 || statvfs(path, &mount) != 0 || (mount.f_flag & ST_NOSUID))
        return true;
    if ((!(file.st_mode & S_ISUID) || file.st_uid == process->uid) &&
        (!(file.st_mode & S_ISGID) || file.st_gid == process->gid) &&
        (process->uid == 0 || getxattr(path, "security.capability", NULL, 0) <= 0))
        return true;
    error_set(error, "%s loses its set-uid, set-gid or file capabilities while sonde traces it",
              process->name);
    return error_fix(error, "run sonde as root, or give it CAP_SYS_PTRACE");
}
