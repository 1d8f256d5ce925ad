/* Checks the rules of real libraries, row by row, against libdw's general interpreter. */
#include <dwarf.h>
#include <stdlib.h>
#include <unistd.h>

#include "abi/arch/frames.h"
#include "elf/debug_info.h"
#include "process/process.h"
#include "stacks/unwind_table.h"
#include "unit.h"

struct comparison {
    Dwarf_CFI *reference;
    size_t compared;
    size_t unsupported;
};

static unsigned saved_slot(Dwarf_Frame *frame, int number)
{
    Dwarf_Op room[3];
    Dwarf_Op *code;
    size_t count;

    assert_int_equal(dwarf_frame_register(frame, number, room, &code, &count), 0);
    if (count != 2 || code[1].atom != DW_OP_plus_uconst || (int64_t)code[1].number >= 0)
        return 0;
    return (unsigned)(-code[1].number / ARCH_WORD_BYTES);
}

static bool compare_row(void *context, uint64_t start, struct unwind_rule rule)
{
    struct comparison *comparison = context;
    Dwarf_Frame *frame;
    Dwarf_Op *code;
    size_t count;

    comparison->unsupported += rule.kind == UNWIND_UNSUPPORTED;
    if (rule.kind != UNWIND_SP && rule.kind != UNWIND_FP && rule.kind != UNWIND_ANCHOR)
        return true;
    assert_int_equal(dwarf_cfi_addrframe(comparison->reference, start, &frame), 0);
    assert_int_equal(dwarf_frame_cfa(frame, &code, &count), 0);
    assert_int_equal(code->number, rule.kind == UNWIND_SP   ? ARCH_DWARF_SP
                                   : rule.kind == UNWIND_FP ? ARCH_DWARF_FP
                                                            : ARCH_DWARF_ANCHOR);
    assert_int_equal(code->number2, rule.offset);
    assert_int_equal(saved_slot(frame, ARCH_DWARF_FP), rule.fp_slot);
    assert_int_equal(saved_slot(frame, ARCH_DWARF_ANCHOR), rule.anchor_slot);
    comparison->compared++;
    free(frame);
    return true;
}

static struct elf_file *file_named(void **state, const char *name)
{
    struct error error;

    return process_find_module(processes_get(*state, getpid(), &error), name)->elf;
}

static void rules_equal_libdws(void **state)
{
    const char *names[] = {"libc", "libm", "ld.so", "[vdso]"};

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct elf_file *elf = file_named(state, names[i]);
        struct comparison comparison = {dwarf_getcfi_elf(elf_handle(elf))};
        struct cfi_region frames = elf_frames(elf);
        struct cfi_entry entry;

        for (uint64_t at = 0; cfi_next_entry(&frames, &at, &entry);)
            cfi_visit_rows(&frames, &entry, compare_row, &comparison);
        assert_true(comparison.compared > 10);
        assert_true(comparison.unsupported * 1000 <= comparison.compared);
        dwarf_cfi_end(comparison.reference);
    }
}

static void the_header_leads_to_every_function(void **state)
{
    struct elf_file *elf = file_named(state, "libc");
    struct elf_functions functions = elf_functions(elf);
    struct elf_section header;
    struct cfi_region segment;
    struct cfi_entry entry;

    assert_true(elf_find_section(elf, ".eh_frame_hdr", &header));
    segment.address = header.address;
    segment.bytes = elf_bytes_at(elf, header.address, &segment.size);
    assert_true(functions.count > 1000);
    for (size_t i = 0; i < functions.count; i++) {
        assert_true(cfi_find_entry(&segment, header.address, functions.items[i].end - 1, &entry));
        assert_int_equal(entry.start, functions.items[i].start);
    }
    assert_false(cfi_find_entry(&segment, header.address, header.address, &entry));
}

static struct unwind_rule search(const struct unwind_table *table, uint32_t first, uint64_t offset)
{
    struct unwind_rule rule = {.offset = (int32_t)(first + table->count - 1)};

    for (unsigned level = 0; level < table->levels; level++) {
        const struct unwind_chunk *chunk = &table->items[(uint32_t)rule.offset - first];

        for (size_t row = 0; row < UNWIND_CHUNK_ROWS && chunk->starts[row] <= offset; row++)
            rule = chunk->rules[row];
    }
    return rule;
}

static void the_table_gives_the_same_rules(void **state)
{
    struct elf_file *elf = file_named(state, "libc");
    struct unwind_table table = unwind_table_build(elf, 77);
    struct elf_section text;
    uint64_t offset;

    assert_int_equal(table.levels, 2);
    assert_true(elf_find_section(elf, ".text", &text));
    for (uint64_t address = text.address; address < text.address + text.size; address += 211) {
        struct unwind_rule wanted = elf_unwind_rule_at(elf, address);

        assert_true(elf_address_to_offset(elf, address, &offset));

        struct unwind_rule found = search(&table, 77, offset);

        assert_memory_equal(&found, &wanted, sizeof(found));
    }
    vector_close(&table);
}

static int open_registry(void **state)
{
    *state = processes_open();
    return 0;
}

static int close_registry(void **state)
{
    processes_close(*state);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_equal_libdws),
        cmocka_unit_test(the_header_leads_to_every_function),
        cmocka_unit_test(the_table_gives_the_same_rules),
    };

    return cmocka_run_group_tests(tests, open_registry, close_registry);
}
