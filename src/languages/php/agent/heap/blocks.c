/* Keeps new blocks in the nursery, and sends those that outlast their place there. */
#include "languages/php/agent/heap/agent.h"

#define OLDEST_TICKS (HEAP_SIZE_MASK >> PHP_HEAP_WORD_COUNT_BITS)

static __attribute__((noinline)) struct php_heap_sender *claim_sender(void)
{
    struct php_heap_channel *channel = php_heap_setup.channel;
    struct php_heap_sender *senders = php_heap_senders(channel, php_heap_setup.ring_bits);
    uint32_t claim = ADD(channel->claims_made, 2) | 1;

    *php_heap_setup.identity = (struct php_heap_identity){0};
    php_heap_setup.seed ^= heap_mix(claim); /* or all workers would sample the same blocks */
    for (uint32_t tag = 0; tag < php_heap_setup.sender_limit; tag++) {
        if (!LOAD(channel->claims[tag]) && CLAIM(channel->claims[tag], claim)) {
            *php_heap_setup.identity = (struct php_heap_identity){&senders[tag], tag, claim};
            break;
        }
    }
    return php_heap_setup.identity->sender;
}

/* sonde takes back the tag of a process that it does not find. */
struct php_heap_sender *blocks_sender(void)
{
    const struct php_heap_identity *identity = php_heap_setup.identity;

    if (identity->sender && LOAD(php_heap_setup.channel->claims[identity->tag]) == identity->claim)
        return identity->sender;
    return claim_sender();
}

static bool put(unsigned kind, uint64_t address, uint32_t stack, uint64_t size)
{
    return heap_ring_put(php_heap_ring(php_heap_setup.channel, php_heap_setup.ring_bits),
                         heap_slot_of(php_heap_setup.identity->tag, kind, address, stack, size));
}

static __attribute__((noinline)) void send(unsigned kind, uint64_t address, uint32_t stack,
                                           uint64_t size)
{
    struct php_heap_sender *sender = php_heap_setup.identity->sender;

    if (LOAD(sender->owes_reset) && put(PHP_EVENT_RESET, 0, 0, 0))
        STORE(sender->owes_reset, false);
    if (LOAD(sender->owes_reset) || !put(kind, address, stack, size))
        heap_count_drop(&php_heap_setup.channel->drops, kind, address);
}

void blocks_add(uint64_t address, uint64_t size, uint32_t stack)
{
    struct php_heap_identity *identity = php_heap_setup.identity;
    size_t index = php_nursery_index(address);
    struct php_young_block *slot = &identity->sender->nursery[index];
    struct php_young_block earlier = *slot;
    uint32_t tick = LOAD(php_heap_setup.channel->tick);
    uint64_t words = size / sizeof(uint64_t);

    identity->used_slots[index / 64] |= UINT64_C(1) << index % 64;
    if (words >> PHP_HEAP_WORD_COUNT_BITS || php_heap_setup.sends_everything) {
        slot->has_older = true;
        send(EVENT_ALLOCATE, address, stack, size);
        return;
    }
    *slot =
        (struct php_young_block){address, words, earlier.has_older || earlier.address, stack, tick};
    if (earlier.address) {
        uint64_t age = tick - earlier.tick;

        send(PHP_EVENT_PROMOTE, earlier.address, earlier.stack,
             (age < OLDEST_TICKS ? age : OLDEST_TICKS) << PHP_HEAP_WORD_COUNT_BITS | earlier.words);
    }
}

void blocks_remove(uint64_t address)
{
    struct php_heap_identity *identity = php_heap_setup.identity;
    size_t index = php_nursery_index(address);
    struct php_young_block *slot = &identity->sender->nursery[index];

    if (slot->address == address) {
        slot->address = 0;
        identity->used_slots[index / 64] &= ~((uint64_t)!slot->has_older << index % 64);
    } else if (slot->has_older) {
        send(EVENT_RELEASE, address, 0, 0);
    }
}

void blocks_reset(void)
{
    struct php_heap_identity *identity = php_heap_setup.identity;
    struct php_heap_sender *sender = identity->sender ? blocks_sender() : NULL;
    bool has_sent = false;

    for (size_t word = 0; sender && word < PHP_HEAP_NURSERY_SLOTS / 64; word++) {
        for (uint64_t *bits = &identity->used_slots[word]; *bits; *bits &= *bits - 1) {
            struct php_young_block *slot = &sender->nursery[word * 64 + __builtin_ctzll(*bits)];

            has_sent |= slot->has_older;
            *slot = (struct php_young_block){0};
        }
    }
    if (has_sent)
        STORE(sender->owes_reset, !put(PHP_EVENT_RESET, 0, 0, 0));
}
