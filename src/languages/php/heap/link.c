/* See link.h. Everything that is read is checked, as the target can write anything. */
#include "languages/php/heap/link.h"

#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/memory.h"
#include "inject/room.h"

#define STRAY_PATIENCE_NS NS_PER_SECOND

enum {
    EXACT_RING_BYTES = 32 << 20,
    SAMPLED_RING_BYTES = 2 << 20,
    ROOM_SHARES = 100, /* of which the channel may take one, under a limit on memory */
    FEWEST_SENDERS = 64,
    EVENTS_IN_A_BATCH = 64,
    NODE_COUNT = 1 << PHP_HEAP_NODE_BITS,
    LONGEST_TEXT = 4 * PHP_HEAP_NAME_BYTES,
};

struct known_node {
    struct stack_frame frame;
    uint32_t caller;
};

static uint64_t ring_bytes(const struct php_heap_link *link)
{
    return sizeof(union heap_slot) << link->ring_bits;
}

static uint64_t channel_bytes(const struct php_heap_link *link)
{
    return sizeof(struct php_heap_channel) + ring_bytes(link) +
           link->sender_limit * sizeof(struct php_heap_sender);
}

bool php_heap_link_open(struct php_heap_link *link, const struct process *process,
                        struct error *error)
{
    const struct leaks_options *options = link->options;
    uint64_t share = room_left(process) / ROOM_SHARES;

    link->ring_bits = heap_ring_bits_for(
        options->buffer_bytes ?: (options->sample_bytes ? SAMPLED_RING_BYTES : EXACT_RING_BYTES));
    link->sender_limit = PHP_HEAP_SENDER_LIMIT;
    while (channel_bytes(link) > share && link->sender_limit > FEWEST_SENDERS)
        link->sender_limit /= 2;
    while (channel_bytes(link) > share && !options->buffer_bytes &&
           ring_bytes(link) > SAMPLED_RING_BYTES)
        link->ring_bits--;
    if (!room_check(process, channel_bytes(link), error) ||
        !shared_open(&link->shared, PHP_HEAP_CHANNEL_NAME, channel_bytes(link), SHARED_WRITABLE,
                     error))
        return false;
    link->memory = link->shared.memory;
    link->opened_ns = clock_now_ns();
    link->memory->tick = live_heap_tick(link->opened_ns);

    /* The pages would otherwise be the target's to make, and be charged to it. */
    if (!options->command) {
        madvise(link->memory->nodes,
                offsetof(struct php_heap_channel, text) - offsetof(struct php_heap_channel, nodes),
                MADV_POPULATE_WRITE);
        madvise(link->memory->ring, ring_bytes(link), MADV_POPULATE_WRITE);
    }
    return true;
}

static struct php_sender *sender_with_tag(struct php_heap_link *link, uint32_t tag)
{
    if (tag >= link->sender_limit)
        return NULL;
    if (!link->by_tag[tag]) {
        struct php_sender *sender = link->by_tag[tag] = memory_alloc(sizeof(*sender));

        sender->live_heap.keeps_peak = link->options->shows_peak;
        sender->live_heap.sample_bytes = link->options->sample_bytes;
        sender->shared = &php_heap_senders(link->memory, link->ring_bits)[tag];
        sender->tag = tag;
        sender->first_heard_ns = clock_now_ns();
    }
    return link->by_tag[tag];
}

static void apply(struct php_sender *sender, struct live_heap_event event, uint32_t tick)
{
    unsigned kind = event.kind;

    if (kind == PHP_EVENT_PROMOTE) {
        tick -= event.size >> PHP_HEAP_WORD_COUNT_BITS;
        event.size = event.size % (1 << PHP_HEAP_WORD_COUNT_BITS) * sizeof(uint64_t);
        event.kind = EVENT_ALLOCATE;
    }
    if (kind == PHP_EVENT_RESET)
        live_heap_release_all(&sender->live_heap);
    else if (event.kind == EVENT_ALLOCATE || event.kind == EVENT_RELEASE)
        live_heap_apply(&sender->live_heap, &event, tick);
}

/* Stops after one lap, which is enough for all that was sent before it began. */
size_t php_heap_link_drain(struct php_heap_link *link)
{
    struct heap_ring ring = php_heap_ring(link->memory, link->ring_bits);
    union heap_slot batch[EVENTS_IN_A_BATCH];
    struct php_sender *senders[EVENTS_IN_A_BATCH];
    uint32_t tick = live_heap_tick(clock_now_ns());
    size_t total = 0;

    __atomic_store_n(&link->memory->tick, tick, __ATOMIC_RELAXED);
    for (size_t count = EVENTS_IN_A_BATCH; count == EVENTS_IN_A_BATCH && !(total >> ring.bits);
         total += count) {
        for (count = 0;
             count < EVENTS_IN_A_BATCH && heap_ring_take(ring, &link->tail, &batch[count]);
             count++) {
            senders[count] = sender_with_tag(link, heap_slot_tag(&batch[count]));
            if (senders[count])
                blocks_prefetch(&senders[count]->live_heap.blocks,
                                batch[count].subject & HEAP_ADDRESS_MASK);
        }
        __atomic_store_n(&ring.ends->tail, link->tail, __ATOMIC_RELEASE);
        for (size_t i = 0; i < count; i++)
            if (senders[i] && senders[i]->shared)
                apply(senders[i], live_heap_event_in(&batch[i]), tick);
    }
    return total;
}

void php_heap_link_settle(struct php_heap_link *link, struct losses *losses)
{
    struct missed missed = losses_take(losses, &link->memory->drops, &link->counted_drops);

    php_heap_link_drain(link);
    for (size_t tag = 0; tag < link->sender_limit; tag++) {
        struct php_sender *sender = link->by_tag[tag];

        if (!sender || !sender->shared)
            continue;
        if (sender->shared->owes_reset)
            live_heap_release_all(&sender->live_heap);
        losses_set_aside(losses, &missed, &sender->live_heap);
    }
    free(missed.releases);
    link->partial_requests = link->memory->partial_requests;
    link->untracked_requests = link->memory->untracked_requests;
}

struct php_sender *php_heap_link_identify(struct php_heap_link *link,
                                          const struct php_heap_identity *identity)
{
    struct php_sender *sender = identity->claim ? sender_with_tag(link, identity->tag) : NULL;

    if (!sender || sender->is_known || link->memory->claims[sender->tag] != identity->claim)
        return NULL;
    sender->is_known = true;
    return sender;
}

void php_heap_link_release(struct php_heap_link *link, struct php_sender *sender)
{
    struct php_heap_sender *shared = &php_heap_senders(link->memory, link->ring_bits)[sender->tag];

    madvise(shared, sizeof(*shared), MADV_REMOVE);
    link->by_tag[sender->tag] = NULL;
    __atomic_store_n(&link->memory->claims[sender->tag], 0, __ATOMIC_RELEASE);
    sender->shared = NULL;
}

void php_sender_free(struct php_sender *sender)
{
    if (sender)
        live_heap_close(&sender->live_heap);
    free(sender);
}

void php_heap_link_drop_strays(struct php_heap_link *link)
{
    uint64_t now_ns = clock_now_ns();

    for (uint32_t tag = 0; tag < link->sender_limit; tag++) {
        struct php_sender *sender =
            link->memory->claims[tag] ? sender_with_tag(link, tag) : link->by_tag[tag];

        if (sender && !sender->is_known && now_ns > sender->first_heard_ns + STRAY_PATIENCE_NS) {
            php_heap_link_release(link, sender);
            php_sender_free(sender);
        }
    }
}

/* False if the slot is empty. */
static bool read_young(const struct php_sender *sender, size_t index, struct block *out)
{
    struct php_young_block young = sender->shared->nursery[index];

    *out = (struct block){young.address, young.words * sizeof(uint64_t), .stack = young.stack,
                          .allocated_tick = young.tick};
    return young.address != 0;
}

void php_sender_freeze(struct php_sender *sender)
{
    struct block block;

    for (size_t i = 0; sender->shared && i < PHP_HEAP_NURSERY_SLOTS; i++)
        if (read_young(sender, i, &block))
            *blocks_place(&sender->live_heap.blocks, block.address, block.kind) = block;
    sender->shared = NULL;
}

/* The nursery goes first, just after a drain, so that a block on its way out is not seen twice. */
void php_sender_count(const struct php_sender *sender, size_t part,
                      const struct live_heap_owner *owner, struct snapshot *snapshot)
{
    struct block block;

    for (size_t i = 0; part == 0 && sender->shared && i < PHP_HEAP_NURSERY_SLOTS; i++)
        if (read_young(sender, i, &block))
            live_heap_count_block(&block, owner, snapshot);
    live_heap_count(&sender->live_heap, part, owner, snapshot);
}

static const struct known_node *read_node(struct php_heap_link *link, uint32_t number)
{
    struct known_node *known = table_get(&link->nodes, &number, sizeof(number));

    if (known || !link->memory || number < PHP_STACK_FIRST || number >= NODE_COUNT)
        return known;

    union php_stack_node node = link->memory->nodes[number];
    uint32_t start = link->memory->function_texts[node.function] - 1;
    char text[LONGEST_TEXT + 2] = "{unknown}";

    if (start < PHP_HEAP_TEXT_BYTES)
        memcpy(text, &link->memory->text[start],
               MIN((uint32_t)LONGEST_TEXT, PHP_HEAP_TEXT_BYTES - start));

    const char *file = text + strlen(text) + 1;

    known = ARENA_NEW(&link->arena, struct known_node);
    *known = (struct known_node){{STACK_PHP, .function = string_escaped(&link->arena, text),
                                  .file = *file ? string_escaped(&link->arena, file) : NULL,
                                  .line = node.line},
                                 node.caller};
    return *table_put(&link->nodes, &number, sizeof(number)) = known;
}

void php_heap_link_name_stack(struct php_heap_link *link, uint32_t stack, struct stack_frames *out)
{
    const struct known_node *node;

    if (stack == PHP_STACK_EMPTY)
        vector_push(out, (struct stack_frame){STACK_PHP, .function = "{engine}"});
    for (size_t depth = 0; depth < PHP_HEAP_DEPTH && (node = read_node(link, stack)); depth++) {
        vector_push(out, node->frame);
        stack = node->caller;
    }
    out->is_cut_short = stack != PHP_STACK_EMPTY;
}

static void keep_stack(struct php_heap_link *link, uint32_t stack)
{
    const struct known_node *node;

    while (!table_get(&link->nodes, &stack, sizeof(stack)) && (node = read_node(link, stack)))
        stack = node->caller;
}

void php_heap_link_keep_names(struct php_heap_link *link, const struct php_sender *sender)
{
    uint32_t stack;

    for (size_t i = 0; i < BLOCKS_SHARDS; i++)
        block_shard_for_each(block, &sender->live_heap.blocks.shards[i])
            keep_stack(link, block->stack);
    table_for_each(entry, &sender->live_heap.peak.stacks) {
        memcpy(&stack, entry->key, sizeof(stack));
        keep_stack(link, stack);
    }
}

void php_heap_link_retire(struct php_heap_link *link)
{
    if (!link->memory)
        return;
    for (size_t tag = 0; tag < link->sender_limit; tag++)
        if (link->by_tag[tag] && !link->by_tag[tag]->is_known)
            php_sender_free(link->by_tag[tag]);

    /* A fork that sonde never found would otherwise hold on to these pages. */
    madvise(link->memory, link->shared.size, MADV_REMOVE);
    link->memory = NULL;
    shared_close(&link->shared);
    vector_for_each(patches, &link->patches)
        patches_close(patches);
    vector_close(&link->patches);
}

void php_heap_link_close(struct php_heap_link *link)
{
    php_heap_link_retire(link);
    table_close(&link->nodes);
    arena_close(&link->arena);
}
