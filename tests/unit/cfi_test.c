/* Checks the rules of real libraries, row by row, against libdw's general interpreter. */
#include <dwarf.h>
#include <stdlib.h>
#include <unistd.h>

#include "abi/arch/frames.h"
#include "base/vector.h"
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
    struct cfi_region segment = {0};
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

struct unwind_table {
    VECTOR_OF(union unwind_chunk);
    int levels;
};

static bool keep_chunk(void *table, const union unwind_chunk *chunk)
{
    vector_push((struct unwind_table *)table, *chunk);
    return true;
}

static struct unwind_rule search(const struct unwind_table *table, uint32_t first, uint64_t offset)
{
    const union unwind_chunk *chunk = &vector_last(table);
    size_t at;

    for (int level = 1; level < table->levels; level++) {
        for (at = 1; at < UNWIND_BRANCH_CHILDREN && chunk->branch.starts[at] <= offset;)
            at++;
        chunk = &table->items[chunk->branch.first_child + at - 1 - first];
    }
    offset = MIN(offset - chunk->leaf.base, (uint64_t)UNWIND_LEAF_REACH);
    for (at = 1; at < UNWIND_LEAF_ROWS && chunk->leaf.starts[at] <= offset;)
        at++;
    return chunk->leaf.rules[chunk->leaf.rule_numbers[at - 1]];
}

static void the_table_gives_the_same_rules(void **state)
{
    struct elf_file *elf = file_named(state, "libc");
    struct unwind_table table = {0};
    struct elf_section text;
    uint64_t offset;

    table.levels = unwind_table_build(elf, 77, keep_chunk, &table);
    assert_int_equal(table.levels, 2);
    assert_true(elf_find_section(elf, ".text", &text));
    for (uint64_t address = text.address; address < text.address + text.size; address += 211) {
        struct unwind_rule wanted = elf_unwind_rule_at(elf, address);
        const struct elf_function *function = elf_function_at(elf, address);
        struct elf_range range;

        assert_true(elf_address_to_offset(elf, address, &offset));

        struct unwind_rule found = search(&table, 77, offset);

        assert_memory_equal(&found, &wanted, sizeof(found));
        assert_int_equal(elf_function_range_at(elf, address, &range) ? range.start : 0,
                         function ? function->start : 0);
    }
    vector_close(&table);
}

static void packed_symbols_give_the_same_names(void **state)
{
    struct elf_file *whole = file_named(state, "libc");
    struct error error;
    struct elf_file *packed = elf_open_path(elf_attach_path(whole), &error);
    struct symbols symbols = elf_symbols(whole);

    vector_for_each(symbol, &symbols) {
        uint64_t address = symbol->address + symbol->size / 2;
        const struct symbol *wanted = elf_symbol_at(whole, address);
        struct symbol found;

        if (!wanted)
            continue;
        assert_true(elf_name_address(packed, address, &found));
        assert_string_equal(found.name, wanted->name);
        assert_int_equal(found.has_namesake, wanted->has_namesake);
    }
    elf_close(packed);
}

static void assert_same_symbol(const struct symbol *found, const struct symbol *wanted)
{
    assert_int_equal(found != NULL, wanted != NULL);
    if (!found || !wanted)
        return;
    assert_string_equal(found->name, wanted->name);
    assert_int_equal(found->address, wanted->address);
}

/* Each question goes to a file that has just been opened, and so has read nothing whole. */
static void first_answers_equal_those_of_whole_tables(void **state)
{
    struct error error;
    struct process *self = processes_get(*state, getpid(), &error);

    vector_for_each(module, &self->modules) {
        struct elf_file *whole = (*module)->elf;
        struct symbols symbols = elf_symbols(whole);

        elf_functions(whole);
        for (size_t i = 0; elf_descriptor(whole) >= 0 && i < symbols.count;
             i += symbols.count / 40 + 1) {
            struct elf_file *fresh = elf_open_path(elf_path(whole), &error);
            const char *name = symbols.items[i].name;
            const struct symbol *named = elf_find_symbol(fresh, name);
            uint64_t address = symbols.items[i].address + i % 3 * symbols.items[i].size / 2;
            const struct elf_function *function = elf_function_at(fresh, address);
            const struct elf_function *wanted = elf_function_at(whole, address);

            assert_same_symbol(named, elf_find_symbol(whole, name));
            assert_string_equal(named->version ?: "", elf_find_symbol(whole, name)->version ?: "");
            assert_same_symbol(elf_symbol_at(fresh, address), elf_symbol_at(whole, address));
            assert_int_equal(function != NULL, wanted != NULL);
            if (function)
                assert_memory_equal(function, wanted,
                                    offsetof(struct elf_function, is_fragment) + 1);
            elf_close(fresh);
        }
    }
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
        cmocka_unit_test(packed_symbols_give_the_same_names),
        cmocka_unit_test(first_answers_equal_those_of_whole_tables),
    };

    return cmocka_run_group_tests(tests, open_registry, close_registry);
}
