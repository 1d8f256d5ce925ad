/* Conditions and relocated instructions, checked by running them. */
#include <string.h>
#include <sys/mman.h>

#include "arch/instruction.h"
#include "arch/scan.h"
#include "base/macros.h"
#include "unit.h"

typedef long code(long);

enum {
    PAGE_BYTES = 4096,
};

static uint8_t *map_code(void)
{
    return mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
                -1, 0);
}

static void conditions_agree_with_the_processor(void **state)
{
    /* push %rdi; popf; mov $1, %eax; jcc 1f; xor %eax, %eax; 1: ret */
    static const uint8_t test[] = {0x57, 0x9d, 0xb8, 1, 0, 0, 0, 0x70, 2, 0x31, 0xc0, 0xc3};
    const unsigned status_flags = 0x8c5;
    uint8_t *page = memcpy(map_code(), test, sizeof(test));
    struct instruction branch;

    (void)state;
    for (page[7] = 0x70; page[7] < 0x80; page[7]++) {
        assert_true(instruction_skim(page + 7, 2, 0, &branch));
        for (unsigned flags = 0; flags <= status_flags; flags++) {
            if (flags & ~status_flags)
                continue;
            assert_int_equal(condition_holds(branch.condition, flags), ((code *)page)(flags));
            assert_true(condition_holds(CONDITION_ALWAYS, flags));
        }
    }
}

/* Each is at offset 0, before a ret. At 16 is `mov $7, %eax; ret`, and at 24 its address. */
static void moved_instructions_do_the_same(void **state)
{
    static const uint8_t cases[][8] = {
        {0xeb, 14},                      /* jmp */
        {0xe8, 11, 0, 0, 0},             /* call */
        {0xff, 0x15, 18, 0, 0, 0},       /* call *(%rip) */
        {0xff, 0x25, 18, 0, 0, 0},       /* jmp *(%rip) */
        {0xff, 0xd7},                    /* call *%rdi */
        {0x0f, 0xb6, 0x05, 10, 0, 0, 0}, /* movzbl (%rip), %eax */
    };
    uint8_t *page = map_code();
    uint8_t *seven = memcpy(page + 16, (const uint8_t[]){0xb8, 7, 0, 0, 0, 0xc3}, 6);
    uint8_t *moved = page + PAGE_BYTES / 2;
    struct instruction in;

    (void)state;
    memcpy(page + 24, (const void *)&seven, sizeof(seven));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t size;

        assert_true(instruction_decode(cases[i], sizeof(cases[i]), (uintptr_t)page, &in));
        size = instruction_relocate(&in, cases[i], (uintptr_t)moved, moved);
        assert_int_not_equal(size, 0);
        page[in.length] = moved[size] = 0xc3;
        assert_int_equal(((code *)moved)((long)seven), 7);
    }
    assert_int_equal(
        instruction_relocate(&in, cases[COUNT_OF(cases) - 1], in.address + (1L << 32), moved), 0);
}

static void what_the_kernel_would_misread_is_not_probed(void **state)
{
    static const uint8_t cases[][8] = {
        {0x62, 0xe2, 0x7d, 0x28, 0x7a, 0xc6}, /* vpbroadcastb, with the opcode of jp */
        {0xc5, 0xf8, 0x77},                   /* vzeroupper, with that of ja */
        {0x49, 0x90},                         /* xchg %r8, %rax, with that of nop */
    };
    struct instruction in;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(instruction_skim(cases[i], sizeof(cases[i]), 0, &in));
        assert_false(in.can_be_probed);
    }
}

static void five_byte_nops_of_any_spelling_may_become_calls(void **state)
{
    static const struct {
        uint8_t bytes[8];
        bool may_become_call;
    } cases[] = {
        {{0x0f, 0x1f, 0x44, 0, 0}, true},
        {{0x66, 0x66, 0x66, 0x66, 0x90}, true},
        {{0xe9, 0, 0, 0, 0}, true},           /* jmp to the next */
        {{0x48, 0x8d, 0x74, 0x26, 0}, true},  /* lea 0(%rsi), %rsi */
        {{0x48, 0x8d, 0x74, 0x24, 8}, false}, /* lea 8(%rsp), %rsi */
        {{0xe9, 1, 0, 0, 0}, false},
        {{0xb8, 0, 0, 0, 0}, false}, /* mov $0, %eax */
        {{0x66, 0x0f, 0x1f, 0x44, 0, 0}, false},
    };
    struct instruction in;

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(instruction_skim(cases[i].bytes, sizeof(cases[i].bytes), 0, &in));
        assert_int_equal(in.may_become_call, cases[i].may_become_call);
    }
}

static void keep_jump(void *found, uint64_t from, uint64_t target)
{
    ((uint64_t *)found)[0] = from;
    ((uint64_t *)found)[1] = target;
}

static void a_jump_to_a_function_is_found_wherever_it_is(void **state)
{
    static const uint64_t targets[] = {0x10, 0x3fffd, 0x41000, 0x5000a, 0x7f000000};
    static uint8_t bytes[2 * 4096 + 40];
    uint64_t found[2];
    struct scan scan = {bytes, sizeof(bytes), 0x3f000, keep_jump, found};

    (void)state;
    for (size_t at = 0; at + 6 <= sizeof(bytes);
         at += at % 4096 < 40 || at % 4096 > 4000 ? 1 : 37) {
        for (size_t i = 0; i < 2 * COUNT_OF(targets); i++) {
            size_t opcode_bytes = 1 + i % 2;
            uint64_t target = targets[i / 2];
            int32_t distance = (int32_t)(target - (scan.address + at + opcode_bytes + 4));

            memset(bytes, 0x90, sizeof(bytes));
            memcpy(bytes + at, i % 2 ? "\x0f\x84" : "\xe9", opcode_bytes);
            memcpy(bytes + at + opcode_bytes, &distance, sizeof(distance));
            found[0] = found[1] = 0;
            scan_long_jumps_to(&scan, target + 1, 8);
            assert_int_equal(found[1], 0);
            scan_long_jumps_to(&scan, target - at % 8, 8);
            assert_int_equal(found[0], scan.address + at);
            assert_int_equal(found[1], target);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_jump_to_a_function_is_found_wherever_it_is),
        cmocka_unit_test(conditions_agree_with_the_processor),
        cmocka_unit_test(moved_instructions_do_the_same),
        cmocka_unit_test(what_the_kernel_would_misread_is_not_probed),
        cmocka_unit_test(five_byte_nops_of_any_spelling_may_become_calls),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
