/* Calls the C functions whose own system calls glibc no longer makes. */
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <utime.h>

int main(void)
{
    struct rlimit limit;
    struct stat status;
    int ends[2];

    close(open("/", O_RDONLY));
    stat("/", &status);
    lstat("/", &status);
    select(0, NULL, NULL, NULL, &(struct timeval){0});
    nanosleep(&(struct timespec){0}, NULL);
    getrlimit(RLIMIT_CORE, &limit);
    setrlimit(RLIMIT_CORE, &limit);
    (void)readdir(opendir("/"));
    utime("", NULL);
    utimes("", NULL);
    mknod("", S_IFIFO, 0);
    eventfd(0, 0);
    signalfd(-1, &(sigset_t){0}, 0);
    if (pipe(ends) != 0 || fork() == 0)
        _exit(0);
    return wait(NULL) < 0;
}
