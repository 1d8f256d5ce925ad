/*
 * Does known things for the kernel providers to see. Each line of standard input names an act and
 * gives it an argument; the actor answers with a line when the act is over.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    BLOCK_BYTES = 65536,
    MOST_HELD = 900,
    UNASSIGNED_CALL = 1000,
    MARK_DESCRIPTOR = 987, /* tests tell their writes from the actor's answers by this */
};

static int held[MOST_HELD];
static int held_count;

static long finish(pid_t child)
{
    waitpid(child, NULL, 0);
    return child;
}

static long call_getppid(const char *count)
{
    for (long i = atol(count); i > 0; i--)
        syscall(SYS_getppid);
    return 0;
}

static long call_with_six_arguments(const char *unused)
{
    (void)unused;
    return syscall(SYS_splice, -11L, 0L, -33L, 0L, 0x123456789aL, 6L);
}

static long call_unassigned(const char *unused)
{
    (void)unused;
    return syscall(UNASSIGNED_CALL, 77L);
}

/* i386's write is number 4, which is x86-64's stat. */
static long call_as_32_bit(const char *unused)
{
    long result = 4;

    (void)unused;
    __asm__ volatile("int $0x80"
                     : "+a"(result)
                     : "b"(0xdead00000000L + MARK_DESCRIPTOR), "c"(0), "d"(5), "D"(111)
                     : "r8", "r9", "r10", "r11", "memory");
    return result;
}

static long open_and_read(const char *path)
{
    char bytes[5];
    int fd = open(path, O_RDONLY | O_NONBLOCK);
    long result = fd < 0 ? -1 : read(fd, bytes, sizeof(bytes));

    if (fd >= 0)
        close(fd);
    return result;
}

/* The name is in a page that this process has never touched. */
static long open_untouched_name(const char *holder)
{
    int fd = open(holder, O_RDONLY);

    return access(mmap(NULL, 1, PROT_READ, MAP_PRIVATE, fd, 0), F_OK);
}

static long close_special_files(const char *unused)
{
    int ends[2];

    (void)unused;
    if (pipe(ends) != 0)
        return -1;
    close(ends[0]);
    close(socket(AF_UNIX, SOCK_STREAM, 0));
    close(eventfd(0, 0));
    return close(MARK_DESCRIPTOR);
}

static long change_directory(const char *path)
{
    return chdir(path);
}

static long change_root(const char *path)
{
    return chroot(path);
}

static long run_program(const char *path)
{
    pid_t child = fork();

    if (child == 0) {
        execl(path, path, "one", "two words", NULL);
        _exit(127);
    }
    return finish(child);
}

static long crash_child(const char *unused)
{
    pid_t child = fork();

    (void)unused;
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        *(volatile int *)(long)MARK_DESCRIPTOR = 0;
    }
    return finish(child);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void *wait_forever(void *unused)
{
    pause();
    return unused;
}

static long run_thread(const char *unused)
{
    pthread_t thread;

    (void)unused;
    pthread_create(&thread, NULL, do_nothing, NULL);
    return pthread_join(thread, NULL);
}

static long exit_with_threads(const char *count)
{
    pid_t child = fork();
    pthread_t thread;

    if (child == 0) {
        for (long i = atol(count); i > 0; i--)
            pthread_create(&thread, NULL, wait_forever, NULL);
        _exit(0);
    }
    return finish(child);
}

static void on_signal(int number)
{
    (void)number;
}

static long send_signals(const char *unused)
{
    sigset_t waited;

    (void)unused;
    signal(SIGUSR1, on_signal);
    kill(getpid(), SIGUSR1);
    signal(SIGUSR2, SIG_IGN);
    kill(getpid(), SIGUSR2);
    sigemptyset(&waited);
    sigaddset(&waited, SIGHUP);
    sigprocmask(SIG_BLOCK, &waited, NULL);
    kill(getpid(), SIGHUP);
    return sigwaitinfo(&waited, NULL);
}

static long nap(const char *count)
{
    for (long i = atol(count); i > 0; i--)
        usleep(20000);
    return 0;
}

static long spin(const char *milliseconds)
{
    clock_t end = clock() + atol(milliseconds) * (CLOCKS_PER_SEC / 1000);

    while (clock() < end)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    return 0;
}

static long now_us(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

/*
 * Spins until it has seen itself run that long. clock() also counts time for which a host has held
 * back the virtual CPU, which shows here as a gap. Returns the milliseconds by clock().
 */
static long stay_busy(const char *milliseconds)
{
    const long shortest_gap_us = 200;
    clock_t start = clock();

    for (long left = atol(milliseconds) * 1000, last = now_us(), now; left > 0; last = now) {
        for (volatile int i = 0; i < 5000; i++)
            continue;
        now = now_us();
        if (now - last < shortest_gap_us)
            left -= now - last;
    }
    return (clock() - start) / (CLOCKS_PER_SEC / 1000);
}

/* Two processes want one CPU. */
static long compete(const char *milliseconds)
{
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof(one), &one);

    pid_t child = fork();

    spin(milliseconds);
    if (child == 0)
        _exit(0);
    return finish(child);
}

static long be_nice(const char *value)
{
    return setpriority(PRIO_PROCESS, 0, atoi(value));
}

/* Writes a block to the device, forgets it, and reads it back through the page cache. */
static long use_disk(const char *path)
{
    static char block[BLOCK_BYTES];
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    long result = write(fd, block, sizeof(block));

    fsync(fd);
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    result += pread(fd, block, sizeof(block), 0);
    close(fd);
    return result;
}

static long connect_to_port(const char *port)
{
    struct sockaddr_in address = {AF_INET, htons(atoi(port)), {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    long result = connect(fd, (struct sockaddr *)&address, sizeof(address));

    close(fd);
    return result;
}

static long touch_pages(const char *count)
{
    long size = atol(count) * sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    for (long i = 0; i < size; i += 4096)
        pages[i] = 1;
    return munmap(pages, size);
}

static long keep_pages(const char *count)
{
    long size = atol(count) * sysconf(_SC_PAGESIZE);

    memset(mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, size);
    return 0;
}

static long hold_descriptors(const char *count)
{
    for (long i = atol(count); i > 0 && held_count < MOST_HELD; i--)
        held[held_count++] = eventfd(0, 0);
    return held_count;
}

/* Each holds one page. */
static long hold_pipes(const char *count)
{
    for (long i = atol(count); i > 0 && held_count + 2 <= MOST_HELD; i--, held_count += 2)
        if (pipe(&held[held_count]) != 0 || write(held[held_count + 1], "", 1) != 1)
            return -1;
    return held_count;
}

/* The kernel frees an epoll instance with kfree_rcu, which passes no tracepoint. */
static long churn_epolls(const char *count)
{
    for (long i = atol(count); i > 0; i--)
        close(epoll_create1(0));
    return 0;
}

static long release_descriptors(const char *unused)
{
    (void)unused;
    while (held_count)
        close(held[--held_count]);
    return 0;
}

static const struct {
    const char *name;
    long (*perform)(const char *argument);
} acts[] = {
    {"getppid", call_getppid},
    {"six", call_with_six_arguments},
    {"unassigned", call_unassigned},
    {"compat", call_as_32_bit},
    {"read", open_and_read},
    {"untouched", open_untouched_name},
    {"special", close_special_files},
    {"chdir", change_directory},
    {"chroot", change_root},
    {"run", run_program},
    {"crash", crash_child},
    {"thread", run_thread},
    {"crowd", exit_with_threads},
    {"signals", send_signals},
    {"nap", nap},
    {"spin", spin},
    {"busy", stay_busy},
    {"compete", compete},
    {"nice", be_nice},
    {"disk", use_disk},
    {"connect", connect_to_port},
    {"touch", touch_pages},
    {"keep", keep_pages},
    {"hold", hold_descriptors},
    {"pipes", hold_pipes},
    {"epolls", churn_epolls},
    {"release", release_descriptors},
};

int main(void)
{
    char line[8192];

    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    while (fgets(line, sizeof(line), stdin)) {
        char *argument = line;
        const char *name = strsep(&argument, " \n");

        argument[strcspn(argument, "\n")] = '\0';
        for (size_t i = 0; i < sizeof(acts) / sizeof(acts[0]); i++)
            if (strcmp(name, acts[i].name) == 0)
                printf("%ld\n", acts[i].perform(argument));
    }
    return 0;
}
