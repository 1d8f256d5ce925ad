/* Loads a library of namesakes.c twice, and says each time whether its semaphore is up. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **words)
{
    for (int load = 0; load < 2; load++) {
        void *library = dlopen(words[1], RTLD_NOW);
        int (*first)(long) = dlsym(library, "first");
        int (*second)(long) = dlsym(library, "second");

        printf("%d\n", first(2) && second(2));
        dlclose(library);
    }
    return 0;
}
