/* reloader BUILD...: moves each to ./plugin.so, opens it, calls it and closes it. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        void *library = rename(argv[i], "plugin.so") == 0 ? dlopen("./plugin.so", RTLD_NOW) : NULL;

        ((void (*)(void))dlsym(library, "plugin_work"))();
        dlclose(library);
    }
    return 0;
}
