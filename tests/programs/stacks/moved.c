/* Moves all its code to anonymous memory, as is done for huge pages. It can be a library too. */
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile long sink;

__attribute__((noipa)) static void inner(void)
{
    sink = getpgid(0);
    for (long i = 0; i < 1000000; i++)
        sink += i;
}

__attribute__((noipa)) static void outer(void)
{
    inner();
    sink++;
}

static int move_code(struct dl_phdr_info *module, size_t unused, void *inside)
{
    (void)unused;
    for (const ElfW(Phdr) *at = module->dlpi_phdr; at < module->dlpi_phdr + module->dlpi_phnum;
         at++) {
        uintptr_t start = module->dlpi_addr + at->p_vaddr;
        size_t size = (start % 4096 + at->p_memsz + 4095) / 4096 * 4096;
        void *pages = (void *)(start / 4096 * 4096);

        if (at->p_type != PT_LOAD || (uintptr_t)inside - start >= at->p_memsz)
            continue;

        void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        mprotect(memcpy(copy, pages, size), size, PROT_READ | PROT_EXEC);
        return mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, pages) == pages;
    }
    return 0;
}

int main(void)
{
    if (!dl_iterate_phdr(move_code, (void *)inner))
        return 1;
    for (int i = 0; i < 20; i++) {
        outer();
        usleep(5000);
    }
    return 0;
}
