/* Changes what kind of process it is, or leaks, as each line of its input says. */
#include <pthread.h>
#include <string.h>

#include "planted.h"

static const char *self;

static SEPARATE void handle(void)
{
    LOSE(malloc(1000)); /* leak request */
}

static void *run_again(void *unused)
{
    execl(self, self, NULL);
    return unused;
}

static void *serve(void *unused)
{
    char line[64];
    pthread_t thread;

    while (printf("ready %d\n", getpid()) > 0 && fgets(line, sizeof(line), stdin)) {
        if (strcmp(line, "daemon\n") == 0) {
            if (daemon(1, 1) != 0)
                exit(1);
        } else if (strcmp(line, "thread-exec\n") == 0) {
            pthread_create(&thread, NULL, run_again, NULL);
            pthread_join(thread, NULL);
        } else if (strcmp(line, "main-exit\n") == 0) {
            pthread_create(&thread, NULL, serve, NULL);
            pthread_exit(NULL);
        } else if (strcmp(line, "quit\n") == 0) {
            break;
        } else {
            handle();
        }
    }
    exit(0);
    return unused;
}

int main(int argc, char **argv)
{
    (void)argc;
    self = argv[0];
    setvbuf(stdin, NULL, _IONBF, 0);
    setvbuf(stdout, NULL, _IOLBF, 0);
    serve(NULL);
}
