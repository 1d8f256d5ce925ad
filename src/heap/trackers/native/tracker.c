/* The tracker of native heaps: chooses a sensor, and runs the target's family with it. */
#include <errno.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "elf/debuginfod.h"
#include "heap/trackers/native/family.h"
#include "inject/ptracer.h"

#define SETTLE_INTERVAL_NS (50 * NS_PER_MS)

/* Most programs that a server starts are gone by then, and their blocks would not be reported. */
#define NEWCOMER_AGE_NS (25 * NS_PER_MS)

static void *family_open(struct host *host, const struct leaks_options *options)
{
    struct family *family = memory_alloc(sizeof(*family));

    *family = (struct family){options, host, host->notifier};
    family->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    host_watch(host, family->wake_fd);
    drainer_init_lock(&family->lock);
    return family;
}

static void close_sensor(struct family *family)
{
    family_stop_draining(family);
    if (family->sensing)
        family->sensor->close(family->sensing);
    family->sensing = NULL;
}

static bool try_sensor(struct family *family, const struct sensor *sensor,
                       const struct followed *target, struct error *error)
{
    close_sensor(family);
    family->sensor = sensor;
    family->sensing = sensor->open(family, error);
    if (!family->sensing)
        return false;
    family_start_draining(family);
    return family_track(family, target, error);
}

static bool choose_sensor(struct family *family, const struct followed *target, struct error *error)
{
    if (!family->options->without_agent) {
        if (try_sensor(family, &agent_sensor, target, error))
            return true;
        if (error->number == ESRCH || error->number == EBUSY)
            return false;
        if (family->options->sample_bytes)
            return error_prefix(error, "--sample needs the agent, which can't be loaded");
        notice(family->notifier, "using eBPF, which is slower, as the agent can't be loaded: %s",
               error->message);
    }
    return try_sensor(family, &uprobe_sensor, target, error);
}

/* No one of them decides on the sensor, and one that it can't take is left out. */
static bool start_selected(struct family *family, struct error *error)
{
    if (!allocators_open(&family->allocators, family->options, error))
        return false;
    debuginfod_forbid_waiting(family->host);
    family->sensor = family->options->without_agent ? &uprobe_sensor : &agent_sensor;
    family->sensing = family->sensor->open(family, error);
    if (!family->sensing)
        return false;
    family_start_draining(family);
    family_follow(family);
    family_track_newcomers(family, 0);
    return true;
}

static bool family_start(void *self, struct error *error)
{
    struct family *family = self;

    if (family->host->selection)
        return start_selected(family, error);

    const struct followed *target = family->host->follower->targets.items[0];

    if (!allocators_open(&family->allocators, family->options, error) ||
        !allocators_check(&family->allocators, target->process, error))
        return false;
    if (family->options->finds_holders && family->options->pid &&
        !family_announce_search(family, target->process, error))
        return false;
    vector_for_each(module, &target->process->modules)
        elf_prefetch_debug_file((*module)->elf);
    debuginfod_forbid_waiting(family->host);
    /* First, as a worker that is forked once the agent is there must be known for a fork. */
    family_follow(family);
    if (!choose_sensor(family, target, error))
        return false;
    family_track_newcomers(family, 0);
    allocators_warn(&family->allocators, family->notifier);
    return true;
}

static struct family_member *take_loaded(struct family *family)
{
    struct family_member *found = NULL;

    pthread_mutex_lock(&family->lock);
    vector_for_each(member, &family->members)
        if ((*member)->has_loaded && (*member)->is_attached)
            found = *member;
    if (found)
        found->has_loaded = false;
    pthread_mutex_unlock(&family->lock);
    return found;
}

static void refresh_loaded(struct family *family)
{
    struct family_member *member;
    struct error error;

    for (size_t turns = family->members.count; turns-- > 0 && (member = take_loaded(family));) {
        process_refresh(member->process, &error);
        if (!family->sensor->refresh(family->sensing, member, &error) && error.number != ESRCH)
            notice(family->notifier, "a new library of process %d is not tracked: %s", member->pid,
                   error.message);
    }
}

static void family_turn(void *self)
{
    struct family *family = self;

    eventfd_read(family->wake_fd, &(eventfd_t){0});
    if (clock_now_ns() >= family->next_settle_ns) {
        pthread_mutex_lock(&family->lock);
        family->sensor->settle(family->sensing, true);
        pthread_mutex_unlock(&family->lock);
        family->next_settle_ns = clock_now_ns() + SETTLE_INTERVAL_NS;
    }
    family_track_newcomers(family, NEWCOMER_AGE_NS);
    refresh_loaded(family);
    family_sweep(family);
}

/* A command is killed here and not by the session, so that it is scanned as it ends. */
static void family_stop(void *self)
{
    struct family *family = self;

    ptracer_kill_all(family->host->ptracer);
    if (family->options->finds_holders && !family->options->command)
        family->end_ns = clock_now_ns();
    vector_for_each(member, &family->members) {
        if (family->end_ns && (*member)->is_attached)
            family_search_running(family, *member);
        family_detach(family, *member, MEMBER_STILL_RUNS);
    }
}

static void count_member(struct family *family, struct family_member *member,
                         struct snapshot *snapshot)
{
    struct live_heap_owner owner = {member->pid, member->stack_base, family->options->sample_bytes};

    snapshot_name_process(snapshot, owner.pid,
                          member->process ? member->process->name : member->name);
    if (member->process)
        family_measure(member);
    if (member->residency.anonymous && !family->options->shows_peak)
        snapshot_add_residency(snapshot, member->pid, member->residency);
    for (size_t part = 0; part < LIVE_HEAP_PARTS; part++) {
        pthread_mutex_lock(&family->lock);
        live_heap_count(member->live_heap, part, &owner, snapshot);
        pthread_mutex_unlock(&family->lock);
    }
}

static bool family_count(void *self, struct snapshot *snapshot, struct error *error)
{
    struct family *family = self;

    (void)error;
    if (family->end_ns)
        snapshot->now_ns = family->end_ns;
    family_settle(family);
    vector_for_each(member, &family->members)
        count_member(family, *member, snapshot);
    vector_for_each(member, &family->departed)
        count_member(family, *member, snapshot);
    snapshot->tracker_name = family->sensor->name;
    losses_note(&family->losses, snapshot);
    allocators_note_unseen(&family->allocators, snapshot);
    if (family->options->finds_holders) {
        snapshot->holders = &family->holders;
        snapshot->older = &family->older;
        snapshot_note_drop(snapshot, "searches", "processes could not be searched for holders",
                           family->unsearched);
    }
    return true;
}

static void family_name_stack(void *self, uint64_t stack, struct stack_frames *out)
{
    struct family *family = self;

    family->sensor->name_stack(family->sensing, stack, out);
}

static void family_close(void *self)
{
    struct family *family = self;

    close_sensor(family);
    family_free_members(&family->members);
    family_free_members(&family->departed);
    family_free_members(&family->discarded);
    vector_close(&family->newcomers);
    holders_close(&family->holders);
    older_blocks_close(&family->older);
    allocators_close(&family->allocators);
    file_close(&family->wake_fd);
    pthread_mutex_destroy(&family->lock);
    free(family);
}

const struct tracker native_tracker = {
    .name = "native",
    .open = family_open,
    .start = family_start,
    .turn = family_turn,
    .stop = family_stop,
    .count = family_count,
    .name_stack = family_name_stack,
    .close = family_close,
};
