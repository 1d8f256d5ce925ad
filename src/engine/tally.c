/*
 * Totals by key. With millions of keys, base/table's allocation for each and its visit to each on
 * growing would be most of the cost, so rows lie in an arena, under an index of their hashes.
 */
#include "engine/tally.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/table.h"
#include "engine/decoder.h"
#include "engine/scale.h"
#include "report/ranking.h"

typedef unsigned __int128 uint128_t;

struct buckets {
    VECTOR_OF(struct bucket);
};

/* The state is the kernel's words, or a struct buckets. The packed keys follow it. */
struct tally_row {
    uint32_t key_size;
    bool has_samples;
    uint64_t state[];
};

struct tally_slot {
    uint32_t hash;
    uint32_t row; /* its index + 1, or 0 */
};

void tally_open(struct tally *tally, const struct aggregation *aggregation)
{
    enum builtin_id function = aggregation->function;
    size_t words = function == BUILTIN_STDDEV ? 4 : function == BUILTIN_AVG ? 2 : 1;

    *tally = (struct tally){.aggregation = aggregation, .normal = 1};
    tally->scale = scale_of_aggregation(&tally->scale_arena, aggregation);
    tally->state_size =
        tally->scale.kind == SCALE_NONE ? words * sizeof(uint64_t) : sizeof(struct buckets);
    tally->blanks = ARENA_ARRAY(&tally->scale_arena, struct value, aggregation->keys.count);
    for (size_t i = 0; i < aggregation->keys.count; i++)
        tally->blanks[i] = decoder_blank(aggregation->keys.items[i]);
}

static void remove_rows(struct tally *tally)
{
    arena_close(&tally->arena);
    vector_close(&tally->rows);
    free(tally->slots);
    tally->slots = NULL;
    tally->slot_count = 0;
}

void tally_close(struct tally *tally)
{
    remove_rows(tally);
    arena_close(&tally->scale_arena);
    text_close(&tally->packed);
}

static char *keys_of(const struct tally *tally, const struct tally_row *row)
{
    return (char *)row->state + tally->state_size;
}

static bool is_number(const struct value *value)
{
    return value->kind == VALUE_INTEGER || value->kind == VALUE_STACK;
}

/* A number is its 8 bytes. Anything else is its size, its bytes and a NUL. */
static void pack(struct tally *tally, const struct value *keys)
{
    text_truncate(&tally->packed, 0);
    for (const struct value *key = keys; key < keys + tally->aggregation->keys.count; key++) {
        if (is_number(key)) {
            text_append(&tally->packed, &key->number, sizeof(key->number));
            continue;
        }
        text_append(&tally->packed, &key->size, sizeof(key->size));
        text_append(&tally->packed, key->bytes, key->size);
        text_append_char(&tally->packed, '\0');
    }
}

static void unpack(const struct tally *tally, const char *packed, struct value *keys)
{
    for (size_t i = 0; i < tally->aggregation->keys.count; i++) {
        keys[i] = tally->blanks[i];
        if (is_number(&keys[i])) {
            memcpy(&keys[i].number, packed, sizeof(keys->number));
            packed += sizeof(keys->number);
            continue;
        }
        memcpy(&keys[i].size, packed, sizeof(keys->size));
        keys[i].bytes = packed + sizeof(keys->size);
        packed = keys[i].bytes + keys[i].size + 1;
    }
}

static void grow_index(struct tally *tally)
{
    size_t count = MAX(tally->slot_count * 2, 16);
    struct tally_slot *slots = memory_alloc(count * sizeof(*slots));

    for (size_t i = 0; i < tally->slot_count; i++) {
        size_t at = tally->slots[i].hash & (count - 1);

        while (tally->slots[i].row && slots[at].row)
            at = (at + 1) & (count - 1);
        if (tally->slots[i].row)
            slots[at] = tally->slots[i];
    }
    free(tally->slots);
    tally->slots = slots;
    tally->slot_count = count;
}

static struct tally_row *find_or_add(struct tally *tally, const struct value *keys)
{
    pack(tally, keys);
    if (tally->rows.count * 2 >= tally->slot_count)
        grow_index(tally);

    const char *packed = text_string(&tally->packed);
    size_t size = tally->packed.length;
    uint32_t hash = (uint32_t)table_hash(packed, size);
    size_t at = hash & (tally->slot_count - 1);
    struct tally_row *row;

    for (; tally->slots[at].row; at = (at + 1) & (tally->slot_count - 1)) {
        if (tally->slots[at].hash != hash)
            continue;
        row = tally->rows.items[tally->slots[at].row - 1];
        if (row->key_size == size && memcmp(keys_of(tally, row), packed, size) == 0)
            return row;
    }
    row = arena_alloc(&tally->arena, sizeof(*row) + tally->state_size + size);
    row->key_size = (uint32_t)size;
    memcpy(keys_of(tally, row), packed, size);
    vector_push(&tally->rows, row);
    tally->slots[at] = (struct tally_slot){hash, (uint32_t)tally->rows.count};
    return row;
}

static void add_to_bucket(struct tally *tally, struct buckets *buckets, uint32_t index,
                          uint64_t count)
{
    size_t at = buckets->count;

    while (at > 0 && buckets->items[at - 1].index >= index)
        at--;
    if (at == buckets->count || buckets->items[at].index != index) {
        vector_push_in(&tally->arena, buckets, (struct bucket){0});
        memmove(buckets->items + at + 1, buckets->items + at,
                (buckets->count - 1 - at) * sizeof(struct bucket));
        buckets->items[at] = (struct bucket){index};
    }
    buckets->items[at].count = (int64_t)((uint64_t)buckets->items[at].count + count);
}

void tally_add(struct tally *tally, const struct value *keys, uint32_t bucket,
               const uint64_t *words)
{
    struct tally_row *row = find_or_add(tally, keys);
    enum builtin_id function = tally->aggregation->function;
    uint64_t *state = row->state;

    if (tally->scale.kind != SCALE_NONE) {
        add_to_bucket(tally, (struct buckets *)state,
                      scale_index(&tally->scale, tally->aggregation, bucket), words[0]);
    } else if (function == BUILTIN_MIN || function == BUILTIN_MAX) {
        if (!row->has_samples || ((int64_t)words[0] < (int64_t)*state) == (function == BUILTIN_MIN))
            *state = words[0];
    } else {
        for (size_t i = 0; i < tally->state_size / sizeof(*state); i++)
            state[i] += words[i];
        if (function == BUILTIN_STDDEV)
            state[3] += state[2] < words[2];
    }
    row->has_samples = true;
}

/* In integers throughout, as DTrace's is: the root of the mean square less the squared mean. */
static int64_t deviation(const uint64_t *state)
{
    int64_t mean = (int64_t)state[1] / (int64_t)state[0];
    uint128_t mean_square = ((uint128_t)state[3] << 64 | state[2]) / state[0];
    uint128_t squared_mean = (uint128_t)((__int128)mean * mean);
    uint128_t variance = mean_square > squared_mean ? mean_square - squared_mean : 0;
    uint64_t root = (uint64_t)sqrtl((long double)variance);

    while ((uint128_t)root * root > variance)
        root--;
    return (int64_t)root;
}

static struct total total_of(const struct tally *tally, const struct tally_row *row)
{
    const struct buckets *buckets = (const struct buckets *)row->state;
    enum builtin_id function = tally->aggregation->function;
    uint64_t sum = 0;

    if (tally->scale.kind != SCALE_NONE) {
        for (size_t i = 0; i < buckets->count; i++)
            sum += (uint64_t)buckets->items[i].count;
        return (struct total){NULL, (int64_t)sum, buckets->items, buckets->count};
    }
    if (function == BUILTIN_AVG && (int64_t)row->state[0] > 0)
        return (struct total){.value = (int64_t)row->state[1] / (int64_t)row->state[0]};
    if (function == BUILTIN_STDDEV && (int64_t)row->state[0] > 0)
        return (struct total){.value = deviation(row->state)};
    return (struct total){.value = (int64_t)row->state[0]};
}

struct totals tally_totals(const struct tally *tally, struct arena *arena)
{
    struct totals totals = {
        .name = tally->aggregation->name,
        .function = builtin_name(tally->aggregation->function),
        .normal = tally->normal,
        .key_count = tally->aggregation->keys.count,
        .scale = tally->scale,
        .rows = ARENA_ARRAY(arena, struct total, tally->rows.count),
        .count = tally->rows.count,
    };
    struct value *keys = ARENA_ARRAY(arena, struct value, totals.count * totals.key_count);

    for (size_t i = 0; i < totals.count; i++, keys += totals.key_count) {
        unpack(tally, keys_of(tally, tally->rows.items[i]), keys);
        totals.rows[i] = total_of(tally, tally->rows.items[i]);
        totals.rows[i].keys = keys;
    }
    return totals;
}

void tally_clear(struct tally *tally)
{
    vector_for_each(row, &tally->rows) {
        (*row)->has_samples = false;
        if (tally->scale.kind == SCALE_NONE)
            memset((*row)->state, 0, tally->state_size);
        else
            ((struct buckets *)(*row)->state)->count = 0;
    }
}

static void copy_row(struct tally *tally, const struct value *keys, const struct tally_row *from)
{
    struct tally_row *row = find_or_add(tally, keys);
    struct buckets *buckets = (struct buckets *)row->state;

    memcpy(row, from, sizeof(*row) + tally->state_size);
    if (tally->scale.kind == SCALE_NONE)
        return;
    buckets->items =
        arena_copy(&tally->arena, buckets->items, buckets->count * sizeof(struct bucket));
    buckets->capacity = buckets->count;
}

void tally_truncate(struct tally *tally, int64_t count)
{
    uint64_t kept = count < 0 ? 0 - (uint64_t)count : (uint64_t)count;

    if (kept == 0)
        remove_rows(tally);
    if (kept >= tally->rows.count)
        return;

    struct tally old = *tally;
    struct totals totals = tally_totals(tally, &old.arena);
    struct ranking ranking =
        ranking_make(&old.arena, &totals, 1, &(struct print_style){.sorts_in_reverse = count > 0});

    tally->arena = (struct arena){0};
    tally->rows = (__typeof__(tally->rows)){0};
    tally->slots = NULL;
    tally->slot_count = 0;
    for (size_t i = 0; i < kept; i++)
        copy_row(tally, ranking.rows[i]->keys,
                 old.rows.items[ranking.rows[i]->totals[0] - totals.rows]);
    remove_rows(&old);
}
