/* Does things that go differently in a process that is traced, and prints what it saw. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static char bytes[500000];

/* The signals go on until the wait has ended, so a timeout that starts again never does. */
static void ignore_signals(void)
{
    int ends[2];
    pid_t parent = getpid();

    signal(SIGUSR1, SIG_IGN);
    if (pipe(ends) != 0)
        abort();
    if (fork() == 0) {
        const int signals[] = {SIGWINCH, SIGCHLD, SIGUSR1, SIGCONT};

        close(ends[1]);
        for (int i = 0; kill(parent, signals[i % 4]) == 0; i++) {
            usleep(10000);
            if (i >= 40 && read(ends[0], bytes, 50000) == 0)
                break;
        }
        exit(0);
    }
    printf("epoll_wait %d\n", epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 200));
    printf("write %zd\n", write(ends[1], bytes, sizeof(bytes)));
    close(ends[1]);
    wait(NULL);
}

static void stop_a_child(void)
{
    int status;
    pid_t child = fork();

    if (child == 0) {
        raise(SIGSTOP);
        getchar();
        _exit(7);
    }
    waitpid(child, &status, WUNTRACED);
    printf("stopped %x\n", status);
    kill(child, SIGCONT);
    waitpid(child, &status, 0);
    printf("ended %x\n", status);
}

static void trace_others(void)
{
    int status;
    pid_t child = fork();

    if (child == 0)
        _exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0 ? 0 : errno);
    waitpid(child, &status, 0);
    printf("traceme %x\n", status);
    if ((child = fork()) == 0)
        _exit(pause());
    printf("seize %ld\n", ptrace(PTRACE_SEIZE, child, NULL, NULL));
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    if ((child = fork()) == 0)
        _exit(ptrace(PTRACE_SEIZE, getppid(), NULL, NULL) == 0 ? 0 : errno);
    waitpid(child, &status, 0);
    printf("seize the parent %x\n", status);
}

/* Each fork waits for the tracer. */
static void fork_at_each_line(void)
{
    printf("%d\n", getpid());
    while (fflush(stdout) == 0 && getchar() != EOF) {
        if (fork() == 0)
            _exit(0);
        wait(NULL);
        puts("forked");
    }
}

int main(int count, char **words)
{
    const char *name = count > 1 ? words[1] : "";

    if (strcmp(name, "ignore") == 0)
        ignore_signals();
    else if (strcmp(name, "stop") == 0)
        stop_a_child();
    else if (strcmp(name, "trace") == 0)
        trace_others();
    else if (strcmp(name, "fork") == 0)
        fork_at_each_line();
    else if (strcmp(name, "crash") == 0)
        raise(SIGABRT);
    free(strdup(name));
    return 0;
}
