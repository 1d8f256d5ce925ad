/* The probes that <sys/sdt.h> has left in a file. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/vector.h"
#include "dlang/location.h"
#include "elf/elf.h"

/* One argument, from a specification such as "-4@8(%rbp)". */
struct usdt_argument {
    unsigned size;
    bool is_signed;
    const char *operand;
};

struct usdt_note {
    const char *provider;
    const char *name; /* as written, with "__" */
    uint64_t address;
    uint64_t semaphore; /* its address, or 0 */
    VECTOR(struct usdt_argument) arguments;
};

struct usdt_notes {
    VECTOR_OF(struct usdt_note);
};

/* Everything is allocated in the arena. Malformed notes are left out. */
void usdt_read_notes(struct elf_file *elf, struct arena *arena, struct usdt_notes *out);

/* NULL if the argument is where BPF can't read it. *is_local is set if it holds only at this note.
 */
const struct location *usdt_locate_argument(struct elf_file *elf, const struct usdt_note *note,
                                            unsigned index, struct arena *arena, bool *is_local);

/* Whether its size is one that an integer of D can have. */
bool usdt_is_integer(const struct usdt_argument *argument);
