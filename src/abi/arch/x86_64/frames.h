/* Numbers from the x86-64 psABI and the kernel's ABI that reading files and stacks depends on. */
#pragma once

enum {
    ARCH_ELF_MACHINE = 62,
    ARCH_RELOCATION_INDIRECT = 37, /* R_X86_64_IRELATIVE */

    ARCH_WORD_BYTES = 8,
    ARCH_PLT_ENTRY_BYTES = 16,
    ARCH_ENTRY_CFA_OFFSET = 8, /* a call pushes the return address and nothing else */

    ARCH_FIRST_ARGUMENT_WORD = 14, /* of struct pt_regs */

    ARCH_DWARF_ANCHOR = 3,
    ARCH_DWARF_FP = 6,
    ARCH_DWARF_SP = 7,
    ARCH_DWARF_PC = 16, /* also the column of the return address */

    /* Offsets in the ucontext that a signal handler returns to. */
    ARCH_SIGNAL_FP = 120,
    ARCH_SIGNAL_ANCHOR = 128,
    ARCH_SIGNAL_SP = 160,
    ARCH_SIGNAL_PC = 168,
};

/* The offset in struct pt_regs of a DWARF register. The table is in digits: BPF has no .rodata. */
static inline __attribute__((always_inline)) unsigned long long
arch_saved_register_offset(unsigned long long number)
{
    const unsigned long long words_from_r15_down_to_rax = 0x0123678904ed5bcaULL;

    if (number == ARCH_DWARF_PC)
        return 16ULL * ARCH_WORD_BYTES;
    if (number == ARCH_DWARF_SP)
        return 19ULL * ARCH_WORD_BYTES;
    return (words_from_r15_down_to_rax >> (number & 15) * 4 & 15) * ARCH_WORD_BYTES;
}

/* Whether the 8 bytes before an address end in a call: direct, or through a register or memory. */
static inline __attribute__((always_inline)) int arch_follows_call(unsigned long long before)
{
    const unsigned long long indirect = 0x10ff;
    const unsigned long long without_operand = 0x38ff;

    return (before >> 24 & 0xff) == 0xe8 || (before >> 48 & without_operand) == indirect ||
           (before >> 40 & without_operand) == indirect ||
           (before >> 16 & without_operand) == indirect;
}

/* Whether these 8 bytes start `mov $SYS_rt_sigreturn, %rax; syscall`. */
static inline __attribute__((always_inline)) int arch_is_signal_return(unsigned long long code)
{
    return code == 0x0f0000000fc0c748ULL;
}
