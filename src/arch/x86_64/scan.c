/* Byte patterns of x86-64 jumps and of operands that are relative to the code. */
#include "arch/scan.h"

#include <emmintrin.h>
#include <stdbool.h>
#include <string.h>

#include "base/macros.h"

enum {
    LINE_BYTES = 64,
    BLOCK_BYTES = 4096,
};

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

/* A bit for each of the 16 bytes at `at` that may start a long jump. It reads one more. */
static unsigned find_long_jumps(const struct scan *scan, size_t at)
{
    __m128i first = _mm_loadu_si128((const void *)(scan->bytes + at));
    __m128i second = _mm_loadu_si128((const void *)(scan->bytes + at + 1));
    __m128i branches = equals(first, 0x0f) & equals(second & _mm_set1_epi8((char)0xf0), 0x80);

    return _mm_movemask_epi8(branches | equals(first, 0xe9));
}

void scan_long_jumps(const struct scan *scan)
{
    size_t at = 0;

    for (; at + sizeof(__m128i) < scan->size; at += sizeof(__m128i))
        for (unsigned found = find_long_jumps(scan, at); found; found &= found - 1)
            offer_long_jump(scan, at + __builtin_ctz(found));
    for (; at < scan->size; at++)
        offer_long_jump(scan, at);
}

static void offer_jump_to(const struct scan *scan, size_t at, uint64_t start, uint64_t size)
{
    uint64_t target;

    if (is_long_jump(scan, at, &target) && target - start < size)
        scan->visit(scan->context, scan->address + at, target);
}

static void offer_jumps_in_line(const struct scan *scan, size_t line, uint64_t start, uint64_t size)
{
    /* A branch starts a byte earlier than a jump would. */
    if (line > 0)
        offer_jump_to(scan, line - 1, start, size);
    for (size_t at = line; at < line + LINE_BYTES; at += sizeof(__m128i))
        for (unsigned found = find_long_jumps(scan, at); found; found &= found - 1)
            offer_jump_to(scan, at + __builtin_ctz(found), start, size);
}

/* The least of the 16-bit numbers that start at each byte of a line, after subtracting `bias`. */
static __m128i least_in_line(const uint8_t *line, __m128i bias)
{
    __m128i least = _mm_set1_epi16(INT16_MAX);

#pragma GCC unroll 4
    for (const uint8_t *at = line; at < line + LINE_BYTES; at += sizeof(__m128i)) {
        __m128i even = _mm_sub_epi16(_mm_loadu_si128((const void *)at), bias);
        __m128i odd = _mm_sub_epi16(_mm_loadu_si128((const void *)(at + 1)), bias);

        least = _mm_min_epi16(least, _mm_min_epi16(even, odd));
    }
    return least;
}

/* From one block, such jumps have few values in the upper half of their distance. */
void scan_long_jumps_to(const struct scan *scan, uint64_t start, uint64_t size)
{
    const size_t reach = BLOCK_BYTES + SCAN_LONG_JUMP_BYTES;
    size_t at = 0;

    for (; at + reach <= scan->size && size < INT32_MAX; at += BLOCK_BYTES) {
        int64_t least = (int64_t)(start - (scan->address + at + reach));
        int64_t most = least + (int64_t)(size + reach);
        /* The bias makes those values the lowest that there are. */
        __m128i bias = _mm_set1_epi16((short)((least >> 16) - INT16_MIN));
        __m128i highest = _mm_set1_epi16((short)((most >> 16) - (least >> 16) + INT16_MIN));

        for (size_t line = at; line < at + BLOCK_BYTES; line += LINE_BYTES) {
            __m128i is_above =
                _mm_cmpgt_epi16(least_in_line(scan->bytes + line + 3, bias), highest);

            PREFETCH_AHEAD(scan->bytes + line);
            if (_mm_movemask_epi8(is_above) != UINT16_MAX)
                offer_jumps_in_line(scan, line, start, size);
        }
    }
    for (at -= at > 0; at < scan->size; at++)
        offer_jump_to(scan, at, start, size);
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
