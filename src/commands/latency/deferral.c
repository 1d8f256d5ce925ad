/* Has agents keep the calls under --slower-than from the script (abi/timing_deferral.h). */
#include "base/clock.h"
#include "commands/latency/latency.h"

enum {
    READING_TRIES = 100,
    CALIBRATION_MS = 4, /* gives the rate to some parts in a million */
};

struct reading {
    uint64_t ticks, ns;
};

/* Both clocks at one moment, from the try that was disturbed least. */
static struct reading read_clocks(void)
{
    struct reading best = {0};
    uint64_t least = UINT64_MAX;

    for (int i = 0; i < READING_TRIES; i++) {
        uint64_t before = timing_ticks();
        uint64_t ns = clock_now_ns();
        uint64_t ticks = timing_ticks() - before;

        if (ticks < least)
            best = (struct reading){before + ticks / 2, ns};
        least = MIN(least, ticks);
    }
    return best;
}

static double measure_ns_per_tick(void)
{
    struct reading first = read_clocks();

    clock_sleep_ns(CALIBRATION_MS * NS_PER_MS);

    struct reading last = read_clocks();

    return (double)(last.ns - first.ns) / (double)(last.ticks - first.ticks);
}

/* The script has one agent's view of a thread, and the timer knows no logical threads. */
static bool has_agent(const struct latency *latency, const struct subject *subject)
{
    bool is_in_view = !latency->parks_in;

    if (subject->language != &native_language)
        return true;
    vector_for_each(other, &latency->subjects)
        is_in_view &= other->language == &native_language;
    return latency->settings->fast && subject->has_matched &&
           (is_in_view || !latency_wants_periods(latency->settings));
}

/* Fast calls are counted by function and an agent's key, so nothing else may choose them or their
 * rows. */
void deferral_plan(struct latency *latency)
{
    const struct latency_settings *settings = latency->settings;

    if (!settings->slower_than_ns || settings->print_script || latency_wants_uri(settings) ||
        !timers_are_usable() || (latency_has_keys(latency) && !keys_give_to_agents(latency)))
        return;
    vector_for_each(subject, &latency->subjects) {
        subject->is_deferred =
            has_agent(latency, subject) && terms_can_be_deferred(latency, subject);
        if (subject->is_deferred)
            latency->timing_mode = TIMING_PROBES;
    }
    if (latency->timing_mode == TIMING_PROBES)
        latency->ns_per_tick = measure_ns_per_tick();
}

/* A call that is just too slow for the agent may yet be fast to the script, which decides. */
void deferral_set_mode(const struct latency *latency, struct timing_function *function)
{
    if (latency->timing_mode == TIMING_TOTALS)
        return;

    double ticks = (double)(latency->settings->slower_than_ns - 1) / latency->ns_per_tick;

    function->fast_ticks = (uint64_t)MIN(ticks, 0x1p62);
    __atomic_store_n(&function->mode, latency->timing_mode, __ATOMIC_RELEASE);
}

void deferral_begin(struct latency *latency)
{
    if (latency->timing_mode == TIMING_PROBES)
        latency->timing_mode =
            latency_wants_periods(latency->settings) ? TIMING_DEFERS_IN_VIEW : TIMING_DEFERS;
    vector_for_each(timer, &latency->timers)
        deferral_set_mode(latency, timer->function);
}
