/*
 * The profile provider: profile-N fires on every CPU, and tick-N on one. Both are interrupts of
 * the cpu-clock perf event, and come into being when they are named.
 *
 * The kernel drops such an interrupt if it lands while that CPU is busy with BPF, as when sonde
 * drains a large aggregation. A sample can be spared, but the tick that ends an interval or a run
 * can't. So a tick's clock runs several times faster, and its guard passes the first interrupt
 * after each tick falls due.
 */
#include <string.h>

#include "arch/registers.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "base/table.h"
#include "base/units.h"
#include "providers/kernel/points.h"

#define SHORTEST_PERIOD_NS (200 * NS_PER_US)
#define LONGEST_TICK_STEP_NS (50 * NS_PER_MS)

struct profile_probe {
    struct probe probe;
    bool is_tick;
    uint64_t period_ns;
};

struct profile_state {
    struct host *host;
    struct table probes; /* by name */
};

/* The ones that exist before any is named. */
static const char *const standard_names[] = {
    "profile-97",   "profile-199",  "profile-499", "profile-997", "profile-1999",
    "profile-4001", "profile-4999", "tick-1",      "tick-10",     "tick-100",
    "tick-500",     "tick-1000",    "tick-5000",
};

static void *profile_open(struct host *host)
{
    struct profile_state *state = ARENA_NEW(host->arena, struct profile_state);

    state->host = host;
    return state;
}

static void profile_close(void *self)
{
    table_close(&((struct profile_state *)self)->probes);
}

static bool add_probe(struct profile_state *state, const char *name, struct probes *out,
                      struct error *error)
{
    struct profile_probe made = {.is_tick = string_starts_with(name, "tick-")};

    if (!units_parse_duration(strchr(name, '-') + 1, "hz", &made.period_ns)) {
        error_set(error, "%s does not end in a rate or a period", name);
        return error_fix(error, "Write one such as profile-997, tick-10hz, tick-500ms or tick-5s.");
    }
    if (made.period_ns < SHORTEST_PERIOD_NS) {
        error_set(error, "%s would fire too often", name);
        return error_fix(error, "The shortest period is 200us, which is 5000hz.");
    }

    struct profile_probe **probe = (struct profile_probe **)table_put_string(&state->probes, name);

    if (!*probe) {
        made.probe = (struct probe){"profile", "", "", arena_string(state->host->arena, name)};
        *probe = arena_copy(state->host->arena, &made, sizeof(made));
    }
    vector_push(out, &(*probe)->probe);
    return true;
}

static bool profile_match(void *self, const struct pattern *pattern, struct probes *out,
                          struct error *error)
{
    const char *name = pattern->name;

    if (!glob_matches(pattern->provider, "profile") || !glob_matches(pattern->module, "") ||
        !glob_matches(pattern->function, ""))
        return true;

    if (!glob_is_pattern(name) &&
        (string_starts_with(name, "profile-") || string_starts_with(name, "tick-"))) {
        if (add_probe(self, name, out, error))
            return true;
        error->tag = "D_PDESC_ZERO";
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(standard_names); i++)
        if (glob_matches(name, standard_names[i]) &&
            !add_probe(self, standard_names[i], out, error))
            return false;
    return true;
}

/* The kernel lowers this limit by itself when interrupts take long, and throttles clocks to it. */
static void notice_throttling(struct host *host, const struct probe *probe, uint64_t period_ns)
{
    uint64_t rate = procfs_number("", UINT64_MAX, "/proc/sys/kernel/perf_event_max_sample_rate");

    if (rate < NS_PER_SECOND / period_ns)
        notice(host->notifier,
               "%s will miss firings, as kernel.perf_event_max_sample_rate is %lu; raise it "
               "with sysctl",
               probe->name, rate);
}

static bool profile_sites(void *self, struct probe *base, uint32_t used_arguments,
                          struct sites *out, struct error *error)
{
    struct host *host = ((struct profile_state *)self)->host;
    struct arena *arena = host->arena;
    const struct profile_probe *probe = (const struct profile_probe *)base;
    struct point clock = {.kind = POINT_CLOCK_ON_EACH_CPU, .period_ns = probe->period_ns};
    struct firing *firing = ARENA_NEW(arena, struct firing);
    const struct location *zero = location_constant(arena, 0);
    const struct location *address = register_location(arena, register_program_counter());
    const struct location *in_kernel = location_test(arena, address, BPF_JSLT, zero);

    (void)used_arguments;
    (void)error;
    firing->program_type = BPF_PROG_TYPE_PERF_EVENT;
    firing->in_kernel = in_kernel;
    firing->arguments[0] = location_choice(arena, in_kernel, address, zero);
    firing->arguments[1] = location_choice(arena, in_kernel, zero, address);
    if (probe->is_tick) {
        clock.kind = POINT_CLOCK_ON_ONE_CPU;
        clock.period_ns /= MAX(2, probe->period_ns / LONGEST_TICK_STEP_NS);
        firing->guard =
            location_routine(arena, "tick_is_due", location_constant(arena, probe->period_ns),
                             location_constant(arena, clock.period_ns), NULL);
    }
    notice_throttling(host, base, probe->period_ns);
    points_add_site(host, out, (struct site){.probe = base, .firing = firing}, clock);
    return true;
}

const struct provider profile_provider = {
    .name = "profile",
    .open = profile_open,
    .match = profile_match,
    .sites = profile_sites,
    .attach = points_attach,
    .close = profile_close,
};
