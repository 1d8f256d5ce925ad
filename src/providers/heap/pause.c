/* See pause.h. */
#include "providers/heap/pause.h"

#include "base/clock.h"
#include "base/procfs.h"
#include "base/units.h"

/* For the estimate that comes before a pause. */
#define STOP_NS (5 * NS_PER_MS)
#define COPY_NS_PER_KIB 30
#define SEARCH_NS_PER_KIB 6000

#define CONSISTENCY_TIMEOUT_NS (20 * NS_PER_SECOND)
#define INCONSISTENT "HEAP_INCONSISTENT"

struct pause {
    const struct paused_search *search;
    struct stopped stopped;
    uint64_t stop_ns;  /* when the present stop began */
    uint64_t total_ns; /* of those before it */
};

static uint64_t anonymous_kib(const struct process *process)
{
    return procfs_number("\nRssAnon:", 0, "%s/status", process->memory_directory);
}

/* The error has the reason why there is no copy. */
static bool accept_pause(const struct paused_search *search, struct error *error)
{
    struct units_label pause = units_format_duration(
        STOP_NS + (search->search_ns ?: anonymous_kib(search->process) * SEARCH_NS_PER_KIB));

    error_prefix(error, "process %d can't be copied safely", search->process->pid);
    error->tag = PAUSE_NOT_ALLOWED;
    if (!search->options->allows_pause)
        return error_fix(error,
                         "Add --allow-pause to search it in place, which stops it for about %s.",
                         pause.string);
    notice(search->notifier, "%s; searching it in place stops it for about %s", error->message,
           pause.string);
    return true;
}

static bool check_copy(const struct paused_search *search, struct copy *copy, struct error *error)
{
    const struct process *process = search->process;

    if (search->obstacle)
        return error_set(error, "%s", search->obstacle);
    if (!copy_check(copy, process, error))
        return false;
    if (*search->announced == process->pid)
        return true;
    notice(search->notifier, "--holders will stop process %d for about %s, to copy it%s%s",
           process->pid,
           units_format_duration(STOP_NS + anonymous_kib(process) * COPY_NS_PER_KIB).string,
           search->heap ? " for its " : "", search->heap ?: "");
    return true;
}

bool pause_announce(const struct paused_search *search, struct error *error)
{
    struct copy copy = {0};
    bool can_copy = check_copy(search, &copy, error);
    bool ok = can_copy || accept_pause(search, error);

    *search->announced = can_copy ? search->process->pid : 0;
    copy_close(&copy, search->process, error);
    return ok;
}

static void resume(struct pause *pause)
{
    if (!pause->stopped.process)
        return;
    stopped_close(&pause->stopped);
    pause->total_ns += clock_now_ns() - pause->stop_ns;
}

static bool is_consistent(const struct paused_search *search, const struct stopped *stopped)
{
    return !search->is_consistent || search->is_consistent(search->context, stopped);
}

static bool stop(struct pause *pause, const struct copy *copy, struct error *error)
{
    const struct paused_search *search = pause->search;
    uint64_t deadline_ns = clock_now_ns() + CONSISTENCY_TIMEOUT_NS;

    for (uint64_t rest_ns = NS_PER_MS; clock_now_ns() < deadline_ns; clock_sleep_ns(NS_PER_MS)) {
        if (!is_consistent(search, NULL) && process_is_alive(search->process))
            continue;
        if (search->prepare)
            search->prepare(search->context);
        pause->stop_ns = clock_now_ns();
        if (!stopped_open(&pause->stopped, search->process, error))
            return false;
        if (is_consistent(search, &pause->stopped))
            return !search->note_stop ||
                   search->note_stop(search->context, &pause->stopped, copy, error);
        resume(pause);

        /* Stops that come to nothing must stay few. */
        clock_sleep_ns(rest_ns);
        rest_ns += rest_ns / 2;
    }
    error_set(error, "its heap was being changed at every look, for %s",
              units_format_duration(CONSISTENCY_TIMEOUT_NS).string);
    error->tag = INCONSISTENT;
    return error_fix(error, "Try again when it collects less.");
}

static bool finish_pause(struct pause *pause, bool ok)
{
    resume(pause);
    if (ok)
        notice(pause->search->notifier, "process %d was stopped for %s",
               pause->search->process->pid, units_format_duration(pause->total_ns).string);
    return ok;
}

static bool make_copy(struct pause *pause, struct copy *copy, struct error *error)
{
    return finish_pause(pause, check_copy(pause->search, copy, error) && stop(pause, copy, error) &&
                                   copy_make(copy, &pause->stopped, error));
}

static bool search_copy(const struct paused_search *search, struct copy *copy, struct error *error)
{
    struct process *child = copy_find(copy, search->process, error);
    bool ok = child && search->search(search->context, child, error);

    /* What can't be read looks empty. */
    if (child && !process_is_alive(child))
        ok = error_set(error, "its copy was killed");
    process_release(child);
    return ok;
}

static bool search_in_place(struct pause *pause, struct error *error)
{
    const struct paused_search *search = pause->search;

    return finish_pause(pause, stop(pause, NULL, error) &&
                                   search->search(search->context, search->process, error));
}

bool pause_and_search(const struct paused_search *search)
{
    struct pause pause = {search};
    struct copy copy = {0};
    struct error error;
    pid_t pid = search->process->pid;
    bool ok = make_copy(&pause, &copy, &error)
                  ? search_copy(search, &copy, &error)
                  : !error_has_tag(&error, INCONSISTENT) && accept_pause(search, &error) &&
                        search_in_place(&pause, &error);

    if (!ok && process_is_alive(search->process))
        notice(search->notifier, "no holders for process %d: %s. %s", pid, error.message,
               error.fix);
    if (!copy_close(&copy, search->process, &error))
        notice(search->notifier, "the copy of process %d stays as a zombie: %s", pid,
               error.message);
    return ok;
}
