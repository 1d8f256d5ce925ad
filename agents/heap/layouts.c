/* See layouts.h. */
#include "agents/heap/layouts.h"

enum {
    NUMBER_SLOTS = 1 << 15,
    NO_LAYOUT = LAYOUT_WORDS,
};

union layout_word layouts[LAYOUT_WORDS] PAGE_ALIGNED;
uint32_t layout_guesses[2][1 << LAYOUT_GUESS_BITS] PAGE_ALIGNED;
static uint32_t by_number[NUMBER_SLOTS] PAGE_ALIGNED; /* a layout, NO_LAYOUT, or 0 if untried */
static uint32_t words_used;

/* The outermost frame's word stays zero. */
static bool lay_out(union layout_word *header, const struct unwind_cursor *start, uint32_t depth,
                    const struct quick_rules *rules)
{
    struct quick_walk walk = {start->pc, start->sp, start->fp};
    uint64_t readable_end = pages_end_below(start->sp);
    uint32_t fp_place = 0; /* 0 while it is still in its register */

    header->fp = LAYOUT_ANY_FP;
    for (union layout_word *word = header + 1; word <= header + depth; word++) {
        union quick_rule rule = quick_rule_for(rules, walk.pc);
        uint64_t fp = walk.fp;
        enum quick_kind kind = quick_apply(&walk, rule, walk.pc, &readable_end);
        uint64_t top = walk.sp - start->sp;
        bool is_on_fp = rule.kind == QUICK_FROM_FP;

        if (kind != QUICK_CALLED)
            return kind == QUICK_END;
        if (top >= LAYOUT_ANY_FP || rule.fp_slot * sizeof(uint64_t) > top ||
            (is_on_fp && rule.offset != LAYOUT_FP_TO_TOP))
            return false;
        if (is_on_fp && !fp_place)
            header->fp = fp - start->sp;
        word->frame = (struct layout_frame){walk.pc, top, is_on_fp ? fp_place : 0};
        if (rule.fp_slot)
            fp_place = top - (rule.fp_slot - 1) * sizeof(uint64_t);
    }
    return false;
}

static uint32_t make_layout(const struct unwind_cursor *start, uint32_t depth, uint32_t number,
                            const struct quick_rules *rules)
{
    uint32_t at = 1 + ADD(words_used, 1 + depth);

    if (at + depth >= LAYOUT_WORDS || !lay_out(&layouts[at], start, depth, rules))
        return NO_LAYOUT;
    layouts[at].first_pc = start->pc;
    layouts[at].number = number;
    return at;
}

void layouts_note(uint32_t *guess, const struct unwind_cursor *start, uint32_t depth,
                  uint32_t number, const struct quick_rules *rules)
{
    uint32_t *slot = &by_number[number % NUMBER_SLOTS];

    if (!LOAD(*slot) && CLAIM(*slot, 0, NO_LAYOUT))
        __atomic_store_n(slot, make_layout(start, depth, number, rules), __ATOMIC_RELEASE);

    uint32_t at = __atomic_load_n(slot, __ATOMIC_ACQUIRE);

    if (at != NO_LAYOUT && layouts[at].number == number && LOAD(*guess) != at)
        __atomic_store_n(guess, at, __ATOMIC_RELEASE);
}

/* Other code may come to be at a layout's addresses. Its stacks get other numbers. */
void layouts_forget_guesses(void)
{
    for (size_t i = 0; i < 2 << LAYOUT_GUESS_BITS; i++)
        STORE(layout_guesses[i % 2][i / 2], 0);
}

void layouts_reset(void)
{
    heap_wipe(layout_guesses, sizeof(layout_guesses));
    heap_wipe(layouts, sizeof(layouts));
    heap_wipe(by_number, sizeof(by_number));
    words_used = 0;
}
