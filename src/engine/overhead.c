/* Estimating the cost of probes. */
#include "engine/engine.h"

#include <unistd.h>

#include <bpf/bpf.h>

#include "base/bpf_calls.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/kernel_features.h"
#include "base/procfs.h"

enum {
    ADVICE_PERCENT = 25,
    MOST_PROBES_NAMED = 3,
};

static const uint64_t least_advised_ns = 100 * NS_PER_MS;

void overhead_add_site(struct program_cost *cost, const struct site *site)
{
    cost->site_count++;
    cost->site_total_ns += site->cost_ns;
    cost->has_fast_path |= site->has_fast_path;
}

static void add_cpu_time(const struct process *process, struct cpu_time *time)
{
    uint64_t tick_ns = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    struct procfs_stat stat = procfs_stat(process->directory);

    time->user_ns += stat.columns[STAT_USER_TIME] * tick_ns;
    time->system_ns += stat.columns[STAT_SYSTEM_TIME] * tick_ns;
}

/* What the targets have used since `then`, which becomes now. */
static struct cpu_time cpu_time_since(const struct session *session, struct cpu_time *then)
{
    struct cpu_time now = {0};

    vector_for_each(target, &session->host.targets)
        add_cpu_time(processes_find(session->host.processes, target->pid), &now);

    struct cpu_time used = {now.user_ns - MIN(now.user_ns, then->user_ns),
                            now.system_ns - MIN(now.system_ns, then->system_ns)};

    *then = now;
    return used;
}

bool overhead_open(struct session *session, struct error *error)
{
    struct overhead *overhead = &session->overhead;

    cpu_time_since(session, &overhead->at_start);
    overhead->at_check = overhead->at_start;
    overhead->checked_ns = clock_now_ns();
    if (session->settings.max_overhead_percent <= 0)
        return true;
    overhead->statistics_fd = bpf_enable_stats(BPF_STATS_RUN_TIME);
    if (overhead->statistics_fd >= 0)
        return true;
    error_set_errno(error, "--max-overhead needs the kernel to time programs");
    return kernel_explain_refusal(error);
}

void overhead_close(struct overhead *overhead)
{
    file_close(&overhead->statistics_fd);
}

static void measure(struct program *program)
{
    struct program_cost *cost = &program->cost;
    struct bpf_prog_info info = program_statistics(program->fd);

    cost->recent_trap_ns = cost->recent_run_ns = 0;
    if (program->links.count == 0 || info.id == 0)
        return;
    cost->recent_trap_ns = (info.run_cnt - cost->hits) * (cost->site_total_ns / cost->site_count);
    cost->recent_run_ns = info.run_time_ns - cost->run_ns;
    cost->hits = info.run_cnt;
    cost->run_ns = info.run_time_ns;
}

static void switch_off(struct session *session, struct program *program, double percent)
{
    struct text names = {0};
    size_t named = MIN(program->probes.count, MOST_PROBES_NAMED);

    for (size_t i = 0; i < named; i++) {
        text_append_string(&names, i > 0 ? ", " : "");
        probe_describe(program->probes.items[i], &names);
    }
    if (named < program->probes.count)
        text_printf(&names, " and %zu more with the same clauses", program->probes.count - named);
    notice(&session->notifier,
           "switched off %s: probes cost about %.1f%%, which is over --max-overhead %g. Results "
           "from here on leave them out.",
           names.bytes, percent, session->settings.max_overhead_percent);
    text_close(&names);
    program->cost.is_switched_off = true;
    program->cost.recent_trap_ns = program->cost.recent_run_ns = 0;
    link_closer_start(&session->closer, &program->links);
}

/* The cost of all programs, and which is the dearest. */
static double total_ns(const struct session *session, double trap_scale, struct program **dearest)
{
    double total = 0;
    double most = 0;

    vector_for_each(program, &session->programs) {
        double cost = (double)(*program)->cost.recent_trap_ns * trap_scale +
                      (double)(*program)->cost.recent_run_ns;

        total += cost;
        if (cost > most) {
            most = cost;
            *dearest = *program;
        }
    }
    return total;
}

void overhead_check(struct session *session)
{
    struct overhead *overhead = &session->overhead;
    bool has_targets = session->host.targets.count > 0;
    uint64_t trap_ns = 0;

    if (overhead->statistics_fd < 0)
        return;

    uint64_t elapsed_ns = clock_now_ns() - overhead->checked_ns;
    struct cpu_time used = cpu_time_since(session, &overhead->at_check);

    overhead->checked_ns += elapsed_ns;
    vector_for_each(program, &session->programs) {
        measure(*program);
        trap_ns += (*program)->cost.recent_trap_ns;
    }

    /* Within the limit even for one CPU, so they need not be counted. */
    if (100 * total_ns(session, 1, &(struct program *){NULL}) <=
        session->settings.max_overhead_percent * (double)elapsed_ns)
        return;

    /* A target that is mostly idle is not slowed by what it does in its few busy moments. */
    double whole_ns = has_targets ? (double)MAX(used.user_ns + used.system_ns, elapsed_ns)
                                  : (double)elapsed_ns * (double)sysconf(_SC_NPROCESSORS_ONLN);
    double trap_scale = has_targets && used.system_ns > 0 && trap_ns > used.system_ns
                            ? (double)used.system_ns / (double)trap_ns
                            : 1;

    for (;;) {
        struct program *dearest = NULL;
        double percent = 100 * total_ns(session, trap_scale, &dearest) / whole_ns;

        if (!dearest || percent <= session->settings.max_overhead_percent)
            return;
        switch_off(session, dearest, percent);
    }
}

/* Only the number of all firings is known without cost, so every site counts for the same. */
void overhead_advise(struct session *session)
{
    struct program_cost all = {0};

    vector_for_each(program, &session->programs) {
        if ((*program)->firing->passes_gate)
            continue;
        all.site_count += (*program)->cost.site_count;
        all.site_total_ns += (*program)->cost.has_fast_path ? (*program)->cost.site_total_ns : 0;
    }
    if (all.site_total_ns == 0 || session->options.uses_fast_probes)
        return;

    struct cpu_time used = cpu_time_since(session, &session->overhead.at_start);
    uint64_t estimate_ns =
        control_firings(&session->control) * (all.site_total_ns / all.site_count);
    uint64_t probes_ns = MIN(estimate_ns, used.system_ns);

    if (probes_ns < least_advised_ns)
        return;

    uint64_t percent = 100 * probes_ns / (used.user_ns + used.system_ns);

    if (percent >= ADVICE_PERCENT)
        notice(&session->notifier,
               "probes took an estimated %lu%% of the target's CPU time. -x fastprobes makes them "
               "much cheaper, by patching the target's code.",
               percent);
}
