/* The layouts that valgrind's leak check knows: newarray, length64, stdstring, multipleinheritance.
 */
#include "heap/reach/interior.h"

#include <sys/mman.h>

#define WORD sizeof(uint64_t)

enum {
    STRING_HEADER_WORDS = 3, /* length, capacity and reference count */
    VTABLE_SLOTS_SEEN = 20,
    FEWEST_VIRTUAL_FUNCTIONS = 2,
};

/* new[] puts the number of elements first. A length in bytes, as SQLite's, is the same thing. */
static bool starts_with_count(struct memory_reader *reader, const struct block *block)
{
    uint64_t count = memory_reader_word(reader, block->address);

    return count > 0 && (block->size - WORD) % count == 0;
}

/* Of libstdc++'s ABI before C++11. */
static bool is_shared_string(struct memory_reader *reader, const struct block *block)
{
    uint64_t capacity = memory_reader_word(reader, block->address + WORD);

    return capacity == block->size - STRING_HEADER_WORDS * WORD - 1 &&
           memory_reader_word(reader, block->address) <= capacity;
}

static bool is_in_file(const struct process *process, uint64_t address, int protection)
{
    const struct mapping *mapping = process_mapping_at(process, address);

    return mapping && mapping->module && (mapping->protection & protection);
}

static bool is_vtable(struct memory_reader *reader, const struct process *process, uint64_t address)
{
    size_t functions = 0;

    if (address % WORD != 0 || !is_in_file(process, address, PROT_READ))
        return false;
    for (size_t i = 0; i < VTABLE_SLOTS_SEEN && functions < FEWEST_VIRTUAL_FUNCTIONS; i++) {
        uint64_t slot = memory_reader_word(reader, address + i * WORD);

        if (slot && !is_in_file(process, slot, PROT_EXEC))
            return false;
        functions += slot != 0;
    }
    return functions == FEWEST_VIRTUAL_FUNCTIONS;
}

bool interior_holds_block(struct memory_reader *reader, const struct process *process,
                          const struct block *block, uint64_t pointer)
{
    uint64_t offset = pointer - block->address;

    if (pointer % WORD != 0 || offset % WORD != 0)
        return false;
    if ((offset == WORD && starts_with_count(reader, block)) ||
        (offset == STRING_HEADER_WORDS * WORD && is_shared_string(reader, block)))
        return true;
    /* An object that is held by a base class other than its first. */
    return is_vtable(reader, process, memory_reader_word(reader, pointer)) &&
           is_vtable(reader, process, memory_reader_word(reader, block->address));
}
