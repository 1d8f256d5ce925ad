/* See coalescer.h. */
#include "providers/heap/blocks/coalescer.h"

static void apply_batch(struct coalescer *coalescer)
{
    for (size_t i = 0; i < coalescer->batch_count; i++) {
        const struct pending_event *pending = &coalescer->batch[i];
        struct live_heap_event event = live_heap_event_in(
            &(union heap_slot){.subject = pending->subject, .detail = pending->detail});

        live_heap_apply(pending->live_heap, &event, pending->tick);
    }
    coalescer->batch_count = 0;
}

void coalescer_pass_on(struct coalescer *coalescer, struct pending_event *event)
{
    if (coalescer->batch_count == COALESCER_BATCH)
        apply_batch(coalescer);
    blocks_prefetch(&event->live_heap->blocks, event->subject & HEAP_ADDRESS_MASK);
    coalescer->batch[coalescer->batch_count++] = *event;
    event->live_heap = NULL;
}

void coalescer_flush(struct coalescer *coalescer)
{
    for (size_t word = 0; word < COUNT_OF(coalescer->used); word++) {
        for (uint64_t *bits = &coalescer->used[word]; *bits; *bits &= *bits - 1) {
            struct pending_event *held = &coalescer->held[word * 64 + __builtin_ctzll(*bits)];

            if (held->live_heap)
                coalescer_pass_on(coalescer, held);
        }
    }
    apply_batch(coalescer);
}
