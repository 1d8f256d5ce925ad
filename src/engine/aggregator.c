/* Draining tables into tallies. */
#include "engine/aggregator.h"

#include <errno.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    BATCH_BYTES = 256 << 10,
    SMALLEST_BATCH = 64, /* it must hold the longest chain in a table */
    CROWDED_FRACTION = 8,
};

void aggregator_open(struct aggregator *aggregator, const struct script *script)
{
    size_t most_keys = 1;

    vector_for_each(aggregation, &script->aggregations) {
        vector_push(&aggregator->tallies, (struct tally){0});
        tally_open(&vector_last(&aggregator->tallies), *aggregation);
        most_keys = MAX(most_keys, (*aggregation)->keys.count);
    }
    aggregator->keys = memory_alloc(most_keys * sizeof(struct value));
}

void aggregator_close(struct aggregator *aggregator)
{
    vector_for_each(tally, &aggregator->tallies)
        tally_close(tally);
    vector_close(&aggregator->tallies);
    fence_close(&aggregator->fence);
    free(aggregator->keys);
}

static void add_entry(struct aggregator *aggregator, const char *key, const uint64_t *words)
{
    const struct aggregation_key *header = (const struct aggregation_key *)key;

    if (header->aggregation >= aggregator->tallies.count)
        return;

    const struct fields *fields =
        &codegen_aggregation_layout(aggregator->generator, header->aggregation)->keys;

    for (size_t i = 0; i < fields->count; i++)
        aggregator->keys[i] = decoder_read(aggregator->decoder, &fields->items[i], key);
    tally_add(&aggregator->tallies.items[header->aggregation], aggregator->keys, header->bucket,
              words);
}

static bool drain_table(struct aggregator *aggregator, const struct map *map, struct error *error)
{
    size_t key_size = map->definition.key_size;
    size_t value_size = map->definition.value_size;
    uint32_t capacity = MAX(BATCH_BYTES / (key_size + value_size), SMALLEST_BATCH);
    char *keys = memory_resize(NULL, capacity, key_size);
    char *values = memory_resize(NULL, capacity, value_size);
    uint32_t position = 0;
    int status = 0;

    while (status == 0) {
        uint32_t count = capacity;

        status = bpf_map_lookup_and_delete_batch(map->fd, &position, &position, keys, values,
                                                 &count, NULL);
        if (status != 0 && status != -ENOENT)
            break;
        aggregator->entry_count += count;
        for (size_t i = 0; i < count; i++)
            add_entry(aggregator, keys + i * key_size, (const uint64_t *)(values + i * value_size));
    }
    free(keys);
    free(values);
    errno = -status;
    return status == -ENOENT || error_set_errno(error, "failed to read an aggregation");
}

/* NULL if no program has needed it. */
static const struct map *table_of(const struct aggregator *aggregator, size_t index,
                                  uint32_t generation)
{
    return maps_find(aggregator->maps,
                     codegen_aggregation_layout(aggregator->generator, index)->tables[generation]);
}

static uint64_t entries_in(const struct aggregator *aggregator, uint32_t generation)
{
    return __atomic_load_n(&aggregator->control->state->aggregation_entries[generation],
                           __ATOMIC_ACQUIRE);
}

static bool drain_generation(struct aggregator *aggregator, uint32_t generation,
                             struct error *error)
{
    if (__atomic_exchange_n(&aggregator->control->state->aggregation_entries[generation], 0,
                            __ATOMIC_ACQ_REL) == 0)
        return true;
    for (size_t index = 0; index < aggregator->tallies.count; index++) {
        const struct map *map = table_of(aggregator, index, generation);

        for (size_t earlier = 0; earlier < index && map; earlier++)
            if (table_of(aggregator, earlier, generation) == map)
                map = NULL;
        if (map && !drain_table(aggregator, map, error))
            return false;
    }
    return true;
}

bool aggregator_drain(struct aggregator *aggregator, struct error *error)
{
    struct state *state = aggregator->control->state;
    uint32_t old = state->generation;

    aggregator->drained_ns = clock_now_ns();
    if (aggregator->tallies.count == 0)
        return true;
    aggregator->control->catch_up(aggregator->control->context);
    /* A firing that outlasted the last wait may have left something behind. */
    if (!drain_generation(aggregator, !old, error))
        return false;
    __atomic_store_n(&state->generation, !old, __ATOMIC_SEQ_CST);
    control_settle(aggregator->control, &aggregator->fence);
    return drain_generation(aggregator, old, error);
}

bool aggregator_is_crowded(const struct aggregator *aggregator)
{
    uint32_t generation = aggregator->control->state->generation;
    uint64_t entries = entries_in(aggregator, generation);

    for (size_t index = 0; index < aggregator->tallies.count && entries > 0; index++) {
        const struct map *map = table_of(aggregator, index, generation);

        if (map && entries > map->definition.max_entries / CROWDED_FRACTION)
            return true;
    }
    return false;
}

bool aggregator_has_news(const struct aggregator *aggregator)
{
    return entries_in(aggregator, aggregator->control->state->generation) > 0;
}

struct tally *aggregator_find(const struct aggregator *aggregator, const char *name)
{
    vector_for_each(tally, &aggregator->tallies)
        if (string_equals(tally->aggregation->name, name))
            return tally;
    return NULL;
}
