/* For each line of input, 200 sales, of which two are slow. With an argument, in a new thread. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, weak))

static volatile int sink;

KEPT void fetch(int ms)
{
    if (ms > 0)
        usleep(ms * 1000);
    sink++;
}

KEPT int sell(char *name, int number, long third, long fourth, long fifth, long sixth, long seventh)
{
    sink = (int)(third + fourth + fifth + sixth + seventh);
    snprintf(name, sizeof("sold"), "sold");
    if (number % 100 == 50)
        usleep(40000);
    fetch(number % 100 == 50 ? 110 : number % 10 == 9);
    sink = number; /* room for a jump */
    return number + 1;
}

KEPT void *sell_all(void *unused)
{
    for (int number = 0; number < 200; number++) {
        char name[16];

        snprintf(name, sizeof(name), "order%d", number);
        sink = sell(name, number, 3, 4, 5, 6, 7);
    }
    return unused;
}

int main(int count, char **arguments)
{
    pthread_t thread;

    (void)arguments;
    setlinebuf(stdout);
    for (puts("ready"); getchar() != EOF; puts("ready"))
        if (count == 1)
            sell_all(NULL);
        else if (pthread_create(&thread, NULL, sell_all, NULL) == 0)
            pthread_join(thread, NULL);
    return 0;
}
