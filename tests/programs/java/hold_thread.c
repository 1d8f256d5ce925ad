/* Keeps one thread of another process stopped for as long as it lives itself. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words)
{
    pid_t thread = count == 2 ? atoi(words[1]) : 0;

    if (ptrace(PTRACE_SEIZE, thread, 0, 0) != 0 || ptrace(PTRACE_INTERRUPT, thread, 0, 0) != 0 ||
        waitpid(thread, NULL, __WALL) != thread)
        return 1;
    puts("held");
    fflush(stdout);
    pause();
}
