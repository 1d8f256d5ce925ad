/* See sleeping.h. */
#include "inject/sleeping.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"

enum {
    STAT_FLAGS = 9, /* columns, as proc(5) counts them */
    STAT_CPU = 39,
    KERNEL_WORKER_FLAG = 0x10, /* PF_IO_WORKER */
};

static const char *read_entry(const char *directory, const char *name, struct text *out)
{
    char path[PATH_MAX];
    struct error ignored;

    snprintf(path, sizeof(path), "%s/%s", directory, name);
    text_truncate(out, 0);
    file_read(path, out, &ignored);
    return text_string(out);
}

static uint64_t stat_column(const char *stat, int column)
{
    const char *at = strrchr(stat, ')');

    for (int i = 2; at && i < column; i++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

static const char *sched_field(const char *sched, const char *label)
{
    const char *line = strstr(sched, label);
    const char *colon = line ? strchr(line, ':') : NULL;

    return colon ? colon + 1 : "";
}

/* Returns the thread's flags. */
static uint64_t read_sleeper(struct sleeper *sleeper)
{
    struct text text = {0};
    const char *stat = read_entry(sleeper->directory, "stat", &text);
    uint64_t flags = stat_column(stat, STAT_FLAGS);

    sleeper->cpu = (int)stat_column(stat, STAT_CPU);

    const char *sched = read_entry(sleeper->directory, "sched", &text);
    char *fraction;

    sleeper->last_ran_ns =
        strtoull(sched_field(sched, "\nse.exec_start "), &fraction, 10) * NS_PER_MS;
    if (*fraction == '.')
        sleeper->last_ran_ns += strtoull(fraction + 1, NULL, 10);
    sleeper->sleeps = strtoull(sched_field(sched, "\nnr_voluntary_switches "), NULL, 10);
    text_close(&text);
    return flags;
}

bool sleeper_observe(struct sleeper *sleeper, const struct process *process, const char *thread,
                     const char *status)
{
    snprintf(sleeper->directory, sizeof(sleeper->directory), "%.20s/task/%.16s", process->directory,
             thread);

    uint64_t flags = read_sleeper(sleeper);

    if (!strstr(status, "\nState:\tS"))
        sleeper->last_ran_ns = 0;
    return !(flags & KERNEL_WORKER_FLAG);
}

/* The clocks drift apart by the time that each CPU has lost to interrupts and the hypervisor. */
static uint64_t read_clock_of(int cpu)
{
    struct sleeper self = {"/proc/thread-self"};
    cpu_set_t original;
    cpu_set_t one;

    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    if (sched_getaffinity(0, sizeof(original), &original) != 0 ||
        sched_setaffinity(0, sizeof(one), &one) != 0)
        return 0;
    clock_read_ns(CLOCK_THREAD_CPUTIME_ID); /* brings the scheduler's note up to date */
    read_sleeper(&self);
    sched_setaffinity(0, sizeof(original), &original);
    return self.last_ran_ns;
}

uint64_t sleeper_slept_ns(const struct sleeper *sleeper)
{
    struct sleeper now = *sleeper;

    if (!sleeper->last_ran_ns)
        return 0;
    read_sleeper(&now);
    if (now.sleeps > sleeper->sleeps + 1)
        return 0; /* it has woken, and slept again, besides stopping */

    uint64_t now_ns = now.cpu == sleeper->cpu ? now.last_ran_ns : read_clock_of(sleeper->cpu);

    return now_ns - MIN(now_ns, sleeper->last_ran_ns);
}
