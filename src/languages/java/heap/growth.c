/*
 * The total of a collected heap says little: it rises with garbage for as long as the collector
 * leaves that alone. Ages do, after a single collection. A leak has survivors from each third of
 * the time, and about as many from each. Those of a cache that turns over are recent, and those of
 * one that has filled are old.
 */
#include "languages/java/heap/growth.h"

#include <math.h>

#include "base/clock.h"
#include "base/macros.h"

#define SHORTEST_SPAN_NS (600 * NS_PER_MS)
#define WEAK_EVIDENCE 0.1

enum {
    FEWEST_IN_A_THIRD = 2,
    FEWEST_FOR_STEADY = 12, /* a leak with so many has an empty third one time in 40 */
    MOST_UNEVEN = 4,        /* the largest third over the smallest */
    CLEAR_DEVIATIONS = 3,
};

static uint64_t span_ns(const struct cohorts *cohorts)
{
    return cohorts->end_ns - MIN(cohorts->start_ns, cohorts->end_ns);
}

void cohorts_add(struct cohorts *cohorts, uint64_t born_ns, double size, double weight)
{
    if (born_ns > cohorts->end_ns)
        return;

    struct cohort *third =
        &cohorts->thirds[(born_ns - cohorts->start_ns) * 3 / (span_ns(cohorts) + 1)];

    third->bytes += weight * size;
    third->variance += weight * (weight - 1) * size * size;
    third->samples++;
}

static struct trend judge(const struct cohorts *cohorts, uint64_t deaths)
{
    const struct cohort *least = cohorts->thirds;
    const struct cohort *most = cohorts->thirds;
    size_t fewest = SIZE_MAX;
    size_t samples = 0;
    double bytes = 0;

    if (span_ns(cohorts) < SHORTEST_SPAN_NS)
        return (struct trend){VERDICT_UNKNOWN};
    for (const struct cohort *third = cohorts->thirds; third < cohorts->thirds + 3; third++) {
        least = third->bytes < least->bytes ? third : least;
        most = third->bytes > most->bytes ? third : most;
        fewest = MIN(fewest, third->samples);
        samples += third->samples;
        bytes += third->bytes;
    }

    bool is_even = least->bytes * MOST_UNEVEN >= most->bytes;
    bool keeps_all = deaths * MOST_UNEVEN < samples; /* so only the load can have been uneven */
    bool is_clearly_uneven =
        most->bytes - least->bytes > CLEAR_DEVIATIONS * sqrt(most->variance + least->variance);

    if (fewest >= FEWEST_IN_A_THIRD && (is_even || keeps_all))
        return (struct trend){VERDICT_GROWING, bytes * NS_PER_SECOND / span_ns(cohorts)};
    if (samples + deaths >= FEWEST_FOR_STEADY && (fewest == 0 || (!is_even && is_clearly_uneven)))
        return (struct trend){VERDICT_STEADY};
    return (struct trend){VERDICT_UNKNOWN};
}

/*
 * A leak's objects never die. Those of a cache do, and some are seen to before they are promoted.
 * An early death says less, since a line may leak only some of what it allocates. Nor does growth
 * that is slowing, as when a cache fills.
 */
static double doubt(const struct cohorts *all, struct deaths deaths)
{
    const struct cohort *first = &all->thirds[0];
    const struct cohort *last = &all->thirds[2];
    double living = (double)(first->samples + all->thirds[1].samples + last->samples);
    double late = (double)deaths.late;
    double early = (double)deaths.count - late;
    double slowing =
        first->bytes - last->bytes - CLEAR_DEVIATIONS * sqrt(first->variance + last->variance);

    return late / (late + living) +
           WEAK_EVIDENCE * (early / (early + late + living) + MAX(slowing, 0) / first->bytes);
}

/* A death is certain whichever collection finds it, so only growth needs the whole heap's. */
struct trend growth_judge(const struct cohorts *marked, const struct cohorts *all,
                          struct deaths deaths)
{
    struct trend trend = judge(marked, deaths.count);

    if (trend.verdict != VERDICT_UNKNOWN && 2 * span_ns(marked) >= span_ns(all))
        return trend;
    trend = judge(all, deaths.count);
    if (trend.verdict == VERDICT_GROWING)
        return (struct trend){VERDICT_UNCONFIRMED, trend.bytes_per_second, doubt(all, deaths)};
    return trend;
}
