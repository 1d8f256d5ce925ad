/*
 * From a stub to the heap agent's C code. A compiler that sees a pool's function may count on any
 * register that the function leaves alone, so these preserve them all; the C code uses no vector
 * register. Both build a struct heap_call, whose last words the stub and the caller have pushed.
 */
#define FRAME 128 /* up to the hook */
#define SAVED_RBX 104
#define SAVED_RBP 112
#define HOOK FRAME
#define STACK_ARGUMENTS (FRAME + 16)
#define NOTE 120
#define MOVED_NOTE 72
#define MOVED_HOOK 80
#define OWN_FRAME_BYTES 224 /* the struct, the function's address, and the copied arguments */
#define BORROWED_ADDRESS heap_setup + 16
#define BORROWED_BYTES heap_setup + 24

/* enum heap_way */
#define WAY_CALL 1
#define WAY_BORROWED 3

.macro each_scratch_register action
    \action rdi, 0
    \action rsi, 8
    \action rdx, 16
    \action rcx, 24
    \action r8, 32
    \action r9, 40
    \action rax, 48
    \action r10, 56
    \action r11, 64
.endm

.macro save register, offset
    mov %\register, \offset(%rsp)
.endm

.macro load register, offset
    mov \offset(%rsp), %\register
.endm

.macro function name
    .text
    .balign 32
    .globl \name
    .protected \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

/* Called by a stub that has pushed its hook, and that goes on into the function afterwards. */
function heap_observe_thunk
    .cfi_def_cfa_offset 24
    sub $(FRAME - 8), %rsp
    .cfi_adjust_cfa_offset FRAME - 8
    each_scratch_register save
    save r12, 72
    save r13, 80
    save r14, 88
    save r15, 96
    save rbx, SAVED_RBX
    save rbp, SAVED_RBP
    mov %rsp, %rdi
    call heap_observe
    each_scratch_register load
    add $(FRAME - 8), %rsp
    .cfi_adjust_cfa_offset 8 - FRAME
    ret $8
end heap_observe_thunk

.macro load_from_base register, offset
    mov \offset(%rbx), %\register
.endm

/*
 * Runs the function under a frame that starts as a compiler's does, with `registers` pushed in that
 * order, and that ends with a copy of the stack's arguments. A borrowed return address calls one of
 * r12 to r15 (arch/borrowed_frame.h).
 */
.macro call_under_frame is_borrowed, registers:vararg
    .cfi_remember_state
    load rax, HOOK
    save rax, MOVED_HOOK
    load rcx, NOTE
    save rcx, MOVED_NOTE
    .set slot, HOOK
    .irp register, \registers
        save \register, slot
        .cfi_rel_offset \register, slot
        .set slot, slot - 8
    .endr
    mov %rsp, %rbx
    .cfi_def_cfa_register rbx
    .if \is_borrowed
        lea HOOK(%rbx), %rbp
        .irp register, r12, r13, r14, r15
            lea 3f(%rip), %\register
        .endr
        mov BORROWED_BYTES(%rip), %edx
    .else
        mov $OWN_FRAME_BYTES, %edx
    .endif
    sub $STACK_ARGUMENTS, %edx
    sub %rdx, %rsp
    mov (%rax), %rax
    mov %rax, -8(%rbx)
    shr $8, %ecx
1:  sub $8, %rcx
    js 2f
    mov STACK_ARGUMENTS(%rbx, %rcx), %rax
    mov %rax, (%rsp, %rcx)
    jmp 1b
2:  each_scratch_register load_from_base
    .if \is_borrowed
        push BORROWED_ADDRESS(%rip)
        jmp *-8(%rbx)
    .else
        call *-8(%rbx)
    .endif
3:  mov %rbx, %rsp
    .cfi_def_cfa_register rsp
    .set slot, HOOK
    .irp register, \registers
        load \register, slot
        .set slot, slot - 8
    .endr
    .cfi_restore_state
    save rbx, SAVED_RBX
    save rbp, SAVED_RBP
    load rbx, MOVED_HOOK
    .cfi_rel_offset rbx, SAVED_RBX
    save rbx, HOOK
    load rbx, MOVED_NOTE
    save rbx, NOTE
    load rbx, SAVED_RBX
    .cfi_restore rbx
    jmp .Lreturned
.endm

/*
 * Jumped to by a stub that has pushed its hook. It calls the function itself. FRAME and the two
 * words above it keep the stack aligned as the caller had it.
 */
function heap_wrap_thunk
    .cfi_def_cfa_offset 16
    sub $FRAME, %rsp
    .cfi_adjust_cfa_offset FRAME
    each_scratch_register save
    save rbx, SAVED_RBX
    save rbp, SAVED_RBP
    mov %rsp, %rdi
    call heap_before
    cmp $WAY_CALL, %eax
    jne .Lother_ways
    each_scratch_register load
    mov HOOK(%rsp), %r11
    call *(%r11)
.Lreturned:
    cmpb $0, NOTE(%rsp)
    je .Ldone
    sub $80, %rsp
    .cfi_adjust_cfa_offset 80
    each_scratch_register save
    lea 80(%rsp), %rdi
    mov %rax, %rsi
    call heap_after
    each_scratch_register load
    add $80, %rsp
    .cfi_adjust_cfa_offset -80
.Ldone:
    add $(FRAME + 8), %rsp
    .cfi_def_cfa_offset 8
    ret
    .cfi_def_cfa_offset STACK_ARGUMENTS

.Lother_ways:
    jb .Ljump
    cmp $WAY_BORROWED, %eax
    jb .Lown_frame
    ja .Lrbp_first
    call_under_frame 1, r15, r14, r13, r12, rbp, rbx
.Lrbp_first:
    call_under_frame 1, rbp, r15, r14, r13, r12, rbx
.Lown_frame:
    call_under_frame 0, rbp, r15, r14, r13, r12, rbx

.Ljump:
    load rax, HOOK
    mov (%rax), %rax
    save rax, HOOK
    each_scratch_register load
    add $(FRAME + 8), %rsp
    .cfi_def_cfa_offset 8
    jmp *-8(%rsp)
end heap_wrap_thunk

/* Every kernel emulates the short nop, and none turns its uprobe into a system call. */
function heap_query_site
    nop
    ret
end heap_query_site

function heap_walk_site
    nop
    ret
end heap_walk_site

function heap_call_foreign
    push %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset rbp, 0
    mov %rsp, %rbp
    .cfi_def_cfa_register rbp
    sub $512, %rsp
    and $-16, %rsp
    fxsave (%rsp)
    mov %rdi, %rax
    mov %rsi, %rdi
    mov %rdx, %rsi
    call *%rax
    fxrstor (%rsp)
    leave
    .cfi_def_cfa rsp, 8
    ret
end heap_call_foreign

    .section .note.GNU-stack, "", @progbits
