/* A 32-bit program that needs no 32-bit libc: it says "up", and pauses. */
    .globl _start
_start:
    push $0x0a7075
    mov $4, %eax /* write */
    mov $1, %ebx
    mov %esp, %ecx
    mov $3, %edx
    int $0x80
    mov $29, %eax /* pause */
    int $0x80
