/* What reads only part of a large table must agree with what reads all of it. */
#include <bpf/btf.h>
#include <dlfcn.h>
#include <string.h>

#include "codegen/kernel_layout.h"
#include "elf/elf.h"
#include "unit.h"

enum {
    TYPES_BETWEEN_SAMPLES = 211,
};

static void check_members(struct kernel_layout *layout, const struct btf *btf, const char *tag,
                          const struct btf_type *record, int64_t start)
{
    uint32_t size;
    const void *bytes = btf__raw_data(btf, &size);

    for (unsigned i = 0; btf_is_composite(record) && i < btf_vlen(record); i++) {
        const struct btf_member *member = &btf_members(record)[i];
        int64_t offset = start + btf_member_bit_offset(record, i) / 8;
        const char *name = btf__name_by_offset(btf, member->name_off);

        if (*name)
            assert_int_equal(kernel_layout_offset(layout, bytes, tag, name), offset);
        else
            check_members(layout, btf, tag,
                          btf__type_by_id(btf, btf__resolve_type(btf, member->type)), offset);
    }
}

static void check_struct(struct kernel_layout *layout, const struct btf *btf, const char *tag)
{
    uint32_t size;
    const void *bytes = btf__raw_data(btf, &size);
    int id = btf__find_by_name_kind(btf, tag, BTF_KIND_STRUCT);

    assert_int_equal(kernel_layout_size(layout, bytes, tag), btf__resolve_size(btf, id));
    check_members(layout, btf, tag, btf__type_by_id(btf, id), 0);
    assert_int_equal(kernel_layout_offset(layout, bytes, tag, "no_such_member"), -1);
}

static void the_kernels_structs_are_as_libbpf_reads_them(void **state)
{
    struct btf *btf = btf__load_vmlinux_btf();
    struct kernel_layout layout = {0};
    uint32_t size;

    (void)state;
    assert_non_null(btf);
    check_struct(&layout, btf, "page");
    check_struct(&layout, btf, "task_struct");
    check_struct(&layout, btf, "sk_buff");
    for (uint32_t id = 1; id < btf__type_cnt(btf); id += TYPES_BETWEEN_SAMPLES) {
        const struct btf_type *type = btf__type_by_id(btf, id);

        if (btf_is_struct(type) && type->name_off)
            check_struct(&layout, btf, btf__name_by_offset(btf, type->name_off));
    }
    for (int again = 0; again < 2; again++)
        assert_int_equal(kernel_layout_size(&layout, btf__raw_data(btf, &size), "no_such"), -1);
    kernel_layout_close(&layout);
    btf__free(btf);
}

static size_t count_with(struct symbols symbols, const char *word)
{
    size_t count = 0;

    vector_for_each(symbol, &symbols)
        count += strstr(symbol->name, word) != NULL;
    return count;
}

static void a_selection_has_every_symbol_with_its_word(void **state)
{
    static const char *const words[] = {"btf__new", "map_", "bpf_object__", "ring", "x", "_"};
    struct error error;
    Dl_info library;

    (void)state;
    assert_true(dladdr(dlsym(RTLD_NEXT, "btf__free"), &library));

    struct elf_file *whole = elf_open_path(library.dli_fname, &error);
    struct elf_file *selected = elf_open_path(library.dli_fname, &error);

    for (size_t i = 0; i < COUNT_OF(words); i++) {
        size_t count = count_with(elf_symbols(whole), words[i]);

        assert_true(count > 0);
        assert_int_equal(count_with(elf_symbols_with(selected, words[i]), words[i]), count);
    }
    elf_close(whole);
    elf_close(selected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_kernels_structs_are_as_libbpf_reads_them),
        cmocka_unit_test(a_selection_has_every_symbol_with_its_word),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
