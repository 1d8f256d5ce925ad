/* inet_ntoa(), inet_ntoa6(), inet_ntop() and link_ntop(). Text is built in the work area. */
#include "bpf/string_work.h"

enum {
    FAMILY_IPV4 = 2,
    FAMILY_IPV6 = 10,
    HARDWARE_ETHERNET = 1,
    HARDWARE_INFINIBAND = 32,
    /* The longest text has 59 characters, so the address itself fits behind it. */
    RAW = 60,
};

static __always_inline bool load_address(struct workspace *space, __u64 address, __u64 size)
{
    struct string_work *work = work_of(space);

    work->at = 0;
    if (bpf_probe_read_kernel(&work->bytes[RAW], size, (void *)address) == 0)
        return true;
    raise_fault(space, FAULT_BAD_ADDRESS, address);
    return false;
}

static __always_inline void append(struct string_work *work, __u8 character)
{
    *work_byte(work, work->at++) = character;
}

static __always_inline __u64 group_at(struct string_work *work, __u64 index)
{
    return *work_byte(work, RAW + 2 * index) << 8 | *work_byte(work, RAW + 2 * index + 1);
}

/* The four bytes start at `end`. */
static long decimal_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);
    __u64 value = *work_byte(work, work->end + index);

    if (index > 0)
        append(work, '.');
    if (value >= 100)
        append(work, '0' + value / 100);
    if (value >= 10)
        append(work, '0' + value / 10 % 10);
    append(work, '0' + value % 10);
    return LOOP_ON;
}

ROUTINE address_ipv4(struct workspace *space, __u64 result, __u64 address)
{
    if (!space || !load_address(space, address, 4))
        return 0;
    work_of(space)->end = RAW;
    FOR_STEPS(4, decimal_step, space);
    return deliver_bytes(space, result, 0, work_of(space)->at);
}

/* Finds the first longest run of zero groups: `second_length` of them from `first_length` on. */
static long zeros_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);

    work->detail = group_at(work, index) ? 0 : work->detail + 1;
    if (work->detail > work->second_length && work->detail > 1) {
        work->second_length = work->detail;
        work->first_length = index + 1 - work->detail;
    }
    return LOOP_ON;
}

static long group_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);
    __u64 group = group_at(work, index);

    if (index - work->first_length < work->second_length) {
        if (index == work->first_length)
            append(work, ':');
        if (index == 7)
            append(work, ':');
        return LOOP_ON;
    }
    if (index > 0)
        append(work, ':');
#pragma unroll
    for (unsigned shift = 12; shift > 0; shift -= 4)
        if (group >> shift)
            append(work, digit_character(group >> shift & 15));
    append(work, digit_character(group & 15));
    return LOOP_ON;
}

/* An address that holds an IPv4 one ends with it, and unless `is_strict` is only that. */
ROUTINE address_ipv6(struct workspace *space, __u64 result, __u64 address, __u64 is_strict)
{
    if (!space || !load_address(space, address, 16))
        return 0;

    struct string_work *work = work_of(space);

    work->first_length = work->second_length = work->detail = 0;
    FOR_STEPS(8, zeros_step, space);

    __u64 leading_zeros = work->first_length == 0 ? work->second_length : 0;
    bool holds_ipv4 = leading_zeros == 6 || (leading_zeros == 5 && group_at(work, 5) == 0xffff);

    if (!holds_ipv4 || is_strict)
        FOR_STEPS(holds_ipv4 ? 6 : 8, group_step, space);
    if (holds_ipv4) {
        if (is_strict)
            append(work, ':');
        work->end = RAW + 12;
        FOR_STEPS(4, decimal_step, space);
    }
    return deliver_bytes(space, result, 0, work->at);
}

ROUTINE address_internet(struct workspace *space, __u64 result, __u64 family, __u64 address)
{
    if (!space)
        return 0;
    if (family == FAMILY_IPV4)
        return address_ipv4(space, result, address);
    if (family == FAMILY_IPV6)
        return address_ipv6(space, result, address, true);
    return raise_fault(space, FAULT_ILLEGAL_OPERATION, family);
}

static long hexadecimal_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);
    __u8 value = *work_byte(work, RAW + index);

    if (index > 0)
        append(work, ':');
    append(work, digit_character(value >> 4));
    append(work, digit_character(value & 15));
    return LOOP_ON;
}

ROUTINE address_link(struct workspace *space, __u64 result, __u64 hardware, __u64 address)
{
    __u64 size = hardware == HARDWARE_ETHERNET ? 6 : 20;

    if (!space)
        return 0;
    if (hardware != HARDWARE_ETHERNET && hardware != HARDWARE_INFINIBAND)
        return raise_fault(space, FAULT_ILLEGAL_OPERATION, hardware);
    if (!load_address(space, address, size))
        return 0;
    FOR_STEPS(size, hexadecimal_step, space);
    return deliver_bytes(space, result, 0, work_of(space)->at);
}
