/*
 * lives [wait] LIFE: does ROUNDS of work, in a process or thread that LIFE brings about. With
 * `wait` it says "ready" and reads a line first, and works slowly enough to be joined late.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 50,
    WORKERS = 2,
};

static int is_slow;
static char *program;

static long cpu_time_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

__attribute__((noipa)) void work(void)
{
    void *volatile block = malloc(1000);

    block = NULL;
    (void)block;
    DTRACE_PROBE(sondelives, work);
    for (long end = cpu_time_us() + 500; cpu_time_us() < end;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

static void *do_rounds(void *unused)
{
    for (int i = 0; i < ROUNDS; i++) {
        work();
        if (is_slow)
            usleep(10000);
    }
    return unused;
}

static void await_line(void)
{
    char byte;

    if (is_slow && (write(1, "ready\n", 6) != 6 || read(0, &byte, 1) != 1))
        exit(1);
}

static void *become(void *life)
{
    execl(program, program, is_slow ? "slow" : "quick", (char *)life, NULL);
    exit(1);
}

static void *outlive(void *first)
{
    pthread_join(*(pthread_t *)first, NULL);
    await_line();
    do_rounds(NULL);
    exit(0);
}

/* Those that wait start when the master closes the pipe. */
static void run_workers(int waits)
{
    int gate[2];
    char byte;

    if (pipe(gate) != 0)
        exit(1);
    for (int i = 0; i < WORKERS; i++) {
        if (fork() == 0) {
            close(gate[1]);
            if (read(gate[0], &byte, 1) == 0)
                do_rounds(NULL);
            exit(0);
        }
    }
    if (waits)
        await_line();
    close(gate[1]);
    while (wait(NULL) > 0)
        continue;
}

int main(int argc, char **argv)
{
    static pthread_t first, second;
    const char *life = argv[argc - 1];
    int waits = strcmp(argv[1], "wait") == 0;

    program = argv[0];
    is_slow = waits || strcmp(argv[1], "slow") == 0;
    if (strcmp(life, "workers") == 0) {
        run_workers(waits);
        return 0;
    }
    if (strcmp(life, "main-exits") == 0) {
        first = pthread_self();
        pthread_create(&second, NULL, outlive, &first);
        pthread_exit(NULL);
    }
    if (waits)
        await_line();
    if (strcmp(life, "reload") == 0)
        become("workers");
    if (strcmp(life, "thread-execs") == 0) {
        pthread_create(&second, NULL, become, "plain");
        pause();
    }
    if (strcmp(life, "daemon") == 0 && daemon(1, 1) != 0)
        return 1;
    do_rounds(NULL);
    return 0;
}
