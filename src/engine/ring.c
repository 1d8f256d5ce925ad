/* The consumer's side of a BPF ring buffer. */
#include "engine/ring.h"

#include <linux/bpf.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    LENGTH_FLAGS = BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT,
    BUSY_RETRIES = 2000,
    RELEASE_EVERY = 256, /* producers read the consumer's position for every record */
};

static const uint64_t brief_wait_ns = 20 * NS_PER_US;
static const uint64_t stuck_ns = NS_PER_SECOND;

bool ring_open(struct ring *ring, int fd, size_t size, size_t largest_record, struct error *error)
{
    size_t page = (size_t)getpagesize();
    /* The kernel repeats the data after its end, so that a record never wraps. */
    size_t mapped_size =
        page + size + MIN(ALIGN_UP(BPF_RINGBUF_HDR_SZ + largest_record, page), size);
    void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    void *producer = mmap(NULL, mapped_size, PROT_READ, MAP_SHARED, fd, (off_t)page);

    ring->size = size;
    ring->mapped_size = mapped_size;
    ring->consumer = consumer == MAP_FAILED ? NULL : consumer;
    ring->producer = producer == MAP_FAILED ? NULL : producer;
    if (!ring->consumer || !ring->producer)
        return error_set_errno(error, "failed to map the ring of records");
    ring->data = (const char *)producer + page;
    return true;
}

void ring_close(struct ring *ring)
{
    if (ring->consumer)
        munmap(ring->consumer, (size_t)getpagesize());
    if (ring->producer)
        munmap((void *)ring->producer, ring->mapped_size);
    vector_close(&ring->entries);
    fence_close(&ring->fence);
}

static const struct record_header *record_at(const struct ring *ring, uint64_t position)
{
    return (const void *)(ring->data + (position & (ring->size - 1)) + BPF_RINGBUF_HDR_SZ);
}

static uint32_t length_word(const struct record_header *record)
{
    const uint32_t *word = (const void *)((const char *)record - BPF_RINGBUF_HDR_SZ);

    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

size_t ring_record_size(const struct record_header *record)
{
    return length_word(record) & ~(uint32_t)LENGTH_FLAGS;
}

/* Few records are out of place, and those not by much. */
static void insert(struct ring *ring, struct ring_entry entry)
{
    size_t at = ring->entries.count;

    vector_push(&ring->entries, entry);
    for (; at > 0 && ring->entries.items[at - 1].timestamp > entry.timestamp; at--)
        ring->entries.items[at] = ring->entries.items[at - 1];
    ring->entries.items[at] = entry;
}

/* False if it stopped at a record that is still being written, which may hide older ones. */
static bool scan(struct ring *ring)
{
    uint64_t end = __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);

    for (unsigned retries = 0; ring->scanned < end && retries < BUSY_RETRIES;) {
        const struct record_header *record = record_at(ring, ring->scanned);
        uint32_t word = length_word(record);

        if (word & BPF_RINGBUF_BUSY_BIT) {
            retries++;
            continue;
        }
        if (!(word & BPF_RINGBUF_DISCARD_BIT))
            insert(ring, (struct ring_entry){record->timestamp, ring->scanned});
        ring->scanned += ALIGN_UP(BPF_RINGBUF_HDR_SZ + ring_record_size(record), 8);
    }
    return ring->scanned >= end;
}

static void release(struct ring *ring)
{
    bool is_empty = ring->next == ring->entries.count;

    __atomic_store_n(ring->consumer,
                     is_empty ? ring->scanned : ring->entries.items[ring->next].oldest,
                     __ATOMIC_RELEASE);
}

static bool pass_fence(struct ring *ring, const struct control *control)
{
    if (ring->fence.waits.count == 0)
        fence_set(&ring->fence, control);
    if (fence_wait(&ring->fence, control, brief_wait_ns))
        return true;
    /* Order is given up before records are. */
    if (clock_now_ns() - ring->fence.time_ns < stuck_ns &&
        ring_bytes_waiting(ring) < ring->size / 4 * 3)
        return false;
    fence_abandon(&ring->fence);
    return true;
}

void ring_collect(struct ring *ring, const struct control *control)
{
    release(ring);
    if (ring->next > 0) {
        ring->entries.count -= ring->next;
        memmove(ring->entries.items, ring->entries.items + ring->next,
                ring->entries.count * sizeof(struct ring_entry));
        ring->next = 0;
    }

    bool has_passed = pass_fence(ring, control);

    if (scan(ring) && has_passed)
        ring->horizon_ns = ring->fence.time_ns;

    uint64_t oldest = ring->scanned;

    for (size_t i = ring->entries.count; i-- > 0;)
        ring->entries.items[i].oldest = oldest = MIN(oldest, ring->entries.items[i].position);
}

const struct record_header *ring_peek(const struct ring *ring)
{
    if (ring->next == ring->entries.count)
        return NULL;

    const struct ring_entry *entry = &ring->entries.items[ring->next];

    return entry->timestamp <= ring->horizon_ns ? record_at(ring, entry->position) : NULL;
}

const struct record_header *ring_take(struct ring *ring)
{
    const struct record_header *record = ring_peek(ring);

    if (!record || ring->next % RELEASE_EVERY == 0)
        release(ring);
    ring->next += record != NULL;
    return record;
}

size_t ring_bytes_waiting(const struct ring *ring)
{
    return __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE) - *ring->consumer;
}
