/* See selected.h. */
#include "engine/engine.h"

#include <unistd.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/interrupts.h"
#include "base/units.h"
#include "languages/language.h"
#include "process/children.h"

#define MAP_NAME "selected_processes"
#define RUNTIME_CHECK_NS (20 * NS_PER_MS)

enum {
    MOST_NOTICES = 100, /* about single processes. The totals count the rest */
};

static void publish(const struct session *session, const struct followed *followed)
{
    int fd = session->selected.map_fd;

    if (fd >= 0 && followed->is_worker && !followed->has_exited)
        bpf_map_update_elem(fd, &followed->pid, &(uint8_t){1}, BPF_ANY);
    else if (fd >= 0)
        bpf_map_delete_elem(fd, &followed->pid);
}

static void on_forked(void *context, const struct followed *parent, struct followed *child)
{
    (void)parent;
    publish(context, child);
}

static void on_executed(void *context, struct followed *followed, const struct error *failure)
{
    (void)failure;
    publish(context, followed);
}

static void on_exited(void *context, struct followed *followed)
{
    publish(context, followed);
}

size_t selected_count(const struct session *session)
{
    size_t count = 0;

    vector_for_each(followed, &session->host.follower->all)
        count += (*followed)->is_worker;
    return count;
}

bool selected_open(struct session *session, struct error *error)
{
    const struct session_settings *settings = &session->settings;
    struct follower *follower = session->host.follower;
    struct process_ids all = {0};
    struct text options = {0};

    process_list_all(&all);
    if (all.count == 0) {
        error_set(error, "/proc does not list the processes of sonde's pid namespace");
        return error_fix(error, "Mount a /proc of its own.");
    }
    vector_close(&all);
    session->selected = (struct selected){
        {&settings->selection, languages_name_program}, .map_fd = -1, .opened_ns = clock_now_ns()};
    follower_listen(follower,
                    &(struct follower_listener){session, .forked = on_forked,
                                                .executed = on_executed, .exited = on_exited});
    follower_select(follower, &session->selected.selector);
    selected_turn(session);
    selection_describe(&settings->selection, &options);
    if (selected_count(session) == 0)
        notice(&session->notifier, "no process matches %s%s. 'sonde ps' lists what runs here",
               options.bytes, settings->is_listing ? "" : " yet; waiting for one");
    text_close(&options);
    return true;
}

bool session_await_selected(struct session *session)
{
    struct selected *selected = &session->selected;
    uint64_t duration_ns = session->settings.duration_ns ?: UINT64_MAX;
    struct error ignored; /* the run will meet it again */

    if (session->settings.is_listing)
        return false;
    if (!selected->has_waited && selected_count(session) > 0)
        notice(&session->notifier, "waiting for a selected process whose language sonde can ask");
    selected->has_waited = true;
    clock_sleep_ns(RUNTIME_CHECK_NS);
    targets_turn(session);
    serving_turn(session, &ignored);
    return !interrupts_count() && clock_now_ns() - selected->opened_ns < duration_ns;
}

static void check_runtime(struct session *session, struct stand_in *stand_in)
{
    struct process *process = stand_in->followed->process;

    stand_in->runtime_check_ns = 0;
    for_each_language(language) {
        if (!language->has_started || !language->recognize(process))
            continue;
        if (!language->has_started(process)) {
            stand_in->runtime_check_ns = clock_now_ns() + RUNTIME_CHECK_NS;
            return;
        }
        stand_in->may_take_agent = stand_in->has_new_code = session->targets.has_new_code = true;
        stand_in->agent_pid = process->pid;
        stand_in->is_late =
            (session->has_started || session->selected.has_waited) && !stand_in->has_told_lateness;
        stand_in->ready_ns = 0;
    }
}

void selected_turn(struct session *session)
{
    struct host *host = &session->host;
    uint64_t now_ns = clock_now_ns();

    host->targets.count = 0;
    vector_for_each(stand_in, &session->targets.stand_ins) {
        const struct followed *followed = stand_in->followed;

        if (stand_in->due_ns)
            continue;
        if (!stand_in->agent_pid && (!followed->is_fork || followed->is_heir) &&
            stand_in->runtime_check_ns && now_ns >= stand_in->runtime_check_ns)
            check_runtime(session, stand_in);
        vector_push_in(host->arena, &host->targets,
                       {followed->pid, .takes_no_agent = !stand_in->may_take_agent ||
                                                         stand_in->agent_pid != followed->pid});
    }
}

/* Since its fork, which errs on the long side, as when it ran its program is not known as well. */
static uint64_t unobserved_ns(const struct session *session, const struct stand_in *stand_in)
{
    uint64_t tick_ns = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    uint64_t now_ns = clock_now_ns();
    uint64_t age_ns =
        clock_read_ns(CLOCK_BOOTTIME) - (stand_in->followed->process->start_time - 1) * tick_ns;
    uint64_t began_ns = now_ns - MIN(age_ns, now_ns - session->selected.opened_ns);

    return stand_in->ready_ns - MIN(began_ns, stand_in->ready_ns);
}

static void tell_lateness(struct session *session, struct stand_in *stand_in)
{
    const struct followed *followed = stand_in->followed;
    uint64_t gap_ns = unobserved_ns(session, stand_in);
    struct arena arena = {0};

    stand_in->has_told_lateness = true;
    session->selected.unobserved_ns += gap_ns;
    if (!followed->is_fork && session->selected.notice_count++ < MOST_NOTICES)
        notice(&session->notifier, "tracing pid %d (%s); any calls in its first %s were missed",
               followed->pid, string_escaped(&arena, followed->process->name),
               units_format_duration(gap_ns).string);
    arena_close(&arena);
}

void selected_note_untraced(struct session *session, struct stand_in *stand_in)
{
    stand_in->ready_ns = clock_now_ns();
    session->selected.unobserved_ns += unobserved_ns(session, stand_in);
}

void selected_note_round(struct session *session)
{
    struct host *host = &session->host;
    struct error ignored;

    if (session->selected.map_fd < 0 && host->uses_map(host, MAP_NAME)) {
        session->selected.map_fd = host->map_fd(host, MAP_NAME, &ignored);
        vector_for_each(followed, &host->follower->all)
            publish(session, *followed);
    }
    vector_for_each(stand_in, &session->targets.stand_ins) {
        if (!stand_in->due_ns && !stand_in->ready_ns)
            stand_in->ready_ns = clock_now_ns();
        if (stand_in->has_late_probes && !stand_in->has_told_lateness)
            tell_lateness(session, stand_in);
    }
}

void selected_note_refusal(struct session *session, pid_t pid, const char *reason)
{
    session->selected.refused_count++;
    if (session->selected.notice_count++ < MOST_NOTICES)
        notice(&session->notifier, "going on without pid %d: %s", pid, reason);
}
