/*
 * Recognises a stack without unwinding it. A layout lists a known stack's return addresses, and how
 * far from the stack pointer each lies. The stack pointer and the first two return addresses make a
 * guess at the layout, and comparing words proves it. A return address that disproves it makes the
 * next guess.
 *
 * A word is read only when all before it have matched, so it is one that a walk would read too.
 */
#pragma once

#include "agents/heap/pages.h"

enum {
    LAYOUT_WORDS = 1 << 17, /* once they are used up, further stacks are always walked */
    LAYOUT_GUESS_BITS = 12,
    LAYOUT_GUESSES = 3, /* for one stack */
};

/*
 * A layout is a header, a step for each word to be compared, and a step of 0. It never changes, so
 * threads need no lock. Places are in words from the stack pointer of the allocator's caller.
 */
struct layout_header {
    uint64_t first_pc;
    uint32_t fp; /* the offset at which the register must point, or LAYOUT_ANY_FP */
    uint32_t number;
};

/*
 * Most steps are a return address above the place of its frame's top. Before that of a frame which
 * is built on a saved frame pointer comes the end of where that is saved, above LAYOUT_SAVED_FP.
 */
enum {
    LAYOUT_PLACE_BITS = 16,
    LAYOUT_SAVED_FP = (1 << LAYOUT_PLACE_BITS) - 1,
    LAYOUT_HEADER_WORDS = sizeof(struct layout_header) / sizeof(uint64_t),
};

#define LAYOUT_ANY_FP UINT32_MAX
#define LAYOUT_FP_TO_TOP (2 * sizeof(uint64_t))

extern uint64_t layouts[LAYOUT_WORDS];
extern uint32_t layout_guesses[2][1 << LAYOUT_GUESS_BITS];

static inline uint32_t *layouts_guess(const struct unwind_cursor *start, uint64_t outer_pc,
                                      bool is_small_block)
{
    uint64_t hash = heap_mix(start->pc + (outer_pc << 8) + (start->sp << 24));

    return &layout_guesses[is_small_block][hash >> (64 - LAYOUT_GUESS_BITS)];
}

/* The stack's number if the guess is right, or else 0. Notes a return address that differs. */
static inline uint32_t layouts_check(const uint32_t *guess, const struct unwind_cursor *start,
                                     uint64_t *other_pc)
{
    const uint64_t *step = &layouts[__atomic_load_n(guess, __ATOMIC_ACQUIRE)];
    const struct layout_header *header = (const void *)step;
    const uint64_t *stack = (const void *)start->sp;
    uint64_t readable_end = pages_end_below(start->sp);

    if (header->first_pc != start->pc ||
        (header->fp != LAYOUT_ANY_FP && start->sp + header->fp != start->fp))
        return 0;
    for (step += LAYOUT_HEADER_WORDS;;) {
        /* The last step and those for frame pointers never pass this test. */
        uint64_t readable = (readable_end - start->sp) / sizeof(*stack);
        uint64_t limit = readable < LAYOUT_SAVED_FP - 1 ? readable : LAYOUT_SAVED_FP - 1;
        uint64_t last;

        for (; (last = (uint16_t)*step - UINT64_C(1)) < limit; step++) {
            if (stack[last] != *step >> LAYOUT_PLACE_BITS) {
                *other_pc = stack[last];
                return 0;
            }
        }
        if (!*step)
            return header->number;
        if ((uint16_t)*step != LAYOUT_SAVED_FP) {
            if (!quick_reach(&readable_end, (uintptr_t)&stack[last + 1], 1))
                return 0;
        } else if (stack[(*step >> LAYOUT_PLACE_BITS) - 1] ==
                   (uintptr_t)&stack[(uint16_t)step[1]] - LAYOUT_FP_TO_TOP) {
            step++;
        } else {
            return 0;
        }
    }
}

/* The stack's number, or else 0 and the last guess that was tried. */
static inline uint32_t layouts_recognise(const struct unwind_cursor *start, uint64_t second_pc,
                                         bool is_small_block, uint32_t **guess)
{
    uint64_t outer_pc = second_pc;

    for (unsigned tries = 1;; tries++) {
        *guess = layouts_guess(start, outer_pc, is_small_block);
        outer_pc = 0;

        uint32_t number = layouts_check(*guess, start, &outer_pc);

        if (!outer_pc || tries == LAYOUT_GUESSES)
            return number;
    }
}

/* Makes this the next guess: a stack that the quick walk has just followed to its end. */
void layouts_note(uint32_t *guess, const struct unwind_cursor *start, uint32_t depth,
                  uint32_t number, const struct quick_rules *rules);

void layouts_forget_guesses(void);
void layouts_reset(void);
