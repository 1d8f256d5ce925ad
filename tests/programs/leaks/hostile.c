/* hostile CASE [LIBRARY]: allocates where a walk of the stack, or the agent's size, could harm it.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    PAGE = 4096,
    STACK_BYTES = 16 * PAGE,
    MIB = 1 << 20,
};

typedef void *caller(void *(*allocate)(size_t), size_t size);

static void *volatile kept;
static char *fiber_stack;

/* One's tables put its caller four pages up. The other has none, and a frame pointer to there. */
caller with_wrong_tables, with_wrong_frame_pointer;
__asm__(".text\n"
        "with_wrong_tables: .cfi_startproc\n push %rbx\n .cfi_def_cfa_offset 16384\n"
        " mov %rdi, %rax\n mov %rsi, %rdi\n call *%rax\n pop %rbx\n ret\n .cfi_endproc\n"
        "with_wrong_frame_pointer: push %rbp\n lea 16384(%rsp), %rbp\n"
        " mov %rdi, %rax\n mov %rsi, %rdi\n call *%rax\n pop %rbp\n ret\n");

static void pause_for_sonde(void)
{
    if (write(1, "paused\n", 7) < 0 || read(0, &(char){0}, 1) < 0)
        abort();
}

static void run_on(char *stack, size_t size, void (*function)(void))
{
    ucontext_t home;
    ucontext_t fiber;

    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    fiber.uc_link = &home;
    makecontext(&fiber, function, 0);
    swapcontext(&home, &fiber);
}

static void mislead(void)
{
    for (int i = 0; i < 3; i++) {
        kept = with_wrong_tables(malloc, 100);
        kept = with_wrong_frame_pointer(malloc, 200);
    }
}

/* The pages above the stack can be read at first, and then no longer. */
static void wrong_frames(void)
{
    fiber_stack =
        mmap(NULL, 2 * STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    run_on(fiber_stack, STACK_BYTES, mislead);
    mprotect(fiber_stack + STACK_BYTES, STACK_BYTES, PROT_NONE);
    run_on(fiber_stack, STACK_BYTES, mislead);
}

static void allocate_once(void)
{
    kept = malloc(300);
}

static void print_stack_use(void)
{
    static char stack[STACK_BYTES];
    size_t untouched = 0;

    free(kept = malloc(300));
    memset(stack, 1, sizeof(stack));
    run_on(stack, sizeof(stack), allocate_once);
    while (stack[untouched] == 1)
        untouched++;
    printf("%zu\n", sizeof(stack) - untouched);
}

static void use_library(const char *what, const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    caller *call = dlsym(library, "call");
    char *tables = dlsym(library, "filler");
    struct link_map *map;

    dlinfo(library, RTLD_DI_LINKMAP, &map);
    tables += 4 * PAGE;

    off_t code_offset = (uintptr_t)call - map->l_addr;

    if (strcmp(what, "protected") == 0) {
        mprotect(tables, PAGE, PROT_NONE);
    } else if (strcmp(what, "unmapped") == 0) {
        munmap(tables, PAGE);
    } else if (strcmp(what, "truncated") == 0) {
        if (truncate(path, (off_t)((uintptr_t)tables - map->l_addr)) != 0)
            abort();
    } else {
        char *room = mmap(NULL, 64 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
        char *copy = mmap(room + 8 * PAGE, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
                          open(path, O_RDONLY), code_offset / PAGE * PAGE);

        mprotect(copy + PAGE, PAGE, PROT_READ);
        call = (caller *)(copy + code_offset % PAGE);
        pause_for_sonde();
    }
    kept = call(malloc, 400);
}

static void fill_limit(int resource, size_t spare, int pauses)
{
    setrlimit(resource, &(struct rlimit){400 * MIB, 400 * MIB});
    if (pauses)
        pause_for_sonde();
    if (!(kept = malloc(400 * MIB - spare))) /* leak large */
        abort();
}

int main(int count, char **arguments)
{
    const char *what = arguments[1];

    if (count > 2) {
        use_library(what, arguments[2]);
    } else if (strcmp(what, "frames") == 0) {
        wrong_frames();
    } else if (strcmp(what, "stack") == 0) {
        print_stack_use();
        fflush(stdout);
    } else if (strcmp(what, "addresses") == 0) {
        fill_limit(RLIMIT_AS, 4 * MIB, 1);
    } else if (strcmp(what, "data") == 0) {
        fill_limit(RLIMIT_DATA, 2 * MIB, 1);
    } else if (strcmp(what, "late-limit") == 0) {
        fill_limit(RLIMIT_AS, 56 * MIB, 0);
    } else if (strcmp(what, "locked") == 0) {
        if (mlockall(MCL_FUTURE) != 0)
            abort();
        pause_for_sonde();
    }
    _exit(0); /* a truncated library has no destructors left to run */
}
