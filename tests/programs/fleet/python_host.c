/* Counts for a while. Given arguments, it then loads Python and hands them to that. */
#include <dlfcn.h>

static volatile long sink;

__attribute__((noipa)) static void count_alone(void)
{
    for (long i = 0; i < 50000000; i++)
        sink += i;
}

int main(int count, char **arguments)
{
    count_alone();
    if (count == 1)
        return 0;

    void *python = dlopen("libpython3.11.so.1.0", RTLD_NOW | RTLD_GLOBAL);
    int (*run)(int, char **) = python ? (int (*)(int, char **))dlsym(python, "Py_BytesMain") : 0;

    return run ? run(count, arguments) : 1;
}
