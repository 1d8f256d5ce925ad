// Does everything that is hard on a tracer, in rounds whose result never varies: threads, signals,
// exceptions, longjmp, fork, dlopen and dlclose. Each line of input gets the result after five more
// rounds. The line "exec" makes it start over first.
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vector>

#define KEPT extern "C" __attribute__((noinline, weak))

static std::atomic<long> rounds;
static std::atomic<unsigned long> result;
static std::atomic<bool> has_varied;

KEPT unsigned long work_mix(unsigned long a, unsigned long b, double scale)
{
    return (a ^ b) * 0x9e3779b97f4a7c15UL + static_cast<unsigned long>(scale * 3);
}

KEPT unsigned long work_tail(unsigned long a)
{
    return work_mix(a, a >> 7, 1.5);
}

KEPT unsigned long work_recurse(int depth)
{
    DTRACE_PROBE1(busy, recurse, depth);
    return depth ? work_mix(work_recurse(depth - 1), depth, 2.5) : 1;
}

KEPT void work_throw(int depth)
{
    std::string held(40, 'x');

    if (depth == 0)
        throw std::runtime_error(held);
    work_throw(depth - 1);
}

KEPT void work_jump(jmp_buf to)
{
    longjmp(to, 1);
}

KEPT unsigned long work_allocate()
{
    std::vector<std::string> strings;

    strings.reserve(3);
    for (int i = 0; i < 8; i++)
        strings.emplace_back(30 + 100 * i, static_cast<char>('a' + i));
    return strings[5].size() + strings[7][9];
}

static unsigned long compute()
{
    volatile unsigned long sum = work_tail(work_recurse(80)) + work_allocate();
    jmp_buf back;

    try {
        work_throw(3);
    } catch (const std::runtime_error &thrown) {
        sum = sum + strlen(thrown.what());
    }
    if (setjmp(back) == 0)
        work_jump(back);
    raise(SIGUSR1);
    return sum;
}

static void note(unsigned long sum)
{
    unsigned long none = 0;

    if (!result.compare_exchange_strong(none, sum) && none != sum)
        has_varied = true;
}

static void load_and_unload()
{
    void *library = dlopen("libz.so.1", RTLD_NOW);
    auto bound =
        reinterpret_cast<long (*)(long)>(library ? dlsym(library, "compressBound") : nullptr);

    if (!bound || bound(100) <= 100 || dlclose(library) != 0)
        has_varied = true;
}

static void fork_and_wait()
{
    int status = -1;
    pid_t child = fork();

    if (child == 0)
        _exit(static_cast<int>(work_tail(work_recurse(3)) % 100));
    if (waitpid(child, &status, 0) != child || !WIFEXITED(status) ||
        WEXITSTATUS(status) != static_cast<int>(work_tail(work_recurse(3)) % 100))
        has_varied = true;
}

static void *run(void *leads)
{
    for (long round = 0;; round++) {
        note(compute());
        if (leads && round % 4 == 0) {
            load_and_unload();
            fork_and_wait();
        }
        rounds += leads != nullptr;
        usleep(2000);
    }
}

int main(int, char **arguments)
{
    pthread_t thread;
    char line[16];

    signal(SIGUSR1, [](int number) { work_tail(number); });
    for (int i = 0; i < 3; i++)
        pthread_create(&thread, nullptr, run, i == 0 ? &thread : nullptr);
    do {
        for (long wanted = rounds + 5; rounds < wanted;)
            usleep(1000);
        printf("result %lx%s\n", result.load(), has_varied ? " varied" : "");
        fflush(stdout);
        if (!fgets(line, sizeof(line), stdin))
            _exit(0);
    } while (strcmp(line, "exec\n") != 0);
    execv(arguments[0], arguments);
    return 1;
}
