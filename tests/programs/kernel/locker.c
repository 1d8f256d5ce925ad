/* Takes locks in known ways after a line of input. A second thread holds each for 100 ms first. */
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static sem_t held;

/* Contention is certain once the waiter has marked the lock's word. */
static void outlast_waiter(void *lock)
{
    int before = *(volatile int *)lock;

    sem_post(&held);
    while (*(volatile int *)lock == before)
        usleep(1000);
    usleep(100000);
}

static void *hold(void *unused)
{
    pthread_mutex_lock(&mutex);
    outlast_waiter(&mutex);
    pthread_rwlock_wrlock(&rwlock);
    pthread_mutex_unlock(&mutex);
    outlast_waiter(&rwlock);
    pthread_rwlock_unlock(&rwlock);
    return unused;
}

int main(void)
{
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    struct timespec past = {0};
    pthread_t holder;

    printf("%lu %lu %lu\n", (long)&mutex, (long)&checked, (long)&rwlock);
    fflush(stdout);
    getchar();
    sem_init(&held, 0, 0);
    pthread_create(&holder, NULL, hold, NULL);
    sem_wait(&held);
    if (pthread_mutex_trylock(&mutex) == 0)
        return 1;
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
    sem_wait(&held);
    pthread_rwlock_rdlock(&rwlock);
    pthread_rwlock_unlock(&rwlock);
    pthread_join(holder, NULL);

    pthread_mutex_timedlock(&checked, &past);
    pthread_mutex_lock(&checked);
    pthread_cond_timedwait(&condition, &checked, &past);
    pthread_mutex_unlock(&checked);
    pthread_rwlock_wrlock(&rwlock);
    pthread_rwlock_wrlock(&rwlock);
    pthread_rwlock_unlock(&rwlock);
    puts("done");
    fflush(stdout);
    return pause();
}
