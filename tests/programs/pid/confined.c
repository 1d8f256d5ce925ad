/* confined HOW: calls `work` after it has restricted itself, before or after sonde comes. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long total;

__attribute__((noipa)) void work(long amount)
{
    total += amount;
    total ^= amount << 3;
}

static void allow_only_exit(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
    };

    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) != 0)
        abort();
}

int main(int count, char **how)
{
    int status;

    if (strcmp(how[count - 1], "ticks") == 0)
        prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    if (strcmp(how[count - 1], "addresses") == 0)
        setrlimit(RLIMIT_AS, &(struct rlimit){600 << 20, 600 << 20});
    if (write(1, "ready\n", 6) < 0 || read(0, &(char){0}, 1) < 0 ||
        !(total = (long)malloc(550 << 20)))
        abort();
    if (strcmp(how[count - 1], "filter") == 0) {
        if (fork() != 0 && (wait(&status) < 0 || status != 0))
            abort();
        allow_only_exit();
    }
    for (long i = 0; i < 1000; i++)
        work(i);
    _exit(0);
}
