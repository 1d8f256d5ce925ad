/* Exponential gaps between the samples of a stream of bytes. */
#pragma once

#include <stdint.h>

enum {
    FRACTION_BITS = 16,
    LN_2 = 45426, /* with FRACTION_BITS */
};

/* SplitMix64. */
static inline uint64_t random_word(uint64_t word)
{
    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
    return word ^ word >> 31;
}

/* -log2(word / 2^64), one bit for each squaring, as vector registers are not ours to use. */
static inline uint64_t negative_log2(uint64_t word)
{
    unsigned zeros = __builtin_clzll(word | 1);
    uint64_t mantissa = (word | 1) << zeros >> 32; /* 1 to 2, with 31 bits after the point */
    uint64_t fraction = 0;

    for (int bit = 0; bit < FRACTION_BITS; bit++) {
        mantissa = mantissa * mantissa >> 31;
        fraction = fraction << 1 | mantissa >> 32;
        mantissa >>= mantissa >> 32;
    }
    return ((uint64_t)(zeros + 1) << FRACTION_BITS) - fraction;
}

/* The caller adds a large odd number to its seed for each. */
static inline uint64_t gap_from(uint64_t seed, uint64_t mean_bytes)
{
    uint64_t means = negative_log2(random_word(seed)) * LN_2 >> FRACTION_BITS;

    return means * mean_bytes >> FRACTION_BITS;
}
