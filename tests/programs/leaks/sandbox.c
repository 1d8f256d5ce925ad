/*
 * sandbox STEP...: takes each step in turn. "filter" leaves it only the system calls that the other
 * steps need, and "strict" only read, write and exit. Neither goes through libc.
 */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static const int needed[] = {SYS_read,   SYS_write,      SYS_brk,   SYS_mmap,  SYS_munmap,
                             SYS_openat, SYS_newfstatat, SYS_fstat, SYS_close, SYS_mprotect,
                             SYS_getcwd, SYS_getrandom,  SYS_fork,  SYS_wait4, SYS_exit};
static void *volatile kept;

static long raw_call(long number, long first, long second, const void *third)
{
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
}

static void install_filter(void)
{
    enum {
        COUNT = sizeof(needed) / sizeof(*needed)
    };
    struct sock_filter code[COUNT + 3] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};

    for (int i = 0; i < COUNT; i++)
        code[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, needed[i], COUNT - i, 0);
    code[COUNT + 1] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS);
    code[COUNT + 2] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (raw_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                 &(struct sock_fprog){COUNT + 3, code}))
        abort();
}

/* Each frame is on a page that no walk has read before. */
__attribute__((noipa)) static void descend(int levels)
{
    char page[4096];

    if (levels > 0)
        descend(levels - 1);
    else
        kept = malloc(77); /* leak deep */
    __asm__ volatile("" : : "r"(page) : "memory");
}

static void allocate_in_child(void)
{
    int status;

    if (raw_call(SYS_fork, 0, 0, NULL) == 0) {
        kept = malloc(55); /* leak child */
        raw_call(SYS_exit, 0, 0, NULL);
    }
    if (wait(&status) < 0 || status != 0)
        abort();
}

static void take_step(const char *step)
{
    char byte;
    bool failed = false;

    if (strcmp(step, "filter") == 0)
        install_filter();
    else if (strcmp(step, "strict") == 0)
        failed = raw_call(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 0, NULL);
    else if (strcmp(step, "allocate") == 0)
        descend(20);
    else if (strcmp(step, "fork") == 0)
        allocate_in_child();
    else if (strcmp(step, "pause") == 0)
        failed = write(1, "paused\n", 7) < 0 || read(0, &byte, 1) < 0;
    else if (step[0] == '/')
        failed = dlclose(dlopen(step, RTLD_NOW)) != 0;
    if (failed)
        abort();
}

int main(int count, char **steps)
{
    free(kept = malloc(1));
    for (int i = 1; i < count; i++)
        take_step(steps[i]);
    return (int)raw_call(SYS_exit, 0, 0, NULL);
}
