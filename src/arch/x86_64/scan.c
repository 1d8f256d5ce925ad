/* Byte patterns of x86-64 jumps and of operands that are relative to the code. */
#include "arch/scan.h"

#include <emmintrin.h>
#include <stdbool.h>
#include <string.h>

static uint64_t target_of(const struct scan *scan, size_t distance_at)
{
    int32_t distance;

    memcpy(&distance, scan->bytes + distance_at, sizeof(distance));
    return scan->address + distance_at + sizeof(distance) + distance;
}

static void offer_jump(const struct scan *scan, size_t at, uint64_t target)
{
    if (target - scan->address >= scan->size)
        scan->visit(scan->context, scan->address + at, target);
}

static bool is_long_jump(const struct scan *scan, size_t at, uint64_t *target)
{
    size_t opcode_bytes = scan->bytes[at] == 0x0f ? 2 : 1;

    if (at + opcode_bytes + sizeof(int32_t) > scan->size ||
        (opcode_bytes == 2 ? (scan->bytes[at + 1] & 0xf0) != 0x80 : scan->bytes[at] != 0xe9))
        return false;
    *target = target_of(scan, at + opcode_bytes);
    return true;
}

static void offer_long_jump(const struct scan *scan, size_t at)
{
    uint64_t target;

    if (is_long_jump(scan, at, &target))
        offer_jump(scan, at, target);
}

static __m128i equals(__m128i bytes, uint8_t value)
{
    return _mm_cmpeq_epi8(bytes, _mm_set1_epi8((char)value));
}

/* This reads all of a program's code, so it takes 16 bytes at a time. */
void scan_long_jumps(const struct scan *scan)
{
    size_t at = 0;

    for (; at + sizeof(__m128i) < scan->size; at += sizeof(__m128i)) {
        __m128i first = _mm_loadu_si128((const void *)(scan->bytes + at));
        __m128i second = _mm_loadu_si128((const void *)(scan->bytes + at + 1));
        __m128i branches = equals(first, 0x0f) & equals(second & _mm_set1_epi8((char)0xf0), 0x80);

        for (unsigned found = _mm_movemask_epi8(branches | equals(first, 0xe9)); found;
             found &= found - 1)
            offer_long_jump(scan, at + __builtin_ctz(found));
    }
    for (; at < scan->size; at++)
        offer_long_jump(scan, at);
}

static void offer_jumps_to(const struct scan *scan, size_t from, size_t to, uint64_t start,
                           uint64_t size)
{
    uint64_t target;

    for (size_t at = from; at < to; at++)
        if (is_long_jump(scan, at, &target) && target - start < size)
            scan->visit(scan->context, scan->address + at, target);
}

static __m128i is_within(const uint8_t *halves, __m128i lowest, __m128i span)
{
    __m128i above = _mm_sub_epi16(_mm_loadu_si128((const void *)halves), lowest);

    return _mm_cmpeq_epi16(_mm_subs_epu16(above, span), _mm_setzero_si128());
}

/* From one block, such jumps have few values in the upper half of their distance. */
void scan_long_jumps_to(const struct scan *scan, uint64_t start, uint64_t size)
{
    enum {
        BLOCK = 4096,
        STEP = 16,
        LONGEST = 6
    };
    size_t at = 0;

    for (; at + BLOCK + LONGEST <= scan->size && size < INT32_MAX; at += BLOCK) {
        int64_t least = (int64_t)(start - (scan->address + at + BLOCK + LONGEST));
        int64_t most = least + (int64_t)size + BLOCK + LONGEST;
        __m128i lowest = _mm_set1_epi16((short)(least >> 16));
        __m128i span = _mm_set1_epi16((short)((most >> 16) - (least >> 16)));

        for (size_t step = at; step < at + BLOCK; step += STEP) {
            const uint8_t *halves = scan->bytes + step + 3;
            __m128i found = is_within(halves, lowest, span) | is_within(halves + 1, lowest, span);

            /* A branch starts a byte earlier than a jump would. */
            if (_mm_movemask_epi8(found))
                offer_jumps_to(scan, step - (step > 0), step + STEP, start, size);
        }
    }
    offer_jumps_to(scan, at - (at > 0), scan->size, start, size);
}

void scan_short_jumps(const struct scan *scan)
{
    for (size_t at = 0; at + 2 <= scan->size; at++)
        if (scan->bytes[at] == 0xeb || (scan->bytes[at] & 0xf0) == 0x70)
            offer_jump(scan, at, scan->address + at + 2 + (int8_t)scan->bytes[at + 1]);
}

void scan_references(const struct scan *scan, uint64_t target)
{
    for (size_t at = 0; at + 5 <= scan->size; at++)
        if (target_of(scan, at + 1) == target && (scan->bytes[at] & 0xc7) == 0x05)
            scan->visit(scan->context, scan->address + at, target);
}
