/*
 * BEGIN, the loop, and END.
 *
 * Waking the consumer for each record would cost a probe more than all else that it does, so the
 * loop polls the ring: often while records come, and less often as they stop.
 */
#include "engine/engine.h"

#include <poll.h>
#include <sys/epoll.h>

#include <bpf/btf.h>

#include "base/clock.h"
#include "base/interrupts.h"
#include "elf/debuginfod.h"
#include "providers/dtrace.h"
#include "providers/uprobe/listener.h"
#include "providers/uprobe/watch.h"

enum {
    SHORTEST_NAP_MS = 1,
    LONGEST_NAP_MS = 10,
    SLOW_NAP_MS = 50,
    LONGEST_DOZE_MS = 250,
    BUSY_FRACTION = 16,
};

static const uint64_t eager_ns = 5 * NS_PER_MS; /* after the start, for a first event */
static const uint64_t eager_nap_ns = NS_PER_MS / 5;
static const uint64_t refresh_period_ns = 50 * NS_PER_MS;
static const uint64_t anchor_period_ns = 200 * NS_PER_MS;
static const uint64_t status_period_ns = NS_PER_SECOND;

/* When each periodic duty is next due. */
struct schedule {
    int nap_ms;
    uint64_t started_ns;
    uint64_t woken_ns;
    uint64_t refresh_ns;
    uint64_t anchor_ns;
    uint64_t status_ns;
    uint64_t interval_ns;
    uint64_t end_ns;
};

static struct map *engine_map(struct session *session, const char *name, struct error *error)
{
    return session->host.map_fd(&session->host, name, error) < 0 ? NULL
                                                                 : maps_find(&session->maps, name);
}

static bool refresh_providers(struct session *session, struct error *error)
{
    bool *has_changed = &session->targets.has_new_code;

    watch_listen(session->host.code_watch);
    vector_for_each(open, &session->catalog.providers) {
        bool changed = false;

        if (open->provider->refresh && !open->provider->refresh(open->self, &changed, error))
            return false;
        *has_changed |= changed;
    }
    if (!*has_changed)
        return watch_release(session->host.code_watch, error);
    *has_changed = false;
    matching_repeat(session);
    return attach_round(session, error);
}

bool session_refresh(struct session *session)
{
    stacks_refresh(session->host.stacks);
    if (!session->has_started || session->is_refreshing || session->has_failed)
        return !session->has_failed;
    session->is_refreshing = true;
    session->has_failed = !refresh_providers(session, &session->failure);
    session->is_refreshing = false;
    return !session->has_failed;
}

static void refresh_if_wanted(void *context)
{
    struct session *session = context;

    if (poll(&(struct pollfd){.fd = session->watched_fd, .events = POLLIN}, 1, 0) > 0)
        session_refresh(session);
}

static void catch_up(void *context)
{
    struct session *session = context;

    vector_for_each(open, &session->catalog.providers)
        if (open->provider->catch_up)
            open->provider->catch_up(open->self);
}

static void set_wall_clock(struct session *session)
{
    session->control.state->wall_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_now_ns();
}

static size_t largest_record(const struct session *session)
{
    size_t largest = sizeof(struct record_header) + sizeof(struct fault_record);

    for (uint32_t i = 0; i < session->script->clauses.count; i++)
        largest = MAX(largest, codegen_record_layout(session->generator, i)->size);
    return largest;
}

static bool open_shared(struct session *session, struct error *error)
{
    struct host *host = &session->host;
    struct control *control = &session->control;
    const struct map *records;

    control->state = host->map_memory(host, "state", error);
    control->claims = control->state ? host->map_memory(host, "claims", error) : NULL;
    control->drops = control->claims ? host->map_memory(host, "drops", error) : NULL;
    records = control->drops ? engine_map(session, "records", error) : NULL;
    if (!records || !ring_open(&session->ring, records->fd, records->definition.max_entries,
                               largest_record(session), error))
        return false;
    /* Only exit() wakes the loop. */
    epoll_ctl(session->events_fd, EPOLL_CTL_ADD, records->fd,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    control->claim_count = codegen_workspace_count(session->generator);
    control->meanwhile = refresh_if_wanted;
    control->catch_up = catch_up;
    control->context = session;
    set_wall_clock(session);
    session->aggregator =
        (struct aggregator){session->generator, &session->maps, control, &session->decoder};
    aggregator_open(&session->aggregator, session->script);
    return true;
}

static bool fire(struct session *session, enum dtrace_probe probe, struct error *error)
{
    return dtrace_fire(catalog_self(&session->catalog, &dtrace_provider), probe, error);
}

static void prefetch_debug_files(struct session *session)
{
    vector_for_each(target, &session->host.targets)
        vector_for_each(module, &processes_find(session->host.processes, target->pid)->modules)
            elf_prefetch_debug_file((*module)->elf);
}

void session_await_debug_files(struct session *session)
{
    /* Whoever sent SIGTERM may follow it with SIGKILL, and the report is worth more than names. */
    if (!interrupts_are_unattended())
        debuginfod_allow_waiting(&session->host);
    debuginfod_await_all();
}

/* It takes megabytes, and a later program can read it again. */
static void free_kernel_btf(struct session *session)
{
    if (session->has_lent_btf)
        return;
    btf__free(session->kernel_btf);
    session->kernel_btf = NULL;
}

bool session_start(struct session *session, const struct session_hooks *hooks, struct error *error)
{
    uint32_t starting = ACTIVITY_STARTING;

    if (hooks)
        session->hooks = *hooks;
    if (session->has_clauses && session->script->uses_user_stacks)
        prefetch_debug_files(session);
    debuginfod_forbid_waiting(&session->host);
    if (!session->has_clauses) {
        head_start_end(session);
        free_kernel_btf(session);
        return true;
    }
    targets_start(session);
    if (!open_shared(session, error) || !overhead_open(session, error) ||
        !attach_round(session, error))
        return false;
    head_start_end(session);
    if (session->settings.listen)
        free_kernel_btf(session);
    consumer_start(session);
    session->options.is_tracing = true;
    if (!fire(session, DTRACE_BEGIN, error))
        return false;
    session->control.state->opened_ns = clock_now_ns();
    /* Unless BEGIN has called exit(). */
    __atomic_compare_exchange_n(&session->control.state->activity, &starting, ACTIVITY_ACTIVE,
                                false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    return true;
}

/* Whether a watched descriptor is readable. */
static bool wait_for_events(struct session *session, uint64_t nap_ns)
{
    struct pollfd descriptors[] = {
        {.fd = session->events_fd, .events = POLLIN},
        {.fd = output_backlog(&session->output) ? session->output.fd : -1, .events = POLLOUT},
    };
    struct timespec nap = {nap_ns / NS_PER_SECOND, nap_ns % NS_PER_SECOND};
    bool needs_poll = descriptors[1].fd >= 0 || nap_ns % NS_PER_MS != 0;
    int nap_ms = needs_poll ? 0 : (int)(nap_ns / NS_PER_MS);
    struct epoll_event events[16];
    bool is_watched = false;

    if (needs_poll && ppoll(descriptors, COUNT_OF(descriptors), &nap, NULL) <= 0)
        return false;
    for (int i = epoll_wait(session->events_fd, events, COUNT_OF(events), nap_ms); i-- > 0;) {
        is_watched |= events[i].data.fd == session->watched_fd;
        session->serving.has_news |= events[i].data.fd == session->serving.listener.channel_fd;
    }
    return is_watched;
}

static bool is_due(uint64_t *due_ns, uint64_t period_ns, uint64_t now_ns)
{
    if (period_ns == 0 || now_ns < *due_ns)
        return false;
    *due_ns += period_ns * ((now_ns - *due_ns) / period_ns + 1);
    return true;
}

static bool drain_if_due(struct session *session, uint64_t now_ns, struct error *error)
{
    struct aggregator *aggregator = &session->aggregator;
    bool is_stale = now_ns > aggregator->drained_ns + session->options.aggregation_period_ns;

    if (aggregator_is_crowded(aggregator) || (is_stale && aggregator_has_news(aggregator)))
        return aggregator_drain(aggregator, error);
    return true;
}

static int next_nap_ms(const struct session *session, int last_ms, bool was_busy)
{
    uint64_t longest_ms = MIN(session->options.switch_period_ns / NS_PER_MS, LONGEST_NAP_MS);
    bool is_behind = ring_bytes_waiting(&session->ring) > session->ring.size / BUSY_FRACTION ||
                     aggregator_is_crowded(&session->aggregator);

    if (is_behind && was_busy)
        return 0;
    if (session->expects_little)
        return SLOW_NAP_MS;
    return was_busy ? SHORTEST_NAP_MS : MAX(MIN(last_ms + 1, (int)longest_ms), SHORTEST_NAP_MS);
}

static bool serve_script(struct session *session, struct schedule *schedule, uint64_t now_ns,
                         struct error *error)
{
    uint64_t work = session->consumer.record_count + session->aggregator.entry_count;

    if (!consumer_consume(session, error) || !drain_if_due(session, now_ns, error))
        return false;
    if (is_due(&schedule->status_ns, status_period_ns, now_ns)) {
        set_wall_clock(session);
        losses_report(session, false);
        overhead_check(session);
        attach_sweep(session);
    }
    work = session->consumer.record_count + session->aggregator.entry_count - work;
    schedule->nap_ms = next_nap_ms(
        session, now_ns < schedule->started_ns + eager_ns ? 0 : schedule->nap_ms, work > 0);
    return true;
}

/* Only after a quiet while, as what woke the session may take several turns. */
static int doze_ms(const struct session *session, const struct schedule *schedule)
{
    uint64_t now_ns = clock_now_ns();
    uint64_t due_ns = MIN(schedule->end_ns, now_ns + LONGEST_DOZE_MS * NS_PER_MS);
    uint64_t stirred_ns = session->has_only_slow_timers
                              ? stacks_last_prepared_ns(session->host.stacks)
                              : schedule->woken_ns;

    due_ns = MIN(due_ns, serving_due_ns(session));
    if (session->hooks.interval_ns)
        due_ns = MIN(due_ns, schedule->interval_ns);
    if (!session->may_doze || session->is_stopping || schedule->nap_ms < SLOW_NAP_MS ||
        now_ns < stirred_ns + LONGEST_DOZE_MS * NS_PER_MS)
        return schedule->nap_ms;
    return due_ns > now_ns ? (int)((due_ns - now_ns) / NS_PER_MS) + 1 : schedule->nap_ms;
}

static uint64_t next_wait_ns(const struct session *session, const struct schedule *schedule)
{
    uint64_t wait_ns = doze_ms(session, schedule) * NS_PER_MS;
    bool is_eager = session->has_clauses && !session->expects_little &&
                    clock_now_ns() < schedule->started_ns + eager_ns;

    return is_eager ? MIN(wait_ns, eager_nap_ns) : wait_ns;
}

static bool turn(struct session *session, struct schedule *schedule, struct error *error)
{
    const struct session_hooks *hooks = &session->hooks;
    bool was_woken = wait_for_events(session, next_wait_ns(session, schedule));
    uint64_t now_ns = clock_now_ns();

    if (was_woken)
        schedule->woken_ns = now_ns;
    targets_turn(session);
    if (is_due(&schedule->refresh_ns, refresh_period_ns, now_ns) || was_woken ||
        session->is_stopping)
        session_refresh(session);
    if (is_due(&schedule->anchor_ns, anchor_period_ns, now_ns) && !session->is_stopping)
        attach_renew_anchors(session);
    if ((hooks->turn && !hooks->turn(hooks->context, error)) ||
        (session->has_clauses && !serve_script(session, schedule, now_ns, error)) ||
        !serving_turn(session, error))
        return false;
    session->is_stopping |= now_ns >= schedule->end_ns;
    if (hooks->interval && is_due(&schedule->interval_ns, hooks->interval_ns, now_ns) &&
        !session->is_stopping && !interrupts_count() && !hooks->interval(hooks->context, error))
        return false;
    session_send(session);
    return true;
}

static bool should_end(const struct session *session)
{
    return session->is_stopping || session->has_failed || session->output.failure ||
           interrupts_count() > 0 ||
           (session->has_clauses && control_activity(&session->control) == ACTIVITY_EXITING);
}

static bool loop(struct session *session, struct error *error)
{
    uint64_t now_ns = clock_now_ns();
    struct schedule schedule = {
        .nap_ms = session->has_clauses ? 0 : LONGEST_NAP_MS,
        .started_ns = now_ns,
        .woken_ns = now_ns,
        .refresh_ns = now_ns + refresh_period_ns,
        .anchor_ns = now_ns + anchor_period_ns,
        .status_ns = now_ns + status_period_ns,
        .interval_ns = now_ns + session->hooks.interval_ns,
        .end_ns =
            session->settings.duration_ns ? now_ns + session->settings.duration_ns : UINT64_MAX,
    };

    /* What BEGIN prints comes before anything that a child does. */
    if (session->has_clauses && !consumer_consume(session, error))
        return false;
    session_send(session);
    if (!should_end(session))
        targets_release(session);
    while (!should_end(session) || targets_need_time(session))
        if (!turn(session, &schedule, error))
            return false;
    if (session->has_failed)
        *error = session->failure;
    return !session->has_failed;
}

static void announce_exits(struct session *session)
{
    if (session->options.style.is_quiet || !session->settings.tells_exits)
        return;
    vector_for_each(target, &session->host.targets)
        if (target->has_exited)
            notice(&session->notifier, "pid %d has exited", target->pid);
}

static bool finish(struct session *session, struct error *error)
{
    struct state *state = session->control.state;

    __sync_val_compare_and_swap(&state->closed_ns, 0, clock_now_ns());
    __atomic_store_n(&state->activity, ACTIVITY_EXITING, __ATOMIC_SEQ_CST);
    /* Firings in flight are answered while they settle, unless that is what has failed. */
    if (session->has_failed)
        listener_stop(&session->host);
    control_settle(&session->control, &session->aggregator.fence);
    listener_stop(&session->host);
    stacks_refresh(session->host.stacks);
    overhead_advise(session);
    attach_undo(session);
    session_await_debug_files(session);
    /* The ring is emptied first, so that END finds room. */
    if (!consumer_consume_all(session, error))
        return false;
    announce_exits(session);
    if (!fire(session, DTRACE_END, error) || !consumer_consume_all(session, error) ||
        !consumer_finish(session, error) || !aggregator_drain(&session->aggregator, error))
        return false;
    losses_report(session, true);
    targets_report(session);
    session_flush(session);
    return output_check(&session->output, error);
}

void session_stop(struct session *session)
{
    session->is_stopping = true;
}

bool session_run(struct session *session, struct error *error)
{
    const struct session_hooks *hooks = &session->hooks;
    struct error later;

    session->is_looping = true;

    bool succeeded = loop(session, error);

    serving_close(session);
    follower_hurry(session->host.follower);
    targets_turn(session);
    session->is_stopping = true;
    succeeded = succeeded && (!hooks->ending || hooks->ending(hooks->context, error));
    session->is_looping = false;
    if (!session->has_clauses) {
        attach_undo(session);
        return succeeded;
    }
    /* What has been gathered is worth having, whatever went wrong. */
    return finish(session, succeeded ? error : &later) && succeeded;
}
