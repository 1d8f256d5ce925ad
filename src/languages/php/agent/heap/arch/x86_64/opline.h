/* See ../opline.h. */
#pragma once

/* Any function between the VM and the caller may have put something else there. */
static inline const void *opline_in_register(void)
{
    const void *opline;

    __asm__ volatile("mov %%r15, %0" : "=r"(opline));
    return opline;
}
