/*
 * sonde's end of the memory that it shares with the heap agent in one program and that program's
 * forks: reading events into live heaps, and the stacks that they refer to.
 */
#pragma once

#include "abi/heap/channel.h"
#include "heap/trackers/native/family.h"
#include "inject/patches.h"
#include "providers/heap/blocks/coalescer.h"

/* A process that sends events. One that was forked may do so before it is known as a member. */
struct sender {
    uint32_t namespace_pid;
    struct live_heap *live_heap;
    struct family_member *member; /* or NULL */
    uint64_t first_heard_ns;
    uint32_t load; /* its last EVENT_LOADER, and the tag that came with it */
    uint32_t load_tag;
};

struct channel_file {
    struct elf_file *elf; /* NULL if it is unknown */
    uint64_t bias;
};

struct channel {
    struct shared shared;
    struct heap_channel *memory; /* NULL once nobody sends any more */
    unsigned ring_bits;
    uint64_t tail;
    uint64_t backed_slots; /* how much of the ring has its pages */
    struct heap_drop_counts counted_drops;
    struct walk_budget *walk_budget; /* NULL unless walks are rationed */

    VECTOR(struct sender *) senders;
    struct sender **by_tag;
    struct coalescer *coalescer; /* in the mapping of stack_words */

    VECTOR(struct channel_file) files; /* by number */
    uint64_t *stack_words;             /* a mapping, so that it never moves under the main thread */
    size_t stack_word_count;

    /* The same in every process that uses the channel. */
    uint64_t agent_base;
    uint64_t address;
    VECTOR(struct patches) patches; /* one for each process that was patched, oldest first */
};

/* How much of a process's address space it takes with a ring of this size. */
uint64_t channel_bytes(uint64_t ring_bytes);

bool channel_open(struct channel *channel, uint64_t ring_bytes, struct error *error);

/* Gives the start of the ring its pages, which would otherwise cost the target a fault each. */
void channel_back_ring(struct channel *channel, uint64_t slots);

/* These four need the family's lock. */
struct sender *channel_add_member(struct channel *channel, struct family_member *member);
void channel_remove_sender(struct channel *channel, struct sender *sender);
size_t channel_drain(struct channel *channel, struct family *family); /* live heaps may lag */
void channel_settle(struct channel *channel, struct family *family, bool may_lag);

/* Copies a stack's words (abi/heap/channel.h) and the flags of its first, and returns its depth. */
size_t channel_read_stack(const struct channel *channel, uint32_t stack,
                          uint64_t frames[HEAP_STACK_DEPTH], uint64_t *flags);

/* Makes the agents stop, and keeps only what naming stacks needs. */
void channel_retire(struct channel *channel);
void channel_close(struct channel *channel);
