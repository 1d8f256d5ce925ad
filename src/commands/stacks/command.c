/*
 * sonde stacks. For a moment, each thread notes its stack as it leaves a CPU and while it is on
 * one, and those that stay asleep are walked from outside. The latest views are the report.
 */
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "commands/command.h"
#include "commands/stacks/groups.h"
#include "process/children.h"
#include "process/follower.h"

#define WATCH_NS (20 * NS_PER_MS)

struct settings {
    bool shows_native;
    bool lists_all;
    bool as_json;
};

struct sighting {
    struct seen_thread thread;
    struct thread_view view;
};

struct snapshot {
    struct host *host;
    struct thread_views views;
    struct thread_names names;
    struct thread_groups groups;
    VECTOR(struct sighting) sightings;
};

static const struct extra_subroutine subroutines[] = {
    {"thread_view_is_wanted", 1},
    {"thread_view_note", 2},
    {"stack_walk_whole", 0},
};

static const struct session_source source = {
    "sched:::off-cpu /thread_view_is_wanted(pid)/ { thread_view_note(stack_walk_whole(), 0); }\n"
    "profile:::profile-997 /thread_view_is_wanted(pid)/ { thread_view_note(stack_walk_whole(), 1); "
    "}\n",
};

static bool is_viewed(const struct followed *followed)
{
    return followed->is_related && followed->process && followed->pid != getpid();
}

static bool watch_processes(struct snapshot *snapshot, struct error *error)
{
    struct host *host = snapshot->host;
    int fd = host->map_fd(host, "viewed_processes", error);

    if (fd < 0)
        return false;
    follower_widen(host->follower, FOLLOW_DESCENDANTS);
    vector_for_each(followed, &host->follower->all)
        if (is_viewed(*followed))
            stacks_follow(host->stacks, (*followed)->process);
    vector_for_each(followed, &host->follower->all)
        if (is_viewed(*followed))
            bpf_map_update_elem(fd, &(*followed)->pid, &(uint8_t){1}, BPF_ANY);
    vector_for_each(followed, &host->follower->all)
        if (is_viewed(*followed))
            thread_views_add_sleepers(&snapshot->views, (*followed)->process);
    return true;
}

static uint64_t request_age_ns(const struct thread_view *view)
{
    double start;
    double now_ns = (double)clock_read_ns(CLOCK_REALTIME);

    memcpy(&start, &view->request_start, sizeof(start));
    start *= NS_PER_SECOND;
    return view->uri[0] && start > 0 && start < now_ns ? (uint64_t)(now_ns - start) : 0;
}

static void sight_process(struct snapshot *snapshot, struct process *process)
{
    struct arena *arena = &snapshot->groups.arena;
    struct process_ids threads = {0};

    process_list_threads(process, &threads);
    vector_for_each(tid, &threads) {
        struct thread_view view = {0};

        thread_views_get(&snapshot->views, *tid, &view);

        const char *name = thread_names_get(&snapshot->names, process, *tid, view.name);
        struct seen_thread thread = {process->pid, *tid, arena_string(arena, name),
                                     view.uri[0] ? arena_string(arena, view.uri) : NULL,
                                     request_age_ns(&view)};

        vector_push(&snapshot->sightings, (struct sighting){thread, view});
    }
    snapshot->groups.process_count += threads.count > 0;
    vector_close(&threads);
}

static bool take_snapshot(void *context, struct error *error)
{
    struct snapshot *snapshot = context;

    (void)error;
    vector_for_each(followed, &snapshot->host->follower->all) {
        if (!is_viewed(*followed))
            continue;
        thread_views_add_sleepers(&snapshot->views, (*followed)->process);
        sight_process(snapshot, (*followed)->process);
    }
    return true;
}

static bool trace(struct session *session, struct snapshot *snapshot, struct error *error)
{
    const struct session_script script = {&source, 1, .subroutines = subroutines,
                                          .subroutine_count = COUNT_OF(subroutines)};
    const struct session_hooks hooks = {snapshot, .ending = take_snapshot};

    thread_views_define_constants(snapshot->host);
    snapshot->host->define_constant(snapshot->host, THREAD_VIEWS_SHOW_LOCKS, true);
    return session_set_option(session, "quiet", NULL, error) &&
           session_compile(session, &script, error) && session_start(session, &hooks, error) &&
           thread_views_open(&snapshot->views, snapshot->host, error) &&
           watch_processes(snapshot, error) && session_run(session, error);
}

static bool report(struct session *session, const struct settings *settings,
                   struct snapshot *snapshot, struct error *error)
{
    struct thread_groups *groups = &snapshot->groups;
    struct text text = {0};

    if (snapshot->sightings.count == 0 && snapshot->host->selection) {
        error_set(error, "no running process is selected");
        return error_fix(error, "sonde ps lists the names and containers.");
    }
    if (snapshot->sightings.count == 0)
        return error_set(error, "no thread was found: the target has exited, or /proc belongs to "
                                "another pid namespace");
    groups->shows_native = settings->shows_native;
    groups->lists_all = settings->lists_all;
    vector_for_each(each, &snapshot->sightings)
        thread_groups_add(groups, snapshot->host->stacks, &each->thread, &each->view);
    thread_groups_sort(groups);
    (settings->as_json ? thread_groups_write_json : thread_groups_write_text)(groups, &text);
    session_write(session, text_string(&text), text.length);
    text_close(&text);
    return true;
}

static bool run(struct invocation *invocation, struct error *error)
{
    struct session_settings *wanted = &invocation->session;

    if (wanted->listen)
        return command_misused(invocation, error, "stacks takes one look, so it has no --listen");
    if ((wanted->pids.count == 0 && !selection_is_given(&wanted->selection)) ||
        wanted->commands.count > 0)
        return command_misused(
            invocation, error,
            "say which running process, with -p PID, --name, --unit, --cgroup or --container");
    wanted->duration_ns = MAX(wanted->duration_ns, WATCH_NS);
    wanted->following = FOLLOWING_FAMILY;

    struct session *session = session_open(wanted, error);
    struct snapshot snapshot = {session ? session_host(session) : NULL};
    bool ok = session && trace(session, &snapshot, error) &&
              report(session, invocation->settings, &snapshot, error);

    vector_close(&snapshot.sightings);
    thread_groups_close(&snapshot.groups);
    thread_names_close(&snapshot.names);
    session_close(session);
    return ok;
}

#define FIELD(name) offsetof(struct settings, name)

static const struct command_option options[] = {
    {"all", 0, OPTION_FLAG, FIELD(lists_all), NULL, "list every thread of a group"},
    {"native", 0, OPTION_FLAG, FIELD(shows_native), NULL,
     "also show the frames of a language's runtime"},
    {"json", 0, OPTION_FLAG, FIELD(as_json), NULL, "write one JSON object"},
    {0},
};

const struct command stacks_command = {
    .name = "stacks",
    .summary = "show what every thread is doing now, with like threads grouped",
    .details = "A target's descendants are shown with it. No thread is stopped or woken.\n"
               "\n"
               "Examples:\n"
               "  sonde stacks -p PID\n"
               "  sonde stacks --unit shop.service\n"
               "  sonde stacks -p FPM_MASTER --json\n",
    .traces = true,
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};
