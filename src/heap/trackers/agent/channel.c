/* Reads the heap agent's ring. Everything in it is checked, as the target can write anything. */
#include "heap/trackers/agent/channel.h"

#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "heap/trackers/agent/walk_budget.h"

/* A fork that the follower has not found by then has gone, or has left the family. */
#define STRAY_PATIENCE_NS (3 * NS_PER_SECOND)
#define STACK_WORDS_BYTES (HEAP_STACK_WORDS * sizeof(uint64_t))

enum {
    SLOTS_BACKED_AHEAD = 1 << 17,
    SLOTS_IN_A_SHORT_LAP = 1 << 15,
    EVENTS_BETWEEN_TAILS = 256,
    SLOTS_FETCHED_AHEAD = 128,
};

/* Mapped, as calloc may clear every page, and most programs would use few of them. */
#define PRIVATE_BYTES (STACK_WORDS_BYTES + sizeof(struct coalescer))

_Static_assert(sizeof(struct heap_answers) % HEAP_PAGE_BYTES == 0, "it is a mapping of its own");

uint64_t channel_bytes(uint64_t ring_bytes)
{
    return heap_channel_bytes(heap_ring_bits_for(ring_bytes));
}

bool channel_open(struct channel *channel, uint64_t ring_bytes, struct error *error)
{
    channel->ring_bits = heap_ring_bits_for(ring_bytes);
    if (!shared_open(&channel->shared, HEAP_CHANNEL_NAME, heap_channel_bytes(channel->ring_bits),
                     SHARED_WRITABLE, error))
        return false;

    void *words = mmap(NULL, PRIVATE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (words == MAP_FAILED) {
        shared_close(&channel->shared);
        return error_set_errno(error, "can't get memory for the agent's stacks");
    }
    channel->stack_words = words;
    channel->memory = channel->shared.memory;
    channel->memory->walk_budget.allowed_ns = UINT64_MAX;
    channel->memory->stack_words_used = HEAP_STACK_FIRST;
    channel->by_tag = memory_alloc(HEAP_TAGS * sizeof(struct sender *));
    channel->coalescer = (struct coalescer *)((char *)words + STACK_WORDS_BYTES);
    vector_push(&channel->files, (struct channel_file){0});
    return true;
}

void channel_back_ring(struct channel *channel, uint64_t slots)
{
    slots = ALIGN_UP(MIN(slots, UINT64_C(1) << channel->ring_bits),
                     HEAP_PAGE_BYTES / sizeof(union heap_slot));
    if (slots <= channel->backed_slots)
        return;
    madvise(&channel->memory->ring[channel->backed_slots],
            (slots - channel->backed_slots) * sizeof(union heap_slot), MADV_POPULATE_WRITE);
    channel->backed_slots = slots;
}

static struct sender *sender_with_pid(struct channel *channel, uint32_t namespace_pid)
{
    vector_for_each(sender, &channel->senders)
        if ((*sender)->namespace_pid == namespace_pid)
            return *sender;

    struct sender *sender = memory_alloc(sizeof(*sender));

    *sender = (struct sender){namespace_pid, memory_alloc(sizeof(struct live_heap)),
                              .first_heard_ns = clock_now_ns()};
    vector_push(&channel->senders, sender);
    return sender;
}

static void free_live_heap(struct live_heap *live_heap)
{
    live_heap_close(live_heap);
    free(live_heap);
}

struct sender *channel_add_member(struct channel *channel, struct family_member *member)
{
    struct sender *sender = sender_with_pid(channel, member->process->namespace_pid);

    if (sender->member)
        return NULL;
    coalescer_flush(channel->coalescer);
    if (live_heap_is_empty(sender->live_heap)) {
        free_live_heap(sender->live_heap);
        sender->live_heap = member->live_heap;
    } else {
        free_live_heap(member->live_heap);
        member->live_heap = sender->live_heap;
    }
    sender->member = member;
    member->has_loaded = sender->load != 0;
    return sender;
}

void channel_remove_sender(struct channel *channel, struct sender *sender)
{
    coalescer_flush(channel->coalescer);
    for (size_t tag = 0; tag < HEAP_TAGS; tag++) {
        if (channel->by_tag[tag] == sender) {
            channel->by_tag[tag] = NULL;
            __atomic_store_n(&channel->memory->owners[tag], 0, __ATOMIC_RELAXED);
        }
    }
    vector_remove(&channel->senders, sender);
    sender->live_heap->observer.note = NULL;
    if (!sender->member)
        free_live_heap(sender->live_heap);
    free(sender);
}

static void apply(struct channel *channel, struct family *family, union heap_slot slot)
{
    struct sender *sender = channel->by_tag[heap_slot_tag(&slot)];
    struct live_heap_event event = live_heap_event_in(&slot);

    if (event.kind == EVENT_STACK_WORD) {
        channel->stack_words[event.stack] = event.size << HEAP_ADDRESS_BITS | event.address;
        if (event.stack >= channel->stack_word_count)
            __atomic_store_n(&channel->stack_word_count, event.stack + 1, __ATOMIC_RELEASE);
    } else if (event.kind == EVENT_ANNOUNCE) {
        if (channel->senders.count < HEAP_TAGS)
            channel->by_tag[heap_slot_tag(&slot)] = sender_with_pid(channel, event.address);
    } else if (sender && event.kind == EVENT_LOADER) {
        sender->load = event.size;
        sender->load_tag = heap_slot_tag(&slot);
        if (sender->member)
            family_note_load(family, sender->member);
    } else if (sender) {
        if (channel->walk_budget)
            walk_budget_note(channel->walk_budget, sender->live_heap, &event);
        coalescer_add(channel->coalescer, sender->live_heap, slot);
    }
}

/* Stops after one lap, which is enough for all that was sent before it began. */
size_t channel_drain(struct channel *channel, struct family *family)
{
    struct heap_ring ring = heap_ring_of(channel->memory, channel->ring_bits);
    uint64_t tail = channel->tail;
    size_t total = 0;

    channel->coalescer->tick = live_heap_tick(clock_now_ns());
    for (union heap_slot slot; !(total >> ring.bits) && heap_ring_take(ring, &tail, &slot);) {
        /* Writers read the tail for each event, so each change of it costs them a cache miss. */
        if (++total % EVENTS_BETWEEN_TAILS == 0)
            __atomic_store_n(&ring.ends->tail, tail, __ATOMIC_RELEASE);
        __builtin_prefetch(heap_ring_slot(ring, tail + SLOTS_FETCHED_AHEAD), 1);
        coalescer_prefetch(channel->coalescer, heap_ring_peek(ring, tail + HEAP_PREFETCHED_SLOTS));
        apply(channel, family, slot);
    }
    if (!total)
        return 0;

    uint64_t place = heap_ring_slot(ring, tail) - ring.slots;

    if (place >= SLOTS_IN_A_SHORT_LAP)
        heap_ring_end_lap(ring, &tail);
    channel->tail = tail;
    __atomic_store_n(&ring.ends->tail, tail, __ATOMIC_RELEASE);
    if (channel->walk_budget) /* which goes by what is live now */
        coalescer_flush(channel->coalescer);
    channel_back_ring(channel, place + MIN(4 * place, (uint64_t)SLOTS_BACKED_AHEAD));
    return total;
}

void channel_settle(struct channel *channel, struct family *family, bool may_lag)
{
    struct missed missed =
        losses_take(&family->losses, &channel->memory->drops, &channel->counted_drops);

    channel_drain(channel, family);
    if (!may_lag || missed.releases || missed.unmaps)
        coalescer_flush(channel->coalescer);
    for (size_t i = channel->senders.count; i-- > 0;) {
        struct sender *sender = channel->senders.items[i];

        losses_set_aside(&family->losses, &missed, sender->live_heap);
        if (!sender->member && clock_now_ns() - sender->first_heard_ns > STRAY_PATIENCE_NS)
            channel_remove_sender(channel, sender);
    }
    free(missed.releases);
}

size_t channel_read_stack(const struct channel *channel, uint32_t stack,
                          uint64_t frames[HEAP_STACK_DEPTH], uint64_t *flags)
{
    const uint64_t *words = channel->stack_words;
    size_t count = __atomic_load_n(&channel->stack_word_count, __ATOMIC_ACQUIRE);

    if (stack < HEAP_STACK_FIRST || stack >= count)
        return 0;

    uint64_t header = __atomic_load_n(&words[stack], __ATOMIC_RELAXED);
    size_t depth =
        MIN(MIN(header % HEAP_STACK_CUT_SHORT, (size_t)HEAP_STACK_DEPTH), count - stack - 1);

    *flags = header;
    memcpy(frames, &words[stack + 1], depth * sizeof(*frames));
    return depth;
}

void channel_retire(struct channel *channel)
{
    if (!channel->memory)
        return;
    while (channel->senders.count > 0)
        channel_remove_sender(channel, channel->senders.items[0]);

    size_t bytes = channel->stack_word_count * sizeof(uint64_t);
    uint64_t *kept = memcpy(memory_alloc(bytes + 1), channel->stack_words, bytes);

    munmap(channel->stack_words, PRIVATE_BYTES);
    channel->stack_words = kept;
    /* A fork that sonde never found would otherwise hold on to these pages. */
    madvise(channel->memory, channel->shared.size, MADV_REMOVE);
    channel->memory = NULL;
    shared_close(&channel->shared);
    vector_for_each(patches, &channel->patches)
        patches_close(patches);
    vector_close(&channel->patches);
    walk_budget_close(channel->walk_budget);
    vector_close(&channel->senders);
    free((void *)channel->by_tag);
}

void channel_close(struct channel *channel)
{
    channel_retire(channel);
    vector_close(&channel->files);
    free(channel->stack_words);
}
