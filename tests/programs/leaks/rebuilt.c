/* One build of a plugin. Builds differ in a name and a number, and in no size. */
#include "planted.h"

#ifndef NAME
#define NAME one
#define BYTES 111
#endif

void plugin_work(void);

static SEPARATE void NAME(void)
{
    LOSE(malloc(BYTES));
}

void plugin_work(void)
{
    NAME();
    LOSE(NULL);
}
