// Leaves operator new and a pool's function by every kind of unwinding, and checks what survives.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <new>

static void *volatile kept;
static volatile size_t too_much = size_t{1} << 58;
static int cleanups;

struct Cleanup {
    ~Cleanup()
    {
        cleanups++;
    }
};

extern "C" __attribute__((noipa)) void *pool_take(size_t size, long, long, long, long, long,
                                                  long seventh, long eighth)
{
    static char storage[64];

    if (size == 0)
        throw seventh + eighth;
    if (size == 1)
        pthread_testcancel();
    return storage;
}

// The sums live in the registers that a callee must keep.
template <typename Thrown, typename Action>
__attribute__((noipa)) static void catches(Action action)
{
    long a = 1, b = 2, c = 3, d = 4, e = 5;
    int before = cleanups;

    __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e));
    try {
        Cleanup cleanup;

        action();
        abort();
    } catch (const Thrown &) {
        __asm__ volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e));
    }
    if (a != 1 || b != 2 || c != 3 || d != 4 || e != 5 || cleanups != before + 1)
        abort();
}

static void *be_cancelled(void *)
{
    Cleanup cleanup;

    pthread_cancel(pthread_self());
    return pool_take(1, 0, 0, 0, 0, 0, 0, 0);
}

// NOLINTNEXTLINE(bugprone-exception-escape): one that escapes fails the test
int main(int count, char **)
{
    catches<std::bad_alloc>([] { kept = new char[too_much]; });
    std::set_new_handler([] { throw 'h'; });
    catches<char>([] { kept = operator new(too_much); });
    catches<long>([] { kept = pool_take(0, 0, 0, 0, 0, 0, 7, 8); });
    if (count > 1) {
        pthread_t thread;

        pthread_create(&thread, nullptr, be_cancelled, nullptr);
        pthread_join(thread, nullptr);
    }
    kept = new char[123];                      // leak new
    kept = pool_take(45, 0, 0, 0, 0, 0, 0, 0); // leak pool
    fprintf(stderr, "%d cleanups\n", cleanups);
}
