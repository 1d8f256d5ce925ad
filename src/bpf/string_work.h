/* How string routines load their operands, walk over them and deliver a result. */
#pragma once

#include "bpf/routine.h"
#include "bpf/strings.h"

enum string_buffer {
    FIRST,
    SECOND,
    TOKENS,
};

enum {
    LOOP_ON = 0,
    LOOP_STOP = 1,
};

#define STRING_BYTES CONSTANT(STRING_BYTES)

/* Calls step(index, &workspace) up to `count` times. */
#define FOR_STEPS(count, step, current)        \
    do {                                       \
        struct workspace *stepped = (current); \
        bpf_loop(count, step, &stepped, 0);    \
    } while (0)

static __always_inline struct string_work *work_of(struct workspace *space)
{
    return (void *)space + CONSTANT(STRING_WORK_OFFSET);
}

static __always_inline __u64 buffer_offset(enum string_buffer buffer)
{
    return CONSTANT(STRING_WORK_OFFSET) + sizeof(struct string_work) +
           buffer * STRING_BUFFER_BYTES(STRING_BYTES);
}

static __always_inline __u8 *byte_at(struct workspace *space, enum string_buffer buffer,
                                     __u64 index)
{
    return workspace_bytes(space, buffer_offset(buffer) + index, 1);
}

static __always_inline __u64 buffer_address(struct workspace *space, enum string_buffer buffer,
                                            __u64 index)
{
    return space->address + buffer_offset(buffer) + index;
}

/* Copies at most `limit` characters to an offset in the workspace. Returns how many, or faults. */
ROUTINE string_put(struct workspace *space, __u64 offset, __u64 address, __u64 limit);

static __always_inline __u64 load_string(struct workspace *space, enum string_buffer buffer,
                                         __u64 address)
{
    return string_put(space, buffer_offset(buffer), address, ~0ULL);
}

/* What a routine that makes a string returns. */
static __always_inline __u64 deliver(struct workspace *space, __u64 result, __u64 address,
                                     __u64 limit)
{
    string_put(space, result, address, limit);
    return space->address + result;
}

/* The same, for text that was built in the work area's `bytes`. */
static __always_inline __u64 deliver_bytes(struct workspace *space, __u64 result, __u64 start,
                                           __u64 length)
{
    __u64 offset = CONSTANT(STRING_WORK_OFFSET) + offsetof(struct string_work, bytes);

    return deliver(space, result, space->address + offset + start, length);
}

static __always_inline __u8 *work_byte(struct string_work *work, __u64 index)
{
    return &work->bytes[at_most(index, sizeof(work->bytes) - 1)];
}

static __always_inline __u8 digit_character(__u64 digit)
{
    return digit + (digit < 10 ? '0' : 'a' - 10);
}
