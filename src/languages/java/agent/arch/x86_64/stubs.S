/*
 * The Java agent's sites and stubs (src/languages/java/agent/machine.h). In the interpreter r15 is the thread,
 * r13 the bytecode, rax or xmm0 the top of the stack, and r10 and r11 are free.
 */
#include "languages/java/abi/limits.h"

#define FRAME_METHOD -24
#define STACK_STATE 9 /* of the top of the stack: no value is in a register */
#define UNWINDS 1
#define IS_ON_STACK 2

.macro begin name, alignment=16
    .balign \alignment
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro open_frame bytes
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $\bytes, %rsp
    and $-16, %rsp
.endm

.macro close_frame
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
.endm

    .text

/* The kernel turns a uprobe on the long nop into a call. Older ones can only probe the short. */
    .balign JAVA_SITE_BYTES
    .globl sonde_java_sites
    .protected sonde_java_sites
    .type sonde_java_sites, @function
sonde_java_sites:
    .cfi_startproc
.rept JAVA_MAX_SESSIONS * JAVA_SITE_KINDS
    .byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0
    nop
    ret
    .balign JAVA_SITE_BYTES, 0xcc
.endr
end sonde_java_sites

/* Entered as a method is: rbx is the Method, r13 the caller's sp, and the return pc is on top. */
begin java_entry_stubs, JAVA_INTERPRETER_STUB_BYTES
.set index, 0
.rept JAVA_ENTRY_STUBS
    mov (%rsp), %rdx
    call report_interpreted_entry
    jmp *java_original_entries + 8 * index(%rip)
    .balign JAVA_INTERPRETER_STUB_BYTES, 0xcc
    .set index, index + 1
.endr
end java_entry_stubs

begin report_interpreted_entry
    mov %rbp, %r8
    lea 16(%rsp), %r9
    open_frame 0
    mov %r15, %rdi
    mov %rbx, %rsi
    mov %r13, %rcx
    call calls_interpreted_entry
    close_frame
    ret
end report_interpreted_entry

/* Every interpreted method leaves through one of these, so an untraced one must do so quickly. */
.macro exit_stub original, how
    mov FRAME_METHOD(%rbp), %r10
    add java_entry_offset(%rip), %r10
    lea java_entry_stubs(%rip), %r11
    mov (%r10), %r10
    sub %r11, %r10
    cmp $JAVA_ENTRY_STUBS * JAVA_INTERPRETER_STUB_BYTES, %r10
    jb 1f
    jmp *\original(%rip)
1:  mov \original(%rip), %r11
    mov $\how, %ecx
    jmp report_interpreted_exit
.endm

begin java_return_stubs, JAVA_INTERPRETER_STUB_BYTES
    .cfi_def_cfa %rbp, 16
    .cfi_offset %rbp, -16
.set index, 0
.rept JAVA_RETURN_STUBS
    exit_stub (java_original_returns+8*index), (index/6/STACK_STATE*IS_ON_STACK)
    .set index, index + 1
    .org java_return_stubs + index * JAVA_INTERPRETER_STUB_BYTES, 0xcc
.endr
end java_return_stubs

begin java_unwind_stub, JAVA_INTERPRETER_STUB_BYTES
    .cfi_def_cfa %rbp, 16
    .cfi_offset %rbp, -16
    exit_stub java_original_unwind, (UNWINDS+IS_ON_STACK)
end java_unwind_stub

/* Goes on at r11, which an unwinder takes for the return address meanwhile. */
begin report_interpreted_exit
    push %r11
    mov %rbp, %rsi
    open_frame 16
    mov %rax, (%rsp)
    movsd %xmm0, 8(%rsp)
    mov %r15, %rdi
    mov %r13, %rdx
    mov %rsp, %r8
    lea 8(%rsp), %r9
    lea 16(%rbp), %r10
    test $IS_ON_STACK, %ecx
    cmovnz %r10, %r8
    cmovnz %r10, %r9
    and $UNWINDS, %ecx
    call calls_interpreted_exit
    mov (%rsp), %rax
    movsd 8(%rsp), %xmm0
    close_frame
    pop %r11
    jmp *%r11
end report_interpreted_exit

begin java_native_stubs
.set index, 0
.rept JAVA_NATIVE_STUBS
    mov $index, %r11d
    .byte 0xe9 /* a jmp of fixed length, which assembles much faster */
    .long call_native - . - 4
    .fill JAVA_NATIVE_STUB_BYTES - 11, 1, 0xcc
    .set index, index + 1
.endr
end java_native_stubs

#define CALL (-JAVA_NATIVE_CALL_BYTES)
#define SAVED_WORDS 14
#define SAVED(word) CALL - 8 * SAVED_WORDS + 8 * (word)(%rbp)

.macro for_arguments operation, words:vararg
    .set word, 0
    .irp register, \words, xmm0, xmm1, xmm2, xmm3, xmm4, xmm5, xmm6, xmm7
        \operation %\register
        .set word, word + 1
    .endr
.endm

.macro save register
    movq \register, SAVED(word)
.endm

.macro restore register
    movq SAVED(word), \register
.endm

/* Called as the native function would be, with the stub's number in r11. */
begin call_native
    open_frame (JAVA_NATIVE_CALL_BYTES+8*SAVED_WORDS)
    for_arguments save, rdi, rsi, rdx, rcx, r8, r9
    mov %rdi, %rcx
    lea CALL(%rbp), %rdi
    mov %r11d, %esi
    mov %rbp, %rdx
    mov %r15, %r8
    lea SAVED(0), %r9
    call natives_enter

    /* Copy an even number of words of arguments, to keep the stack aligned. */
    inc %rdx
    and $-2, %rdx
1:  push 8(%rbp, %rdx, 8)
    dec %rdx
    jnz 1b

    for_arguments restore, rdi, rsi, rdx, rcx, r8, r9
    call *%rax
    mov %rax, SAVED(0)
    movq %xmm0, SAVED(1)
    lea CALL(%rbp), %rdi
    mov %rbp, %rsi
    lea SAVED(0), %rdx
    call natives_leave
    mov SAVED(0), %rax
    movq SAVED(1), %xmm0
    close_frame
    ret
end call_native

/* r11 is the Method. Above its frame, of rax bytes, are its link and then its other arguments. */
begin java_c1_entry_stub
    open_frame (JAVA_NATIVE_CALL_BYTES+8*SAVED_WORDS)
    for_arguments save, rsi, rdx, rcx, r8, r9, rdi
    mov %r15, %rdi
    mov %r11, %rsi
    mov %rbp, %rdx
    lea SAVED(0), %rcx
    lea 32(%rbp, %rax), %r8
    call calls_c1_entry
    for_arguments restore, rsi, rdx, rcx, r8, r9, rdi
    close_frame
    ret
end java_c1_entry_stub

begin java_c1_return_stub
    open_frame 16
    mov %rax, (%rsp)
    movsd %xmm0, 8(%rsp)
    mov %r15, %rdi
    mov %r11, %rsi
    mov %rbp, %rdx
    mov %rsp, %rcx
    call calls_c1_return
    mov (%rsp), %rax
    movsd 8(%rsp), %xmm0
    close_frame
    ret
end java_c1_return_stub

/* Called as C1's own probe, around which it keeps the exception in rbx. */
begin java_c1_unwind_stub
    mov %rbx, %rdx
    jmp calls_c1_unwind
end java_c1_unwind_stub

    .section .note.GNU-stack, "", @progbits
