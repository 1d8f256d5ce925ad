/* See sleeping.h. */
#include "inject/sleeping.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/procfs.h"

#define CLOCKS_LAST_NS NS_PER_SECOND
#define CLOCK_ERROR_NS (20 * NS_PER_MS)

enum {
    KERNEL_WORKER_FLAG = 0x10, /* PF_IO_WORKER */
};

/* Reading them takes a visit to each CPU, so it is done before a stop, and serves the next few. */
static struct {
    uint64_t read_ns;
    cpu_set_t known;
    uint64_t lag_ns[CPU_SETSIZE];
} clocks;

static const char *sched_field(const struct text *sched, const char *label)
{
    const char *colon = strchr(procfs_field(sched, label), ':');

    return colon ? colon + 1 : "";
}

/* Returns the thread's flags. */
static uint64_t read_sleeper(struct sleeper *sleeper)
{
    struct text sched = {0};
    char *fraction;

    procfs_read(&sched, "%s/sched", sleeper->directory);

    struct procfs_stat stat = procfs_stat(sleeper->directory);

    sleeper->was_awake = stat.columns[STAT_STATE] != 'S';
    sleeper->cpu = (int)stat.columns[STAT_CPU];
    sleeper->last_ran_ns =
        strtoull(sched_field(&sched, "\nse.exec_start "), &fraction, 10) * NS_PER_MS;
    if (*fraction == '.')
        sleeper->last_ran_ns += strtoull(fraction + 1, NULL, 10);
    sleeper->sleeps = strtoull(sched_field(&sched, "\nnr_voluntary_switches "), NULL, 10);
    text_close(&sched);
    return stat.columns[STAT_FLAGS];
}

/* The clocks fall behind by the time that each CPU loses to interrupts and to the hypervisor. */
static void read_clocks(void)
{
    cpu_set_t original;

    if ((clocks.read_ns && clock_now_ns() - clocks.read_ns < CLOCKS_LAST_NS) ||
        sched_getaffinity(0, sizeof(original), &original) != 0)
        return;
    for (int cpu = 0; cpu < MIN(get_nprocs_conf(), CPU_SETSIZE); cpu++) {
        struct sleeper self = {"/proc/thread-self"};
        cpu_set_t one;

        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (sched_setaffinity(0, sizeof(one), &one) != 0)
            continue;
        clock_read_ns(CLOCK_THREAD_CPUTIME_ID); /* brings the scheduler's note up to date */
        read_sleeper(&self);
        clocks.lag_ns[cpu] = clock_now_ns() - self.last_ran_ns;
        CPU_SET(cpu, &clocks.known);
    }
    sched_setaffinity(0, sizeof(original), &original);
    clocks.read_ns = clock_now_ns();
}

bool sleeper_observe(struct sleeper *sleeper, const struct process *process, const char *thread,
                     const char *status)
{
    bool is_asleep = strstr(status, "\nState:\tS") != NULL;

    if (is_asleep)
        read_clocks();
    snprintf(sleeper->directory, sizeof(sleeper->directory), "%.20s/task/%.16s", process->directory,
             thread);

    uint64_t flags = read_sleeper(sleeper);

    /* The note is 0 from when a thread is queued on another CPU until it runs there. */
    if (is_asleep && !sleeper_is_known(sleeper))
        read_sleeper(sleeper);
    sleeper->was_awake |= !is_asleep;
    if (sleeper->was_awake)
        sleeper->last_ran_ns = 0;
    return !(flags & KERNEL_WORKER_FLAG);
}

/*
 * A sleeping thread may be moved to another CPU, so nothing tells by which clock it last ran. Of
 * the answers that they give, the least is taken: a timeout may end late, but must not end early.
 */
uint64_t sleeper_slept_ns(const struct sleeper *sleeper, pid_t tid)
{
    struct sleeper now = *sleeper;
    uint64_t least_ns = UINT64_MAX;
    cpu_set_t allowed;

    if (!sleeper->last_ran_ns || sched_getaffinity(tid, sizeof(allowed), &allowed) != 0)
        return 0;
    read_sleeper(&now);
    if (now.sleeps > sleeper->sleeps + 1)
        return 0; /* it has woken, and slept again, besides stopping */

    uint64_t now_ns = clock_now_ns();

    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        if (cpu != now.cpu && !CPU_ISSET(cpu, &clocks.known))
            return 0;

        uint64_t clock_ns = cpu == now.cpu ? now.last_ran_ns : now_ns - clocks.lag_ns[cpu];

        if (clock_ns + CLOCK_ERROR_NS >= sleeper->last_ran_ns)
            least_ns = MIN(least_ns, clock_ns - MIN(clock_ns, sleeper->last_ran_ns));
    }
    return least_ns == UINT64_MAX ? 0 : least_ns;
}
