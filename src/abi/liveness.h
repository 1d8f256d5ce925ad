/*
 * How an agent notices, with one load, that its sonde has gone. The word is a robust futex that a
 * thread of sonde holds, so the kernel marks it when sonde exits or is killed. Every version of
 * sonde starts its shared memory with this struct: never change it.
 */
#pragma once

#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>

struct liveness {
    uint32_t word;
    uint32_t sonde_pid;  /* in sonde's namespace, for messages */
    uint64_t padding[7]; /* keeps busy neighbours off its cache line */
};

static inline bool sonde_has_gone(const struct liveness *liveness)
{
    return (__atomic_load_n(&liveness->word, __ATOMIC_RELAXED) & FUTEX_TID_MASK) == 0;
}
