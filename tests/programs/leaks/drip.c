/* Takes a large block when it is told to, and from then on leaks small ones. */
#include "planted.h"

int main(void)
{
    next_step("ready");
    LOSE(malloc(1 << 20)); /* leak steady */
    for (;; usleep(5000))
        LOSE(malloc(10)); /* leak growing */
}
