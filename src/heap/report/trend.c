/*
 * A leak raises the floor. A cache that has filled, a burst and a sawtooth all move the total too,
 * but their lowest point does not rise from each third of the time to the next.
 */
#include "heap/report/trend.h"

#include <stdbool.h>

#include "base/clock.h"
#include "base/macros.h"

enum {
    FEWEST_SAMPLES = 6,
    FEWEST_RECENT_SAMPLES = 9,
};

struct range {
    double low;
    double high;
};

static struct range range_of(const double *bytes, size_t from, size_t to)
{
    struct range range = {bytes[from], bytes[from]};

    for (size_t i = from; i < to; i++)
        range = (struct range){MIN(range.low, bytes[i]), MAX(range.high, bytes[i])};
    return range;
}

static bool rises(const double *bytes, size_t from, size_t to)
{
    size_t third = (to - from) / 3;
    struct range first = range_of(bytes, from, from + third);
    struct range middle = range_of(bytes, from + third, to - third);
    struct range last = range_of(bytes, to - third, to);

    return first.low < middle.low && middle.low < last.low && first.high < last.low &&
           middle.high < last.high;
}

/* By least squares. */
static double slope(const uint64_t *times_ns, const double *bytes, size_t from, size_t to)
{
    double mean_s = 0;
    double covariance = 0;
    double variance = 0;

    for (size_t i = from; i < to; i++)
        mean_s += (double)(times_ns[i] - times_ns[from]) / NS_PER_SECOND / (to - from);
    for (size_t i = from; i < to; i++) {
        double offset_s = (double)(times_ns[i] - times_ns[from]) / NS_PER_SECOND - mean_s;

        covariance += offset_s * (bytes[i] - bytes[from]);
        variance += offset_s * offset_s;
    }
    return variance > 0 ? covariance / variance : 0;
}

struct trend trend_judge(const uint64_t *times_ns, const double *bytes, size_t count)
{
    size_t half = count / 2;
    size_t birth = 0;

    if (count < FEWEST_SAMPLES)
        return (struct trend){VERDICT_UNKNOWN, slope(times_ns, bytes, 0, count)};
    while (birth + 1 < count && bytes[birth + 1] == 0)
        birth++;

    /* A leak may have begun late, on top of memory that was steady or of none. */
    if (count - birth >= FEWEST_SAMPLES && rises(bytes, birth, count))
        return (struct trend){VERDICT_GROWING, slope(times_ns, bytes, birth, count)};

    bool rose_lately = count - half >= FEWEST_RECENT_SAMPLES && rises(bytes, half, count);
    enum trend_verdict otherwise =
        count - birth < FEWEST_SAMPLES ? VERDICT_UNKNOWN : VERDICT_STEADY;

    return (struct trend){rose_lately ? VERDICT_GROWING : otherwise,
                          slope(times_ns, bytes, half, count)};
}

const char *verdict_name(enum trend_verdict verdict)
{
    static const char *const names[] = {[VERDICT_STEADY] = "steady",
                                        [VERDICT_UNCONFIRMED] = "unconfirmed",
                                        [VERDICT_GROWING] = "growing"};

    return names[verdict];
}
