/* Which first instructions of a function can be taken back. */
#include "arch/prologue.h"
#include "base/macros.h"
#include "unit.h"

#define CODE(bytes) bytes, sizeof(bytes) - 1

static void only_what_can_run_twice_is_accepted(void **state)
{
    static const struct {
        const char *bytes;
        size_t size;
        bool is_accepted;
    } cases[] = {
        {CODE("\x53\x48\x89\xfb\x31\xff"), true},      /* push rbx; mov rbx, rdi; xor edi, edi */
        {CODE("\x48\xff\xc7"), false},                 /* inc rdi */
        {CODE("\x48\x89\xf8\x31\xff\x31\xc0"), false}, /* rdi's only copy is overwritten */
        {CODE("\x48\x89\x37"), false},                 /* mov [rdi], rsi */
        {CODE("\x53\x48\x89\x3c\x24"), false},         /* push rbx; mov [rsp], rdi */
        {CODE("\x48\x89\x3c\x24"), false},             /* over the return address */
        {CODE("\x48\x83\xe4\xf0"), false},             /* and rsp, -16 */
        {CODE("\x85\xff\x74\x10\x89\xf1"), true},      /* test edi, edi; je; mov ecx, esi */
        {CODE("\x83\x3f\x00\x74\x10\x89\xf1"), false}, /* cmp [rdi], 0; je; mov ecx, esi */
        {CODE("\x83\x3f\x00\x48\x0f\x45\xce"), false}, /* cmp [rdi], 0; cmovne rcx, rsi */
        {CODE("\x8b\x0f\x85\xc9\x74\x10"), true},      /* mov ecx, [rdi]; test ecx, ecx; je */
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct prologue prologue = {0};
        struct instruction in;
        bool is_accepted = true;

        for (size_t at = 0; at < cases[i].size; at += in.length) {
            assert_true(is_accepted);
            assert_true(instruction_decode(cases[i].bytes + at, cases[i].size - at, at, &in));
            is_accepted = prologue_add(&prologue, &in);
        }
        assert_int_equal(is_accepted, cases[i].is_accepted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_what_can_run_twice_is_accepted)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
