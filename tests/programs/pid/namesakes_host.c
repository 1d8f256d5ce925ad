/* Loads a library of namesakes.c twice, and says each time whether its semaphore is up. With a
 * second argument it keeps the library, and says so again for each line of input. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **words)
{
    setlinebuf(stdout);
    for (int load = 0; load < 2; load++) {
        if (count > 2 && getchar() == EOF)
            break;

        void *library = dlopen(words[1], RTLD_NOW);
        int (*first)(long) = dlsym(library, "first");
        int (*second)(long) = dlsym(library, "second");

        do
            printf("%d\n", first(2) && second(2));
        while (count > 2 && getchar() != EOF);
        dlclose(library);
    }
    return 0;
}
