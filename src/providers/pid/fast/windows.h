/* Finds where jumps must go so that an instruction only ever runs in a trampoline. */
#pragma once

#include "inject/patcher.h"
#include "providers/pid/body.h"
#include "providers/pid/needs.h"

enum {
    WINDOW_MAX_STEPS = 64,
};

/* Instructions to be copied, and the jumps on every way into them. */
struct window {
    struct patch_copy copies[WINDOW_MAX_STEPS];
    struct patch_jump jumps[WINDOW_MAX_STEPS];
    size_t copy_count;
    size_t jump_count;
};

/* Whether any of the function's instructions may run from another address. */
bool window_suits(const struct body *body);

/* Only a call leaves the flags and the stack below it unused. */
bool window_is_called(const struct body *body);

/*
 * A window with this step in it, for which it claims the room. False if there is none. At the copy
 * of the entry, the needed registers (a REGISTER_BIT for each) are as the caller passed them.
 */
bool window_find(struct patcher *patcher, const struct body *body, uint32_t step,
                 uint32_t needed_registers, struct window *out);

/*
 * The same for a marker's nop, or for a later step that always runs with it and at which all that
 * it needs is as it was. Returns that step, or STEP_NONE.
 */
uint32_t window_find_for_marker(struct patcher *patcher, const struct body *body, uint32_t nop,
                                const struct needs *needs, uint32_t needed_registers,
                                struct window *out);

/* Claims an address near the function that never runs, and can take a uprobe. 0 if there is none.
 */
uint64_t window_claim_dead_place(struct patcher *patcher, const struct body *body);

void window_add(struct patcher *patcher, const struct window *window);
