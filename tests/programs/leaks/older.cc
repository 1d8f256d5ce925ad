// Leaks in every kind of glibc's chunks, frees into every kind of its lists, and waits for input
// unless it has an argument. Each size fills its chunk, so that glibc's figures are the program's.
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace shop
{
class Cart
{
  public:
    explicit Cart(Cart *rest) : next(rest)
    {
    }
    virtual ~Cart() = default;

  private:
    Cart *next;
    char items[56] = {};
};
} // namespace shop

shop::Cart *volatile carts;
void *volatile large;
void *volatile aligned;
char *volatile middle;
static void *volatile passing;
static pthread_barrier_t has_leaked;

static void *take(size_t size)
{
    void *block = malloc(size);

    memset(block, 0, size);
    passing = block;
    return block;
}

static __attribute__((noinline)) void leak(int lists)
{
    static const size_t freed_sizes[] = {24, 104, 504, 5000};
    void *freed[4][40];

    for (int i = 0; i < lists; i++)
        *static_cast<void *volatile *>(take(200)) = take(56);
    for (int i = 0; i < 4; i++) {
        for (void *&block : freed[i]) {
            block = take(freed_sizes[i]);
            static_cast<void *volatile *>(block)[2] = take(88); // lost, once this is freed
        }
    }
    for (auto &blocks : freed)
        for (void *block : blocks)
            free(block);
    passing = nullptr;
}

static __attribute__((noinline)) void wipe_stack()
{
    volatile char below[16384];

    for (volatile char &byte : below)
        byte = 0;
}

// More than one of an arena's heaps can hold.
static __attribute__((noinline)) void fill_heaps()
{
    for (int i = 0; i < 700; i++)
        passing = calloc(1, 100008);
    passing = nullptr;
}

static void *work(void *unused)
{
    fill_heaps();
    leak(30);
    wipe_stack();
    pthread_barrier_wait(&has_leaked);
    pause();
    return unused;
}

static __attribute__((noinline)) void keep()
{
    for (int i = 0; i < 50; i++)
        carts = new shop::Cart(carts);
    large = take((1 << 20) - 16);
    aligned = aligned_alloc(4096, 1 << 20);
    middle = static_cast<char *>(take(312)) + 100;
    take((2 << 20) - 16);
}

int main(int count, char **)
{
    pthread_t thread;

    pthread_barrier_init(&has_leaked, nullptr, 2);
    pthread_create(&thread, nullptr, work, nullptr);
    pthread_barrier_wait(&has_leaked);
    puts("starting");
    keep();
    leak(100);
    wipe_stack();
    puts("ready");
    fflush(stdout);
    return count == 1 && read(0, &thread, 1) < 0;
}
