/* See identity.h. */
#include "elf/private.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/table.h"

enum {
    END_BYTES = 4096,
    MOST_COPIED_BYTES = 4 << 20,
};

static uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

struct file_identity file_identity_of(int fd, const char *path)
{
    struct stat status;

    if (fstatat(fd, path, &status, AT_EMPTY_PATH) != 0)
        return (struct file_identity){0};
    return (struct file_identity){
        {status.st_dev, status.st_ino, (uint64_t)status.st_size, nanoseconds(status.st_mtim)},
        nanoseconds(status.st_ctim)};
}

/* Linkers put the build id in the first page. Without one, the last has the symbols' names. */
static uint64_t hash_ends(const struct elf_file *elf)
{
    uint64_t size = elf->identity.version.size;
    char ends[2][END_BYTES] = {0};

    if (pread(elf->fd, ends[0], END_BYTES, 0) < 0 ||
        pread(elf->fd, ends[1], END_BYTES, (off_t)(size - MIN(size, END_BYTES))) < 0)
        return 0;
    return table_hash(ends, sizeof(ends));
}

static uint64_t hash_mapped_ends(const struct elf_file *elf)
{
    size_t size = MIN(elf->size, END_BYTES);
    char ends[2][END_BYTES] = {0};

    memcpy(ends[0], elf->bytes, size);
    memcpy(ends[1], elf->bytes + elf->size - size, size);
    return table_hash(ends, sizeof(ends));
}

void elf_identify(struct elf_file *elf)
{
    elf->identity = file_identity_of(elf->fd, "");
    elf->ends_hash = hash_ends(elf);
}

const struct file_identity *elf_identity(const struct elf_file *elf)
{
    return &elf->identity;
}

bool elf_is_file(struct elf_file *elf, const struct file_identity *identity)
{
    if (elf->fd < 0 ||
        memcmp(&identity->version, &elf->identity.version, sizeof(identity->version)) != 0 ||
        (identity->changed_ns != elf->identity.changed_ns && hash_ends(elf) != elf->ends_hash))
        return false;
    elf->identity.changed_ns = identity->changed_ns;
    return true;
}

/* Unlike the test of another file, this one forgives a `touch`. */
bool elf_is_current(struct elf_file *elf)
{
    struct file_identity now = file_identity_of(elf->fd, "");

    return elf->fd < 0 || elf_is_file(elf, &now) ||
           (now.version.size == elf->identity.version.size && hash_ends(elf) == elf->ends_hash);
}

bool elf_has_overwritten(const struct elf_file *elf, const struct elf_file *earlier)
{
    return elf->identity.version.inode == earlier->identity.version.inode &&
           elf->identity.version.device == earlier->identity.version.device &&
           elf->ends_hash != earlier->ends_hash;
}

void elf_keep_contents(struct elf_file *elf)
{
    if (elf->has_copy || elf->fd < 0 || elf->size > MOST_COPIED_BYTES ||
        elf->header.e_type != ET_DYN || elf_interpreter(elf))
        return;

    void *copy = mmap(NULL, elf->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (copy == MAP_FAILED)
        return;
    memcpy(copy, elf->bytes, elf->size);
    elf->has_copy = mremap(copy, elf->size, elf->size, MREMAP_MAYMOVE | MREMAP_FIXED,
                           (void *)(uintptr_t)elf->bytes) != MAP_FAILED;
    if (!elf->has_copy)
        munmap(copy, elf->size);
}

/* On overlayfs a mapping keeps them, where the descriptor moves on to the copy that was changed. */
bool elf_has_contents(struct elf_file *elf)
{
    if (elf->fd < 0)
        return true;

    struct file_identity now = file_identity_of(elf->fd, "");

    if (memcmp(&now, &elf->intact_identity, sizeof(now)) != 0 &&
        hash_mapped_ends(elf) != elf->ends_hash)
        return false;
    elf->intact_identity = now;
    return true;
}
