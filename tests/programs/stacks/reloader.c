/* reloader PATH COMMAND...: after each shell command, loads the plugin at PATH, runs and closes it.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    for (int i = 2; i < count; i++) {
        void *plugin = system(arguments[i]) == 0 ? dlopen(arguments[1], RTLD_NOW) : NULL;

        if (!plugin)
            return 1;
        ((void (*)(void))dlsym(plugin, "plugin_run"))();
        usleep(150000);
        dlclose(plugin);
    }
    return 0;
}
