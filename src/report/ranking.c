/*
 * Ordering rows. There may be millions, so each is first reduced to two words that order as it
 * does, as far as they go. A radix sort on those leaves only short runs to be compared in full.
 */
#include "report/ranking.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "report/distribution.h"

enum {
    DIGIT_BITS = 11,
    DIGITS = 1 << DIGIT_BITS,
    RADIX_THRESHOLD = 2048,
};

static const uint64_t sign_bit = UINT64_C(1) << 63;

struct order {
    const struct totals *aggregations;
    size_t count;
    size_t key_count;
    size_t first_key;
    size_t first_value;
    bool by_key;
};

struct item {
    uint64_t words[2];
    struct ranked_row *row;
};

static bool has_bytes(const struct value *value)
{
    return value->kind != VALUE_INTEGER && value->kind != VALUE_STACK;
}

/* As in DTrace, narrow integers order as unsigned. Of a string it takes 8 bytes from `skip`. */
static uint64_t key_word(const struct value *value, size_t skip)
{
    uint64_t word = 0;

    if (!has_bytes(value))
        return value->is_signed && value->size == 8 ? value->number ^ sign_bit : value->number;
    for (size_t i = skip; i < skip + sizeof(word); i++)
        word = word << 8 | (i < value->size ? (unsigned char)value->bytes[i] : 0);
    return word;
}

static int compare_key(const struct value *a, const struct value *b)
{
    if (!has_bytes(a) || !has_bytes(b))
        return ORDER(key_word(a, 0), key_word(b, 0));

    int result = memcmp(a->bytes, b->bytes, MIN(a->size, b->size));

    return result ? result : ORDER(a->size, b->size);
}

static int compare_keys(const struct order *order, const struct value *a, const struct value *b)
{
    int result = 0;

    for (size_t i = 0; i < order->key_count && result == 0; i++) {
        size_t at = (order->first_key + i) % order->key_count;

        result = compare_key(&a[at], &b[at]);
    }
    return result;
}

static int compare_total(const struct scale *scale, const struct total *a, const struct total *b)
{
    static const struct total zero;

    a = a ? a : &zero;
    b = b ? b : &zero;
    if (scale->kind == SCALE_NONE)
        return ORDER(a->value, b->value);

    long double a_weight = distribution_weight(scale, a);
    long double b_weight = distribution_weight(scale, b);

    if (a_weight != b_weight)
        return ORDER(a_weight, b_weight);
    return ORDER(distribution_zeros(scale, a), distribution_zeros(scale, b));
}

static int compare_items(const void *left, const void *right, void *context)
{
    const struct order *order = context;
    const struct ranked_row *a = ((const struct item *)left)->row;
    const struct ranked_row *b = ((const struct item *)right)->row;
    int result = 0;

    for (size_t i = 0; i < order->count && !order->by_key && result == 0; i++) {
        size_t at = (order->first_value + i) % order->count;

        result = compare_total(&order->aggregations[at].scale, a->totals[at], b->totals[at]);
    }
    return result ? result : compare_keys(order, a->keys, b->keys);
}

/* The length of the start that a key has in all rows, such as a folder's name. */
static size_t shared_prefix(const struct item *items, size_t count, size_t key)
{
    const struct value *first = &items[0].row->keys[key];
    size_t length = has_bytes(first) ? first->size : 0;

    for (size_t i = 1; i < count && length > 0; i++) {
        const struct value *other = &items[i].row->keys[key];
        size_t same = 0;

        while (same < MIN(length, other->size) && other->bytes[same] == first->bytes[same])
            same++;
        length = same;
    }
    return length;
}

static void reduce(const struct order *order, struct item *items, size_t count)
{
    const struct scale *scale = &order->aggregations[order->first_value].scale;
    size_t skip = shared_prefix(items, count, order->first_key);

    for (struct item *item = items; item < items + count; item++) {
        const struct total *total = item->row->totals[order->first_value];
        long double weight = total ? distribution_weight(scale, total) : 0;
        int64_t value = total ? total->value : 0;

        if (scale->kind != SCALE_NONE)
            value = (int64_t)MAX(MIN(weight, INT64_MAX / 2), INT64_MIN / 2);
        item->words[0] = order->by_key ? 0 : (uint64_t)value ^ sign_bit;
        /* The key decides next only if nothing else about the values can. */
        bool key_is_next = order->by_key || (order->count == 1 && scale->kind == SCALE_NONE);

        item->words[1] = key_is_next ? key_word(&item->row->keys[order->first_key], skip) : 0;
    }
}

static void sort_by_digit(const struct item *from, struct item *to, size_t count, int word,
                          unsigned shift)
{
    size_t starts[DIGITS + 1] = {0};

    for (size_t i = 0; i < count; i++)
        starts[1 + (from[i].words[word] >> shift) % DIGITS]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[(from[i].words[word] >> shift) % DIGITS]++] = from[i];
}

static struct item *sort_by_words(struct item *items, size_t count)
{
    struct item *spare = memory_resize(NULL, count, sizeof(*items));

    for (int word = 1; word >= 0; word--) {
        uint64_t varying = 0;

        for (size_t i = 1; i < count; i++)
            varying |= items[i].words[word] ^ items[0].words[word];
        for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
            struct item *sorted = spare;

            if ((varying >> shift) % DIGITS == 0)
                continue;
            sort_by_digit(items, sorted, count, word, shift);
            spare = items;
            items = sorted;
        }
    }
    free(spare);
    return items;
}

static struct item *sort_items(struct order *order, struct item *items, size_t count)
{
    if (count >= RADIX_THRESHOLD && order->key_count > 0) {
        reduce(order, items, count);
        items = sort_by_words(items, count);
    }
    for (size_t start = 0, end = 1; start < count; start = end++) {
        while (end < count &&
               memcmp(items[end].words, items[start].words, sizeof(items->words)) == 0)
            end++;
        if (end - start > 1)
            qsort_r(items + start, end - start, sizeof(*items), compare_items, order);
    }
    return items;
}

/* Merges neighbours that have the same keys, and returns how many are left. */
static size_t merge(const struct order *order, struct item *items, size_t count)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        struct ranked_row *row = items[i].row;
        struct ranked_row *last = kept ? items[kept - 1].row : NULL;

        if (!last || compare_keys(order, last->keys, row->keys) != 0) {
            items[kept++] = (struct item){.row = row};
            continue;
        }
        for (size_t at = 0; at < order->count; at++)
            if (row->totals[at])
                last->totals[at] = row->totals[at];
    }
    return kept;
}

static struct item *gather(struct arena *arena, const struct order *order, size_t *count)
{
    size_t row_size = sizeof(struct ranked_row) + order->count * sizeof(struct total *);

    *count = 0;
    for (size_t at = 0; at < order->count; at++)
        *count += order->aggregations[at].count;

    struct item *items = memory_resize(NULL, *count + 1, sizeof(*items));
    struct item *item = items;
    char *rows = arena_alloc(arena, *count * row_size);

    for (size_t at = 0; at < order->count; at++) {
        for (size_t i = 0; i < order->aggregations[at].count; i++, item++, rows += row_size) {
            *item = (struct item){.row = (struct ranked_row *)rows};
            item->row->totals[at] = &order->aggregations[at].rows[i];
            item->row->keys = item->row->totals[at]->keys;
        }
    }
    return items;
}

struct ranking ranking_make(struct arena *arena, const struct totals *aggregations, size_t count,
                            const struct print_style *style)
{
    size_t key_count = aggregations[0].key_count;
    struct order order = {
        .aggregations = aggregations,
        .count = count,
        .key_count = key_count,
        .first_key = style->sort_key_position < key_count ? style->sort_key_position : 0,
        .first_value = style->sort_position < count ? style->sort_position : 0,
        .by_key = true,
    };
    struct ranking ranking = {0};
    struct item *items = gather(arena, &order, &ranking.count);

    if (count > 1) {
        items = sort_items(&order, items, ranking.count);
        ranking.count = merge(&order, items, ranking.count);
    }
    order.by_key = style->sorts_by_key;
    items = sort_items(&order, items, ranking.count);
    ranking.rows = ARENA_ARRAY(arena, const struct ranked_row *, ranking.count);
    for (size_t i = 0; i < ranking.count; i++)
        ranking.rows[style->sorts_in_reverse ? ranking.count - 1 - i : i] = items[i].row;
    free(items);
    return ranking;
}
