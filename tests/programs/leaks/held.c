/*
 * A server that loses some blocks and keeps others, for each line that it reads. At the end of its
 * input it says whether it has seen a child. An argument names something that makes a copy hard.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define OVER (MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED)

struct session {
    struct session *next;
    void *buffer;
};

struct registry {
    long unused[5];
    struct session *first;
} *volatile registry;

void *volatile cache[8];
void *volatile *volatile hidden;
void *volatile passing;
char *volatile reserved;
static volatile sig_atomic_t signals;

static void on_child(int number)
{
    signals += number == SIGCHLD;
}

static void forbid_clone(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clone, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };

    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
}

static __attribute__((noinline)) void serve(void)
{
    for (int i = 0; i < 100; i++) {
        passing = malloc(200); /* leak lost */

        struct session *session = malloc(sizeof(*session)); /* leak session */

        session->buffer = calloc(1, 1000); /* leak buffer */
        session->next = registry->first;
        registry->first = session;
        free(cache[i % 8]);
        cache[i % 8] = malloc(50000); /* leak cache */
        memset(cache[i % 8], 1, 50000);
    }
    *hidden = malloc(77); /* leak hidden */
    if (reserved)
        passing = mmap(reserved + 8192, 4096, PROT_WRITE, OVER, -1, 0); /* leak committed */
    passing = NULL;
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    size_t size = strcmp(mode, "dontfork") == 0 ? 8 << 20 : 4096;
    char line[16];

    signal(SIGCHLD, on_child);
    registry = calloc(1, sizeof(*registry));
    if (count > 1)
        reserved = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    hidden =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    madvise((void *)hidden, size, MADV_DONTFORK);
    if (strcmp(mode, "seccomp") == 0)
        forbid_clone();
    if (atoi(mode) > 0) { /* so many MiB of small blocks */
        for (long i = 0; i < atol(mode) << 13; i++) {
            struct session *session = calloc(1, 120);

            session->next = registry->first;
            registry->first = session;
        }
    }
    puts("ready");
    while (fflush(stdout) == 0 && fgets(line, sizeof(line), stdin)) {
        serve();
        puts("served");
    }
    printf("%d signals, %s\n", signals,
           waitpid(-1, NULL, WNOHANG | __WALL) < 0 && errno == ECHILD ? "no child" : "a child");
}
