/* The other half is call_under_frame, in agents/arch/x86_64/heap_thunks.S. */
#include "arch/borrowed_frame.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdlib.h>
#include <string.h>

#include "abi/arch/frames.h"

enum {
    SAVED_REGISTERS = 6,
    CALL_BYTES = 3,
    SMALLEST_FRAME_BYTES = 224,
    SMALL_ENOUGH_BYTES = 512,
    LARGEST_FRAME_BYTES = 2048,
};

/* As GCC pushes them, and as it does with a frame pointer and Clang always. */
static const uint8_t push_orders[][SAVED_REGISTERS] = {
    {15, 14, 13, 12, ARCH_DWARF_FP, ARCH_DWARF_ANCHOR},
    {ARCH_DWARF_FP, 15, 14, 13, 12, ARCH_DWARF_ANCHOR},
};

static bool is_saved_at(Dwarf_Frame *frame, int number, int64_t offset)
{
    Dwarf_Op storage[3];
    Dwarf_Op *operations;
    size_t count;

    return dwarf_frame_register(frame, number, storage, &operations, &count) == 0 && count == 2 &&
           operations[0].atom == DW_OP_call_frame_cfa && operations[1].atom == DW_OP_plus_uconst &&
           (int64_t)operations[1].number == offset;
}

/* The way for the frame at this address, or WAY_JUMP. */
static enum heap_way find_way(Dwarf_CFI *tables, uint64_t address)
{
    enum heap_way way = WAY_JUMP;
    Dwarf_Frame *frame;

    if (dwarf_cfi_addrframe(tables, address, &frame) != 0)
        return way;
    for (size_t order = 0; order < COUNT_OF(push_orders); order++) {
        bool fits = is_saved_at(frame, ARCH_DWARF_PC, -ARCH_WORD_BYTES);

        for (int64_t i = 0; fits && i < SAVED_REGISTERS; i++)
            fits = is_saved_at(frame, push_orders[order][i], -(i + 2) * ARCH_WORD_BYTES);
        if (fits)
            way = WAY_BORROWED + order;
    }
    free(frame);
    return way;
}

/* 0 if the thunk can't make such a frame. */
static uint32_t frame_bytes(struct unwind_rule rule)
{
    if (rule.kind == UNWIND_FP && rule.offset == 2 * ARCH_WORD_BYTES && rule.fp_slot == 2)
        return SMALLEST_FRAME_BYTES;
    return rule.kind == UNWIND_SP && rule.offset >= SMALLEST_FRAME_BYTES &&
                   rule.offset <= LARGEST_FRAME_BYTES && rule.offset % 16 == 0
               ? rule.offset
               : 0;
}

/* `call *%r12` to `call *%r15`, where no call of the program's own returns. */
static bool is_usable_call(const uint8_t *code)
{
    unsigned long long before;

    if (code[0] != 0x41 || code[1] != 0xff || (code[2] & ~3) != 0xd4)
        return false;
    memcpy(&before, code - sizeof(before), sizeof(before));
    return !arch_follows_call(before);
}

static void search_function(struct elf_file *elf, Dwarf_CFI *tables,
                            const struct elf_function *function, struct heap_borrowed_frame *best)
{
    size_t size;
    const uint8_t *code = elf_bytes_at(elf, function->start, &size);

    size = code ? MIN(size, function->end - function->start) : 0;
    for (size_t at = ARCH_WORD_BYTES; at + CALL_BYTES <= size; at++) {
        if (!is_usable_call(code + at))
            continue;

        uint64_t address = function->start + at;
        uint32_t bytes = frame_bytes(elf_unwind_rule_at(elf, address - 1));

        if (!bytes || bytes >= best->bytes ||
            bytes != frame_bytes(elf_unwind_rule_at(elf, address)))
            continue;

        enum heap_way way = find_way(tables, address - 1);

        if (way != WAY_JUMP)
            *best = (struct heap_borrowed_frame){address, bytes, way};
    }
}

struct heap_borrowed_frame borrowed_frame_find(struct elf_file *elf)
{
    struct heap_borrowed_frame best = {.bytes = UINT32_MAX};
    struct elf_functions functions = elf_functions(elf);
    Dwarf_CFI *tables = dwarf_getcfi_elf(elf_handle(elf));

    /* A function's own cleanups and catch clauses must not run. */
    for (size_t i = 0; tables && i < functions.count && best.bytes > SMALL_ENOUGH_BYTES; i++)
        if (!functions.items[i].lsda)
            search_function(elf, tables, &functions.items[i], &best);
    dwarf_cfi_end(tables);
    return best;
}
