/* Code that never runs, and has an unwind table of 8 MB. */
    .text
    .rept 2000
    .cfi_startproc
    .rept 500
    nop
    .cfi_def_cfa_offset 16
    nop
    .cfi_def_cfa_offset 8
    .endr
    .cfi_endproc
    .endr
    .section .note.GNU-stack, "", @progbits
