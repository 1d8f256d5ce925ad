/* Loads a library of namesakes.c twice, and says each time whether its semaphore is up. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **words)
{
    int (*first)(long) = NULL;
    void *library = NULL;

    setlinebuf(stdout);
    for (int load = 0; load < 2; load++) {
        if (library)
            dlclose(library);
        library = dlopen(words[1], RTLD_NOW);
        first = dlsym(library, "first");
        printf("%d\n", first(2) && ((int (*)(long))dlsym(library, "second"))(2) ? 1 : 0);
    }
    return 0;
}
