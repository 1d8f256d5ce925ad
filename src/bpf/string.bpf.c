/* D's string subroutines. Strings come as kernel addresses, and results go to the workspace. */
#include "bpf/string_work.h"

enum {
    PAGE_BYTES = 4096,
};

ROUTINE string_put(struct workspace *space, __u64 offset, __u64 address, __u64 limit)
{
    if (!space)
        return 0;

    __u64 size = at_most(limit, STRING_BYTES - 1) + 1;
    long copied = bpf_probe_read_kernel_str(workspace_bytes(space, offset, STRING_BYTES), size,
                                            (void *)address);

    if (copied <= 0)
        return space->fault ? 0 : raise_fault(space, FAULT_BAD_ADDRESS, address);
    return copied - 1;
}

ROUTINE string_copy_in(struct workspace *space, __u64 result, __u64 address, __u64 limit)
{
    if (!space)
        return 0;

    /* Each failure is a page that the process has not touched yet, or a bad address. */
    for (__u64 page = 0; page <= STRING_BYTES / PAGE_BYTES + 2; page++) {
        __u64 size = at_most(limit, STRING_BYTES - 1) + 1;
        char touched;

        if (bpf_probe_read_user_str(workspace_bytes(space, result, STRING_BYTES), size,
                                    (void *)address) > 0)
            return space->address + result;
        if (!CONSTANT(MAY_SLEEP))
            break;
        if (bpf_copy_from_user(&touched, 1, (void *)(address & -PAGE_BYTES) + page * PAGE_BYTES))
            break;
    }
    return raise_fault(space, FAULT_BAD_ADDRESS, address);
}

ROUTINE string_length(struct workspace *space, __u64 address)
{
    return space ? load_string(space, FIRST, address) : 0;
}

static long compare_step(__u64 index, struct workspace **space)
{
    __u8 left = *byte_at(*space, FIRST, index);
    __u8 right = *byte_at(*space, SECOND, index);

    work_of(*space)->result = left - right;
    return left != right || left == 0 ? LOOP_STOP : LOOP_ON;
}

/* Below, at or above 0. NULL comes before every string, unless it is to count as the empty one. */
ROUTINE string_compare(struct workspace *space, __u64 left, __u64 right, __u64 null_is_empty)
{
    if (!space)
        return 0;
    if (!null_is_empty && (!left || !right))
        return (__s64)(left != 0) - (right != 0);
    *byte_at(space, FIRST, 0) = 0;
    *byte_at(space, SECOND, 0) = 0;
    if (left)
        load_string(space, FIRST, left);
    if (right)
        load_string(space, SECOND, right);
    FOR_STEPS(STRING_BYTES, compare_step, space);
    return work_of(space)->result;
}

ROUTINE string_join(struct workspace *space, __u64 result, __u64 left, __u64 right)
{
    if (!space)
        return 0;

    __u64 length = string_put(space, result, left, ~0ULL);

    string_put(space, result + length, right, STRING_BYTES - 1 - length);
    return space->address + result;
}

/* A negative start counts from the end, and a negative count leaves that many off. */
ROUTINE string_slice(struct workspace *space, __u64 result, __u64 address, __s64 start, __s64 count)
{
    if (!space)
        return 0;

    __s64 length = load_string(space, FIRST, address);

    if (start < 0)
        start += length;

    __s64 end = count < 0 ? length + count : start + count;

    if (start < 0)
        start = 0;
    if (start > length || end < start)
        start = end = 0;
    return deliver(space, result, buffer_address(space, FIRST, start), end - start);
}

static long match_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);

    if (*byte_at(*space, FIRST, work->at + index) == *byte_at(*space, SECOND, index))
        return LOOP_ON;
    work->result = -1;
    return LOOP_STOP;
}

/* Tries the position `at`, and then moves it by `detail`. */
static long search_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);

    (void)index;
    work->result = work->at;
    FOR_STEPS(work->second_length, match_step, *space);
    work->at += work->detail;
    return work->result >= 0 ? LOOP_STOP : LOOP_ON;
}

/* The first match at or after `start`, or with a `direction` of -1 the last at or before it. */
ROUTINE string_search(struct workspace *space, __u64 text, __u64 wanted, __s64 start,
                      __s64 direction)
{
    if (!space)
        return 0;

    struct string_work *work = work_of(space);
    __s64 length = load_string(space, FIRST, text);

    work->second_length = load_string(space, SECOND, wanted);

    __s64 last = length - work->second_length;

    if (work->second_length == 0)
        return start < 0 ? 0 : start > length ? length : start;
    if (direction > 0 && start < 0)
        start = 0;
    if (direction < 0 && start > last)
        start = last;
    if (start < 0 || start > last)
        return -1;
    work->at = start;
    work->detail = direction;
    work->result = -1;
    FOR_STEPS(direction > 0 ? last - start + 1 : start + 1, search_step, space);
    return work->result;
}

ROUTINE string_index(struct workspace *space, __u64 text, __u64 wanted, __s64 start)
{
    return space ? string_search(space, text, wanted, start, 1) : 0;
}

ROUTINE string_last_index(struct workspace *space, __u64 text, __u64 wanted, __s64 start)
{
    return space ? string_search(space, text, wanted, start, -1) : 0;
}

ROUTINE string_from_substring(struct workspace *space, __u64 result, __u64 text, __u64 wanted)
{
    if (!space)
        return 0;

    __s64 found = string_search(space, text, wanted, 0, 1);

    return found < 0 ? 0 : deliver(space, result, buffer_address(space, FIRST, found), ~0ULL);
}

static long character_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);

    if (*byte_at(*space, FIRST, index) != work->detail)
        return LOOP_ON;
    work->result = index;
    return work->end ? LOOP_ON : LOOP_STOP;
}

ROUTINE string_from_character(struct workspace *space, __u64 result, __u64 text, __u64 character,
                              __u64 wants_last)
{
    if (!space)
        return 0;

    struct string_work *work = work_of(space);
    __u64 length = load_string(space, FIRST, text);

    work->detail = (__u8)character;
    work->end = wants_last;
    work->result = -1;
    FOR_STEPS(length + 1, character_step, space);
    if (work->result < 0)
        return 0;
    return deliver(space, result, buffer_address(space, FIRST, work->result), ~0ULL);
}

static long case_step(__u64 index, struct workspace **space)
{
    __u8 *letter = byte_at(*space, FIRST, index);

    if (*letter - work_of(*space)->detail < 26)
        *letter ^= 'a' ^ 'A';
    return LOOP_ON;
}

/* Changes the case of the 26 letters that start with `first_letter`. */
ROUTINE string_change_case(struct workspace *space, __u64 result, __u64 text, __u64 first_letter)
{
    if (!space)
        return 0;
    work_of(space)->detail = first_letter;
    FOR_STEPS(load_string(space, FIRST, text), case_step, space);
    return deliver(space, result, buffer_address(space, FIRST, 0), ~0ULL);
}

/* The work area's first 32 bytes become a bit for each delimiter. */
static long delimiter_step(__u64 index, struct workspace **space)
{
    __u8 delimiter = *byte_at(*space, SECOND, index);

    *work_byte(work_of(*space), delimiter / 8) |= 1 << delimiter % 8;
    return LOOP_ON;
}

/* Moves `at` over delimiters if `detail` is 1, and over everything else if it is 0. */
static long span_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);
    __u8 next = *byte_at(*space, TOKENS, work->at);

    (void)index;
    if (next == 0 || (*work_byte(work, next / 8) >> next % 8 & 1) != work->detail)
        return LOOP_STOP;
    work->at++;
    return LOOP_ON;
}

ROUTINE string_token(struct workspace *space, __u64 result, __u64 text, __u64 delimiters)
{
    if (!space)
        return 0;
    if (text || !space->token_position) {
        load_string(space, TOKENS, text);
        space->token_position = 1;
    }

    struct string_work *work = work_of(space);

    __builtin_memset(work->bytes, 0, 32);
    FOR_STEPS(load_string(space, SECOND, delimiters), delimiter_step, space);
    work->at = space->token_position - 1;
    work->detail = 1;
    FOR_STEPS(STRING_BYTES, span_step, space);

    __u64 start = work->at;

    work->detail = 0;
    FOR_STEPS(STRING_BYTES, span_step, space);
    space->token_position = work->at + 1;
    if (work->at == start)
        return 0;
    return deliver(space, result, buffer_address(space, TOKENS, start), work->at - start);
}
