/* lltostr() and strtoll(). */
#include "bpf/string_work.h"

enum {
    LARGEST_BASE = 36,
    TEXT_END = sizeof((struct string_work){0}.bytes) - 1,
};

/* Puts the lowest digit of `end`, in the base `detail`, before the position `at`. */
static long digit_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);

    (void)index;
    *work_byte(work, --work->at) = digit_character(work->end % work->detail);
    work->end /= work->detail;
    return work->end ? LOOP_ON : LOOP_STOP;
}

/* Only base 10 is signed. Bases 8 and 16 have C's prefixes. */
ROUTINE number_format(struct workspace *space, __u64 result, __s64 value, __u64 base)
{
    if (!space)
        return 0;
    if (base < 2 || base > LARGEST_BASE)
        return raise_fault(space, FAULT_ILLEGAL_OPERATION, base);

    struct string_work *work = work_of(space);
    bool is_negative = base == 10 && value < 0;

    work->at = TEXT_END;
    work->end = is_negative ? 0 - (__u64)value : (__u64)value;
    work->detail = base;
    FOR_STEPS(64, digit_step, space);
    if (base == 16)
        *work_byte(work, --work->at) = 'x';
    if (base == 16 || (base == 8 && value != 0))
        *work_byte(work, --work->at) = '0';
    if (is_negative)
        *work_byte(work, --work->at) = '-';
    return deliver_bytes(space, result, work->at, TEXT_END - work->at);
}

static long blank_step(__u64 index, struct workspace **space)
{
    __u8 next = *byte_at(*space, FIRST, index);

    work_of(*space)->at = index;
    return next == ' ' || next == '\t' ? LOOP_ON : LOOP_STOP;
}

static long parse_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);
    __u64 next = *byte_at(*space, FIRST, work->at + index);
    __u64 letter = (next | ('a' ^ 'A')) - 'a';
    __u64 digit = next - '0' < 10 ? next - '0' : letter < 26 ? letter + 10 : LARGEST_BASE;

    if (digit >= work->detail)
        return LOOP_STOP;
    work->end = work->end * work->detail + digit;
    return LOOP_ON;
}

ROUTINE number_parse(struct workspace *space, __u64 text, __u64 base)
{
    if (!space)
        return 0;
    if (base < 2 || base > LARGEST_BASE)
        return raise_fault(space, FAULT_ILLEGAL_OPERATION, base);

    struct string_work *work = work_of(space);

    FOR_STEPS(load_string(space, FIRST, text) + 1, blank_step, space);

    __u8 sign = *byte_at(space, FIRST, work->at);

    work->at += sign == '-' || sign == '+';
    if (base == 16 && *byte_at(space, FIRST, work->at) == '0' &&
        (*byte_at(space, FIRST, work->at + 1) | ('a' ^ 'A')) == 'x')
        work->at += 2;
    work->end = 0;
    work->detail = base;
    FOR_STEPS(STRING_BYTES, parse_step, space);
    return sign == '-' ? 0 - work->end : work->end;
}
