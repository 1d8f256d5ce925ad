/* The C half. No call is a function's last act, so that each keeps its frame. */
#include <pthread.h>
#include <unistd.h>

void callBack(void); /* main.go exports it */

static volatile int sink;

__attribute__((noinline)) void c_inner(void)
{
    sink += getppid();
}

__attribute__((noinline)) void c_outer(void)
{
    callBack();
    sink += getpgrp();
}

static void *run(void *nothing)
{
    c_outer();
    c_outer();
    return nothing;
}

void c_thread(void)
{
    pthread_t thread;

    pthread_create(&thread, NULL, run, NULL);
    pthread_join(thread, NULL);
}
