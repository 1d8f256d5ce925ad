/* Two empty functions for measuring what a uprobe costs. The kernel treats their starts apart. */
#pragma once

#include "arch/breakpoint.h"

extern const struct code_bytes probe_sample_emulated;
extern const struct code_bytes probe_sample_stepped;

/* A function that returns whether a probe `offset` bytes into it has left it unharmed. */
struct probe_check {
    const uint8_t *code;
    size_t size;
    size_t offset;
};

struct probe_check probe_check_red_zone(void);     /* at a nop that may become a call */
struct probe_check probe_check_shadow_stack(void); /* at a call; false if it can't have one */
