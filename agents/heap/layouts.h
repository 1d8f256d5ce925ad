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
    LAYOUT_WORDS = 1 << 16, /* once they are used up, further stacks are always walked */
    LAYOUT_GUESS_BITS = 12,
    LAYOUT_GUESSES = 3, /* for one stack */
};

/* Offsets are from the stack pointer of the allocator's caller. */
struct layout_frame {
    uint64_t return_address;
    uint32_t top;      /* the end of the frame, and of that word; 0 after the last */
    uint32_t fp_place; /* if the frame is built on a frame pointer, the end of where that is kept */
};

/* A layout is a header and then its frames. It never changes, so threads need no lock. */
union layout_word {
    struct layout_frame frame;
    struct {
        uint64_t first_pc;
        uint32_t fp; /* where the register must point, or LAYOUT_ANY_FP */
        uint32_t number;
    };
};

#define LAYOUT_ANY_FP UINT32_MAX
#define LAYOUT_FP_TO_TOP (2 * sizeof(uint64_t))

extern union layout_word layouts[LAYOUT_WORDS];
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
    const union layout_word *word = &layouts[__atomic_load_n(guess, __ATOMIC_ACQUIRE)];
    uint32_t number = word->number;
    uint64_t sp = start->sp;
    uint64_t readable_end = pages_end_below(sp);

    if (word->first_pc != start->pc || (word->fp != LAYOUT_ANY_FP && sp + word->fp != start->fp))
        return 0;
    while ((++word)->frame.top) {
        const struct layout_frame *frame = &word->frame;
        uint64_t top = sp + frame->top;

        if (__builtin_expect(frame->fp_place, 0) &&
            quick_word(NULL, sp + frame->fp_place - sizeof(uint64_t)) != top - LAYOUT_FP_TO_TOP)
            return 0;
        if (!quick_reach(&readable_end, top, 1))
            return 0;

        uint64_t pc = quick_word(NULL, top - sizeof(uint64_t));

        if (pc != frame->return_address) {
            *other_pc = pc;
            return 0;
        }
    }
    return number;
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
