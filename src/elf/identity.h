/*
 * What "the same binary" means. It is an inode, for as long as its contents last. A new change time
 * alone may be just a rename or a chmod, so then the build id decides.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct elf_file;

struct file_identity {
    /* These stay the same for one binary, and serve as a table's key. */
    struct file_version {
        uint64_t device;
        uint64_t inode;
        uint64_t size;
        uint64_t modified_ns;
    } version;
    uint64_t changed_ns;
};

/* Of the file at `path`, or with "" of `fd` itself. All zero if there is none. */
struct file_identity file_identity_of(int fd, const char *path);

/* As last seen. All zero for an image. */
const struct file_identity *elf_identity(const struct elf_file *elf);

/* Whether the file with this identity is what `elf` was read from, and has not been rewritten. */
bool elf_is_file(struct elf_file *elf, const struct file_identity *identity);

/* Whether its inode still holds what was read from it, whatever has become of its names. */
bool elf_is_current(struct elf_file *elf);

/* Whether it is another build in the same inode. */
bool elf_has_overwritten(const struct elf_file *elf, const struct elf_file *earlier);

/*
 * The kernel lets a library be overwritten while it is mapped, which a mapping then shows. This
 * copies a small one to memory first.
 */
void elf_keep_contents(struct elf_file *elf);
bool elf_has_contents(struct elf_file *elf); /* those that it was opened with */
