/*
 * For a script that only wants slow calls, an agent defers a call's entry probe, and keeps the
 * values that it needs. A fast call is then only counted. A slow one fires its entry and its return
 * together as it ends, and the return tells the time. The agent may always fire a call's probes at
 * their own moments instead, as when it has no room for the values.
 */
#pragma once

#include "abi/timing.h"

/* What a return probe has in the arguments from DEFERRAL_ARGUMENT on. NULL stands for zeroes. */
struct deferral {
    uint64_t thread; /* the address of its struct deferring_thread, the first time; else 0 */
    uint64_t ticks;  /* 0 unless the call was deferred */
    uint64_t events; /* the numbers of its entry, in the upper half, and of its exit */
};

enum {
    DEFERRAL_ARGUMENT = 11,
    DEFERRAL_WORDS = sizeof(struct deferral) / sizeof(uint64_t),
    DEFERRAL_ARGUMENTS = ((1 << DEFERRAL_WORDS) - 1) << DEFERRAL_ARGUMENT,
};

/*
 * With TIMING_DEFERS_IN_VIEW, other probes read `state` to learn which calls the thread is in.
 * Entries and exits are numbered, and not timed, because a thread can lose its CPU between reading
 * the clock and storing the time.
 */
struct deferring_thread {
    /* deferral_outermost() of the outermost open call, or 0, above the latest event's number. */
    volatile uint64_t state;
    uint32_t open;
    bool is_known; /* to the script */
};

static inline uint32_t deferral_outermost(uint32_t entry_event)
{
    return entry_event | UINT32_C(1) << 31;
}

/* `thread` is NULL for a call that may go on in another, or that its thread may set aside. */
static inline bool deferral_is_allowed(enum timing_mode mode, const struct deferring_thread *thread)
{
    return mode == TIMING_DEFERS || (mode == TIMING_DEFERS_IN_VIEW && thread && thread->is_known);
}

/* Before the clock is read. Returns the event's number. */
static inline uint32_t deferral_enter(struct deferring_thread *thread)
{
    uint64_t state = thread->state;
    uint32_t event = state + 1;
    uint64_t outermost = thread->open++ ? state >> 32 : deferral_outermost(event);

    thread->state = outermost << 32 | event;
    return event;
}

/* After the clock was read. Returns a struct deferral's `events`. */
static inline uint64_t deferral_leave(struct deferring_thread *thread, uint32_t entry_event)
{
    uint64_t state = thread->state;
    uint32_t event = state + 1;

    thread->open -= thread->open > 0;
    thread->state = (thread->open ? state >> 32 << 32 : 0) | event;
    return (uint64_t)entry_event << 32 | event;
}

/* For the return of a call that was not deferred: a struct deferral's `thread`. */
static inline uint64_t deferral_introduce(enum timing_mode mode, struct deferring_thread *thread)
{
    if (mode != TIMING_DEFERS_IN_VIEW || !thread || thread->is_known)
        return 0;
    thread->is_known = true;
    return (uintptr_t)thread;
}

/* Ticks can be negative after a move to a CPU whose clock is a little behind. */
static inline bool deferral_is_slow(const struct timing_function *function, uint64_t ticks)
{
    return (int64_t)ticks > (int64_t)function->fast_ticks;
}

/* For a deferred call that timing_enter has counted. The script counts a slow one from now on. */
static inline void deferral_count(struct timing_function *function, unsigned shard_index,
                                  bool is_slow)
{
    struct timing_shard *shard = timing_shard(function, shard_index);

    timing_add(is_slow ? &shard->slow : &shard->faster, 1);
}
