/* journal_host FILE: takes on a journal's patches, as if the sonde that wrote it had been killed
 * here. */
#define _GNU_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* As in release 0.1.0. */
struct entry {
    uint64_t address, size;
    uint8_t original[24], patched[24];
};

enum {
    HEADER_BYTES = 72,
    PAGE_BYTES = 4096,
};

int main(int argc, char **argv)
{
    char journal[PAGE_BYTES];
    size_t size = fread(journal, 1, sizeof(journal), fopen(argv[argc - 1], "rb"));
    int fd = memfd_create("sonde-journal", 0);
    struct entry entry;

    if (write(fd, journal, size) < 0 ||
        mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0) == MAP_FAILED)
        return 1;
    for (size_t at = HEADER_BYTES; at < size; at += sizeof(entry)) {
        memcpy(&entry, journal + at, sizeof(entry));
        /* It fails for a page that an earlier entry is in. */
        (void)mmap((void *)(entry.address & -PAGE_BYTES), PAGE_BYTES, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        memcpy((void *)entry.address, entry.patched, entry.size);
    }
    puts("ready");
    fflush(stdout);
    getchar();
    return 0;
}
