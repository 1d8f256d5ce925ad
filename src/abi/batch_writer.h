/*
 * How a language's agent fires a probe without entering the kernel (providers/replay/batches.h).
 *
 * A thread asks for each ring under a number that nobody has used before, and BPF closes the ring
 * when the thread forks or ends. So no two ever write to one, though a child of fork inherits both
 * the mapping and its parent's writer.
 */
#pragma once

#include "abi/recorder_writer.h"

struct batch_channel {
    struct recorder_rings *rings; /* NULL if nothing is batched */
    recorder_site *site;
    uint64_t tag;
    const struct recorder_clock *clock;
};

/* One for each thread and channel. A zeroed one is ready, and so is one of an earlier channel. */
struct batch_writer {
    const void *thread_pointer;
    uint64_t owner;
    uint32_t ring;
    bool has_hits;
};

/* A program that embeds an interpreter may run it in one thread after another. */
RECORDER_INLINE void batch_follow_thread(const struct batch_channel *channel,
                                         struct batch_writer *writer)
{
    if (writer->thread_pointer == __builtin_thread_pointer())
        return;
    if (writer->thread_pointer)
        channel->site(channel->tag, NULL, 0, NULL);
    *writer = (struct batch_writer){__builtin_thread_pointer()};
}

/* Returns once the clauses of all the thread's hits have run. */
RECORDER_INLINE void batch_flush(const struct batch_channel *channel, struct batch_writer *writer)
{
    const volatile struct recorder_ring *ring = &channel->rings->rings[writer->ring];

    batch_follow_thread(channel, writer);
    if (writer->has_hits && ring->head != __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE))
        channel->site(channel->tag, NULL, 0, NULL);
    writer->has_hits = false;
}

/*
 * False, after a flush, if the probe is not batched: the caller then fires it at its own site.
 * `logical_word` holds the number of the logical thread, or 0. `arguments` may be NULL.
 */
RECORDER_INLINE bool batch_fire(const struct batch_channel *channel, struct batch_writer *writer,
                                uint32_t probe, bool is_return, const uint64_t *logical_word,
                                const uint64_t *arguments)
{
    struct recorder_rings *rings = channel->rings;
    uint32_t spot =
        probe < RECORDER_PROBES ? __atomic_load_n(&rings->spots[probe], __ATOMIC_ACQUIRE) : 0;

    if (spot == 0) {
        batch_flush(channel, writer);
        return false;
    }
    batch_follow_thread(channel, writer);

    volatile struct recorder_ring *ring = &rings->rings[writer->ring];
    bool is_open = writer->owner && ring->owner == writer->owner;
    struct recorded_hit *slot = is_open ? recorder_reserve(rings, ring) : NULL;
    struct recorded_hit delivered;
    struct recorded_hit *hit = slot ? slot : &delivered;

    hit->spot = spot;
    hit->logical_thread = *logical_word;
    for (unsigned i = 0; arguments && i < RECORDER_ARGUMENTS; i++)
        hit->arguments[i] = arguments[i];
    writer->has_hits = slot != NULL;
    if (slot) {
        recorder_commit(ring, slot, channel->clock);
        /* A little early, so that the batch's time falls between calls and not into one. */
        if (is_return && ring->head - ring->tail >= RECORDER_HITS_A_RING * 15 / 16)
            batch_flush(channel, writer);
        return true;
    }
    if (!is_open)
        writer->owner = __atomic_add_fetch(&rings->last_owner, 1, __ATOMIC_RELAXED);
    channel->site(channel->tag, hit, writer->owner, logical_word);
    writer->ring = recorder_find_ring(rings, writer->owner) % RECORDER_RINGS;
    return true;
}
