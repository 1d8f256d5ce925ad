/* Named `java` and linked with a libjli, it passes for the launcher. It shows what libc was given.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

int main(int count, char **words)
{
    printf("%s %s %lu %s\n", words[count - 1], getenv("GREETING"), getauxval(AT_PAGESZ),
           (const char *)getauxval(AT_EXECFN));
    return 0;
}
