/* Whatever a target writes in the heap agent's channel, sonde reads it within bounds and ends. */
#include <assert.h>
#include <string.h>

#include "heap/trackers/agent/channel.h"

enum {
    RING_BYTES = 4096,
    LAST_WORDS = 64,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_stack(const struct channel *channel, uint32_t stack)
{
    uint64_t frames[HEAP_STACK_DEPTH];
    uint64_t flags;

    assert(channel_read_stack(channel, stack, frames, &flags) <= HEAP_STACK_DEPTH);
}

static void count(const struct channel *channel)
{
    struct snapshot snapshot = {0};

    vector_for_each(sender, &channel->senders)
        for (size_t part = 0; part < LIVE_HEAP_PARTS; part++)
            live_heap_count((*sender)->live_heap, part,
                            &(struct live_heap_owner){.sample_bytes = 1}, &snapshot);
    vector_for_each(row, &snapshot.rows)
        read_stack(channel, (*row)->stack);
    snapshot_close(&snapshot);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct channel channel = {0};
    struct family family = {0};
    struct error error;

    assert(channel_open(&channel, RING_BYTES, &error));

    struct heap_channel *memory = channel.memory;
    size_t words_size = MIN(size, LAST_WORDS * sizeof(uint64_t));

    /* The tag 0 gets a live heap, so that most inputs reach one. */
    memory->ring[0].subject = (uint64_t)EVENT_ANNOUNCE << HEAP_ADDRESS_BITS;
    memcpy(&memory->ring[1], data, MIN(size, RING_BYTES - sizeof(union heap_slot)));
    memcpy(channel.stack_words, data, words_size);
    memcpy(&channel.stack_words[HEAP_STACK_WORDS - LAST_WORDS], data, words_size);
    channel.stack_word_count = HEAP_STACK_WORDS;
    memory->drops.counts.unmaps = size % 2;

    channel_settle(&channel, &family, false);
    count(&channel);
    for (uint32_t back = 0; back <= LAST_WORDS; back++)
        read_stack(&channel, HEAP_STACK_WORDS - back);
    channel.stack_word_count = 0;
    channel_close(&channel);
    return 0;
}
