/* The inverse of bpf/buckets.h. */
#include "engine/scale.h"

#include "bpf/buckets.h"

struct labels {
    VECTOR_OF(int64_t);
};

static void add_powers_of_two(struct arena *arena, struct labels *labels)
{
    for (int bit = QUANTIZE_ZERO_BUCKET - 1; bit >= 0; bit--)
        vector_push_in(arena, labels, -(INT64_C(1) << bit));
    vector_push_in(arena, labels, 0);
    for (int bit = 0; bit < QUANTIZE_ZERO_BUCKET; bit++)
        vector_push_in(arena, labels, INT64_C(1) << bit);
}

static void add_linear(struct arena *arena, const struct aggregation *aggregation,
                       struct labels *labels)
{
    int64_t base = aggregation->linear.base;

    vector_push_in(arena, labels, base - 1);
    for (int64_t level = 0; level <= aggregation->linear.levels; level++)
        vector_push_in(arena, labels, base + level * aggregation->linear.step);
}

static void add_log_linear(struct arena *arena, const struct aggregation *aggregation,
                           struct labels *labels)
{
    struct labels positive = {0};
    int64_t start = 1;
    int64_t end;

    for (uint32_t order = 0; order <= aggregation->logarithmic.high; order++, start = end) {
        if (__builtin_mul_overflow(start, aggregation->logarithmic.factor, &end))
            break;

        int64_t width = MAX(end / aggregation->logarithmic.steps, 1);

        if (order >= aggregation->logarithmic.low)
            for (int64_t label = start; label < end; label = (label / width + 1) * width)
                vector_push(&positive, label);
    }
    vector_push(&positive, start);
    for (size_t i = positive.count; i-- > 0;)
        vector_push_in(arena, labels, -positive.items[i]);
    vector_push_in(arena, labels, 0);
    vector_for_each(label, &positive)
        vector_push_in(arena, labels, *label);
    vector_close(&positive);
}

struct scale scale_of_aggregation(struct arena *arena, const struct aggregation *aggregation)
{
    struct labels labels = {0};
    enum scale_kind kind = SCALE_NONE;

    if (aggregation->function == BUILTIN_QUANTIZE) {
        kind = SCALE_POWERS_OF_TWO;
        add_powers_of_two(arena, &labels);
    } else if (aggregation->function == BUILTIN_LQUANTIZE) {
        kind = SCALE_LINEAR;
        add_linear(arena, aggregation, &labels);
    } else if (aggregation->function == BUILTIN_LLQUANTIZE) {
        kind = SCALE_LOG_LINEAR;
        add_log_linear(arena, aggregation, &labels);
    }
    return (struct scale){kind, labels.count, labels.items};
}

/* llquantize()'s numbers have gaps, but rise with the labels. */
uint32_t scale_index(const struct scale *scale, const struct aggregation *aggregation,
                     uint32_t bucket)
{
    struct llquantize_shape shape = {aggregation->logarithmic.factor, aggregation->logarithmic.low,
                                     aggregation->logarithmic.high, aggregation->logarithmic.steps};
    uint32_t low = 0;
    uint32_t high = (uint32_t)scale->count - 1;

    if (scale->kind != SCALE_LOG_LINEAR)
        return MIN(bucket, high);
    while (low < high) {
        uint32_t middle = (low + high) / 2;

        if (llquantize_bucket(scale->labels[middle], shape) < (int32_t)bucket)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
