/* For each line of input, 300 children in turn allocate and free at the bottom of a deep stack. */
#include <sys/wait.h>

#include "planted.h"

static SEPARATE void descend(int depth)
{
    void *volatile block = NULL;

    if (depth > 0)
        descend(depth - 1);
    else
        block = malloc(10);
    free(block);
}

int main(void)
{
    while (next_step("ready")) {
        for (int i = 0; i < 300; i++) {
            if (fork() == 0) {
                descend(200);
                _exit(0);
            }
            wait(NULL);
        }
    }
    return 0;
}
