/* Every kernel emulates a push, and steps a move. */
#include "arch/probe_samples.h"

const struct code_bytes probe_sample_emulated = {3, {0x55, 0x5d, 0xc3}}; /* push; pop; ret */
const struct code_bytes probe_sample_stepped = {3, {0x89, 0xf8, 0xc3}};  /* mov; ret */

/* Only copies of these are run. The second turns a shadow stack on with arch_prctl, and off. */
__asm__(".pushsection .rodata\n"
        "red_zone_start:\n"
        "    movq $1, -8(%rsp)\n"
        "red_zone_probe:\n"
        "    .byte 0x0f, 0x1f, 0x44, 0, 0\n"
        "    cmpq $1, -8(%rsp)\n"
        "    sete %al\n"
        "    ret\n"
        "red_zone_end:\n"

        "shadow_stack_start:\n"
        "    xor %edx, %edx\n"
        "    mov $158, %eax\n"
        "    mov $0x5001, %edi\n" /* ARCH_SHSTK_ENABLE */
        "    mov $1, %esi\n"      /* ARCH_SHSTK_SHSTK */
        "    syscall\n"
        "    test %eax, %eax\n"
        "    jnz 2f\n"
        "    rdsspq %rdx\n"
        "shadow_stack_probe:\n"
        "    call 1f\n"
        "    ud2\n" /* a call of the very next instruction pushes nothing there */
        "1:  rdsspq %rax\n"
        "    sub %rax, %rdx\n"
        "    pop %rax\n"
        "    mov $158, %eax\n"
        "    mov $0x5002, %edi\n" /* ARCH_SHSTK_DISABLE */
        "    syscall\n"
        "2:  cmp $8, %rdx\n"
        "    sete %al\n"
        "    ret\n"
        "shadow_stack_end:\n"
        ".popsection");

extern const uint8_t red_zone_start[], red_zone_probe[], red_zone_end[];
extern const uint8_t shadow_stack_start[], shadow_stack_probe[], shadow_stack_end[];

static struct probe_check check_between(const uint8_t *start, const uint8_t *probe,
                                        const uint8_t *end)
{
    return (struct probe_check){start, (uintptr_t)end - (uintptr_t)start,
                                (uintptr_t)probe - (uintptr_t)start};
}

struct probe_check probe_check_red_zone(void)
{
    return check_between(red_zone_start, red_zone_probe, red_zone_end);
}

struct probe_check probe_check_shadow_stack(void)
{
    return check_between(shadow_stack_start, shadow_stack_probe, shadow_stack_end);
}
