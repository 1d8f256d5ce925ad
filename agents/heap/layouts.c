/* See layouts.h. */
#include "agents/heap/layouts.h"

enum {
    NUMBER_SLOTS = 1 << 15,
    NO_LAYOUT = LAYOUT_WORDS,
};

uint64_t layouts[LAYOUT_WORDS] PAGE_ALIGNED;
uint32_t layout_guesses[2][1 << LAYOUT_GUESS_BITS] PAGE_ALIGNED;
static uint32_t by_number[NUMBER_SLOTS] PAGE_ALIGNED; /* a layout, NO_LAYOUT, or 0 if untried */
static uint32_t words_used;

/* Returns the number of steps, or NO_LAYOUT. It writes at most `room` of them. */
static uint32_t lay_out(struct layout_header *header, uint64_t *steps, uint32_t room,
                        const struct unwind_cursor *start, uint32_t depth,
                        const struct quick_rules *rules)
{
    struct quick_walk walk = {start->pc, start->sp, start->fp};
    uint64_t readable_end = pages_end_below(start->sp);
    uint64_t fp_place = 0; /* 0 while it is still in its register */
    uint32_t count = 0;

    header->fp = LAYOUT_ANY_FP;
    while (depth-- > 0) {
        union quick_rule rule = quick_rule_for(rules, walk.pc);
        uint64_t fp = walk.fp;
        enum quick_kind kind = quick_apply(&walk, rule, walk.pc, &readable_end);
        uint64_t top = (walk.sp - start->sp) / sizeof(uint64_t);
        bool is_on_fp = rule.kind == QUICK_FROM_FP;

        if (kind != QUICK_CALLED)
            return kind == QUICK_END ? count : NO_LAYOUT;
        if (top >= LAYOUT_SAVED_FP || (walk.sp - start->sp) % sizeof(uint64_t) ||
            rule.fp_slot > top || walk.pc > HEAP_ADDRESS_MASK ||
            (is_on_fp && rule.offset != LAYOUT_FP_TO_TOP))
            return NO_LAYOUT;
        if (is_on_fp && !fp_place)
            header->fp = fp - start->sp;
        else if (is_on_fp && count++ < room)
            steps[count - 1] = fp_place << LAYOUT_PLACE_BITS | LAYOUT_SAVED_FP;
        if (count++ < room)
            steps[count - 1] = walk.pc << LAYOUT_PLACE_BITS | top;
        if (rule.fp_slot)
            fp_place = top - (rule.fp_slot - 1);
    }
    return NO_LAYOUT;
}

/* The step after the last stays zero. */
static uint32_t make_layout(const struct unwind_cursor *start, uint32_t depth, uint32_t number,
                            const struct quick_rules *rules)
{
    struct layout_header header = {start->pc, .number = number};
    uint32_t count = lay_out(&header, NULL, 0, start, depth, rules);

    if (count == NO_LAYOUT)
        return NO_LAYOUT;

    uint32_t size = LAYOUT_HEADER_WORDS + count + 1;
    uint32_t at = LAYOUT_HEADER_WORDS + ADD(words_used, size);

    if (at + size > LAYOUT_WORDS ||
        lay_out(&header, &layouts[at + LAYOUT_HEADER_WORDS], count, start, depth, rules) != count)
        return NO_LAYOUT;
    *(struct layout_header *)&layouts[at] = header;
    return at;
}

void layouts_note(uint32_t *guess, const struct unwind_cursor *start, uint32_t depth,
                  uint32_t number, const struct quick_rules *rules)
{
    uint32_t *slot = &by_number[number % NUMBER_SLOTS];

    if (!LOAD(*slot) && CLAIM(*slot, 0, NO_LAYOUT))
        __atomic_store_n(slot, make_layout(start, depth, number, rules), __ATOMIC_RELEASE);

    uint32_t at = __atomic_load_n(slot, __ATOMIC_ACQUIRE);

    if (at != NO_LAYOUT && ((const struct layout_header *)&layouts[at])->number == number &&
        LOAD(*guess) != at)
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
