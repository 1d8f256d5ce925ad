/* See workers.h. A fork of a tracked process needs nothing but to be noticed. */
#include "languages/php/heap/workers.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "inject/ptracer.h"
#include "inject/reclaimer.h"
#include "languages/php/provider/obstacles.h"
#include "languages/php/zend/tables.h"

#define STARTUP_NS (5 * NS_PER_SECOND)
#define SETTLE_INTERVAL_NS (50 * NS_PER_MS)

enum {
    NAMED_FAILURES = 5,
};

extern const struct blob embedded_agent_zendmm;

static size_t drain(void *context, bool *expects_more)
{
    struct php_workers *workers = context;
    size_t count = 0;

    *expects_more = false;
    vector_for_each(link, &workers->live_links)
        count += php_heap_link_drain(*link);
    return count;
}

void php_workers_open(struct php_workers *workers, struct host *host,
                      const struct leaks_options *options)
{
    *workers = (struct php_workers){host, options, .reclaimer = -1};
    workers->drainer = (struct drainer){&workers->lock, drain, workers};
    drainer_init_lock(&workers->lock);
}

struct php_worker *php_workers_find(const struct php_workers *workers, pid_t pid)
{
    for (size_t i = workers->all.count; i-- > 0;)
        if (workers->all.items[i]->pid == pid)
            return workers->all.items[i];
    return NULL;
}

static struct php_worker *find_running(const struct php_workers *workers, pid_t pid)
{
    struct php_worker *worker = php_workers_find(workers, pid);

    return worker && worker->process ? worker : NULL;
}

static struct php_heap_link *find_link(const struct php_workers *workers,
                                       const struct process_image *image)
{
    vector_for_each(link, &workers->live_links)
        if (process_image_equals(&(*link)->image, image))
            return *link;
    return NULL;
}

static struct php_heap_link *add_link(struct php_workers *workers, const struct process *process,
                                      const struct process_image *image, struct error *error)
{
    struct php_heap_link *link = memory_alloc(sizeof(*link));

    *link = (struct php_heap_link){workers->options, *image, workers->links_made << PHP_LINK_SHIFT};
    if (!php_heap_link_open(link, process, error)) {
        free(link);
        return NULL;
    }
    workers->links_made++;
    reclaimer_add(workers->reclaimer, &link->shared, 0);
    *table_put(&workers->links, &link->stack_base, sizeof(link->stack_base)) = link;
    pthread_mutex_lock(&workers->lock);
    vector_push(&workers->live_links, link);
    pthread_mutex_unlock(&workers->lock);
    return link;
}

/* A link lasts while a process runs with it, and its names while a worker is in the report. */
static void review_link(struct php_workers *workers, struct php_heap_link *link)
{
    bool is_needed = false;

    vector_for_each(worker, &workers->all) {
        if ((*worker)->link == link && (*worker)->process)
            return;
        is_needed |= (*worker)->link == link;
    }
    pthread_mutex_lock(&workers->lock);
    vector_remove(&workers->live_links, link);
    pthread_mutex_unlock(&workers->lock);
    php_heap_link_retire(link);
    if (is_needed)
        return;
    workers->partial_requests += link->partial_requests;
    workers->untracked_requests += link->untracked_requests;
    table_remove(&workers->links, &link->stack_base, sizeof(link->stack_base));
    php_heap_link_close(link);
    free(link);
}

static void identify(struct php_workers *workers, struct php_worker *worker)
{
    struct php_heap_identity identity;

    if (worker->sender ||
        !process_read(worker->process, worker->installation.identity, &identity, sizeof(identity)))
        return;
    pthread_mutex_lock(&workers->lock);
    worker->sender = php_heap_link_identify(worker->link, &identity);
    pthread_mutex_unlock(&workers->lock);
}

/* A new program has all its settings once it runs a request, or has had time to start. */
static void look_for_jit(struct php_worker *worker)
{
    struct php_heap_link *link = worker->link;
    struct php_runtime runtime;
    struct error ignored;

    if (link->knows_settings || !php_runtime_open(&runtime, worker->process, &ignored) ||
        !(php_tables_request_is_running(&runtime) ||
          clock_now_ns() > link->opened_ns + STARTUP_NS) ||
        !process_refresh(worker->process, &ignored))
        return;
    link->knows_settings = true;
    link->memory->has_jit = php_obstacles_read_jit(&runtime) >= PHP_JIT_FUNCTIONS;
}

static bool take(struct php_workers *workers, struct process *process, struct error *error)
{
    struct php_worker worker = {process->pid, .process = process};
    struct process_image image;
    pid_t parent;

    errno = ESRCH;
    if (!process_image_read(process->directory, &image, &parent))
        return error_set_errno(error, "can't read process %d", process->pid);
    worker.link = find_link(workers, &image);
    if (!worker.link ||
        !php_install_find(worker.link, &workers->agent, process, &worker.installation)) {
        if (!php_install_check(process, error) ||
            (!worker.link && !(worker.link = add_link(workers, process, &image, error))))
            return false;
        if (!php_install(worker.link, &workers->agent, process, &worker.installation, error)) {
            review_link(workers, worker.link);
            return false;
        }
    }
    memcpy(worker.name, process->name, sizeof(worker.name));
    vector_push(&workers->all, memcpy(memory_alloc(sizeof(worker)), &worker, sizeof(worker)));
    identify(workers, vector_last(&workers->all));
    look_for_jit(vector_last(&workers->all));
    return true;
}

static bool is_new_php(const struct php_workers *workers, const struct followed *followed)
{
    return followed && followed->process && !find_running(workers, followed->pid) &&
           php_runtime_module(followed->process);
}

static void report_untracked(struct php_workers *workers, pid_t pid, const struct error *error)
{
    if (error->number != ESRCH && workers->losses.processes++ < NAMED_FAILURES)
        notice(workers->host->notifier, "the PHP heap of process %d is not tracked: %s", pid,
               error->message);
}

static void read_figures(struct php_worker *worker)
{
    const struct php_heap_sender *shared = worker->sender ? worker->sender->shared : NULL;
    struct runtime_figures *figures = &worker->figures;
    struct php_heap_found found;

    if (shared && shared->has_ended) {
        *figures = (struct runtime_figures){shared->used_bytes, shared->committed_bytes};
    } else if ((shared || !worker->sender) &&
               process_read(worker->process, worker->installation.found, &found, sizeof(found))) {
        process_read(worker->process, (uintptr_t)(found.heap + PHP_HEAP_USED_WORD), &figures->used,
                     sizeof(figures->used));
        process_read(worker->process, (uintptr_t)(found.heap + found.committed_word),
                     &figures->committed, sizeof(figures->committed));
    }
}

void php_workers_freeze(struct php_workers *workers, struct php_worker *worker)
{
    identify(workers, worker);
    read_figures(worker);
    pthread_mutex_lock(&workers->lock);
    php_heap_link_settle(worker->link, &workers->losses);
    if (worker->sender)
        php_sender_freeze(worker->sender);
    pthread_mutex_unlock(&workers->lock);
}

/* What a pool's worker held at its end says nothing. */
static void dismiss(struct php_workers *workers, pid_t pid, bool stays_in_report)
{
    struct php_worker *worker = find_running(workers, pid);

    if (!worker)
        return;

    struct php_heap_link *link = worker->link;

    php_workers_freeze(workers, worker);
    worker->process = NULL;
    if (worker->sender) {
        pthread_mutex_lock(&workers->lock);
        php_heap_link_release(link, worker->sender);
        pthread_mutex_unlock(&workers->lock);
    }
    if (stays_in_report && worker->sender && !live_heap_is_empty(&worker->sender->live_heap)) {
        php_heap_link_keep_names(link, worker->sender);
    } else {
        vector_remove(&workers->all, worker);
        php_sender_free(worker->sender);
        free(worker);
    }
    review_link(workers, link);
}

static void on_executed(void *context, struct followed *followed, const struct error *failure)
{
    struct php_workers *workers = context;
    struct error error;

    (void)failure;
    if (!followed->is_held)
        vector_push(&workers->newcomers, followed->pid);
    else if (is_new_php(workers, followed) && !take(workers, followed->process, &error))
        report_untracked(workers, followed->pid, &error);
}

static void on_forked(void *context, const struct followed *parent, struct followed *child)
{
    struct php_workers *workers = context;

    (void)parent;
    vector_push(&workers->newcomers, child->pid);
}

static bool is_reported_after_its_end(const struct php_workers *workers,
                                      const struct followed *followed)
{
    return followed->is_target || (workers->options->command && !followed->is_fork);
}

/* Apache unloads PHP and loads it again. A script's unloading may be told only after its exit. */
static void on_remapped(void *context, struct followed *followed)
{
    struct php_workers *workers = context;
    struct php_worker *worker = find_running(workers, followed->pid);
    struct php_installation installation;

    if (worker && php_install_find(worker->link, &workers->agent, worker->process, &installation))
        return;
    dismiss(workers, followed->pid, is_reported_after_its_end(workers, followed));
    vector_push(&workers->newcomers, followed->pid);
}

static void on_replaced(void *context, struct followed *followed)
{
    dismiss(context, followed->pid, false);
}

static void on_exited(void *context, struct followed *followed)
{
    dismiss(context, followed->pid, is_reported_after_its_end(context, followed));
}

/* Holding a command's process takes the follower's turns, in which it may go. */
static bool take_pid(struct php_workers *workers, pid_t pid, struct error *error)
{
    struct host *host = workers->host;
    struct followed *followed = follower_find(host->follower, pid);

    if (!followed || !followed->process || !process_refresh(followed->process, error) ||
        !is_new_php(workers, followed))
        return true;

    struct process *process = followed->process;
    bool must_hold = followed->is_traced && !followed->is_held;

    process_hold(process);

    bool ok =
        (!must_hold || ptracer_hold(host->ptracer, pid, error)) &&
        (!is_new_php(workers, follower_find(host->follower, pid)) || take(workers, process, error));

    if (must_hold)
        ptracer_release(host->ptracer, pid);
    ok = ok || process_has_gone(process, error);
    process_release(process);
    return ok;
}

static void take_newcomers(struct php_workers *workers)
{
    struct error error;

    for (size_t i = 0; i < workers->newcomers.count; i++) {
        pid_t pid = workers->newcomers.items[i];

        if (!take_pid(workers, pid, &error))
            report_untracked(workers, pid, &error);
    }
    workers->newcomers.count = 0;
}

static int compare_ages(const void *left, const void *right)
{
    return ORDER((*(struct followed *const *)left)->process->start_time,
                 (*(struct followed *const *)right)->process->start_time);
}

/*
 * Parents go first, so that a worker which is forked meanwhile has the agent. This may run in a
 * listener, which can't hold a command's process: that one waits for the first turn.
 */
bool php_workers_start(struct php_workers *workers, struct error *error)
{
    struct follower *follower = workers->host->follower;
    struct followed_list present = {0};
    bool ok = agent_open(&workers->agent, "zendmm", &embedded_agent_zendmm, NULL, error);

    if (!ok)
        return false;
    workers->reclaimer = reclaimer_start();
    drainer_start(&workers->drainer);
    vector_for_each(followed, &follower->all)
        if (is_new_php(workers, *followed))
            vector_push(&present, *followed);
    vector_sort(&present, compare_ages);
    for (size_t i = 0; ok && i < present.count; i++) {
        const struct followed *followed = present.items[i];

        if (followed->is_traced && !followed->is_held)
            vector_push(&workers->newcomers, followed->pid);
        else if (take(workers, followed->process, error) || !process_is_alive(followed->process))
            continue;
        else if (followed->is_target && !workers->options->finds_holders)
            ok = false;
        else
            report_untracked(workers, followed->pid, error);
    }
    vector_close(&present);
    follower_listen(follower,
                    &(struct follower_listener){workers, .forked = on_forked,
                                                .replaced = on_replaced, .executed = on_executed,
                                                .remapped = on_remapped, .exited = on_exited});
    return ok;
}

static void settle(struct php_workers *workers)
{
    vector_for_each(worker, &workers->all) {
        if ((*worker)->process) {
            identify(workers, *worker);
            look_for_jit(*worker);
        }
    }
    pthread_mutex_lock(&workers->lock);
    vector_for_each(link, &workers->live_links) {
        php_heap_link_settle(*link, &workers->losses);
        php_heap_link_drop_strays(*link);
    }
    pthread_mutex_unlock(&workers->lock);
    workers->next_settle_ns = clock_now_ns() + SETTLE_INTERVAL_NS;
}

void php_workers_settle(struct php_workers *workers)
{
    settle(workers);
    vector_for_each(worker, &workers->all)
        if ((*worker)->process)
            read_figures(*worker);
}

void php_workers_turn(struct php_workers *workers)
{
    take_newcomers(workers);
    if (clock_now_ns() >= workers->next_settle_ns)
        settle(workers);
}

static void leave(struct php_workers *workers, struct php_worker *worker)
{
    struct stopped stopped = {0};
    struct error error;
    bool ok = stopped_open(&stopped, worker->process, &error);

    php_workers_freeze(workers, worker);
    if (!(ok && php_install_undo(worker->link, &stopped, &worker->installation, &error)) &&
        !process_has_gone(worker->process, &error))
        notice(workers->host->notifier, "the agent stays in process %d, switched off: %s",
               worker->pid, error.message);
    stopped_close(&stopped);
}

/* A command is about to be killed, and keeps its agent. */
void php_workers_stop(struct php_workers *workers)
{
    follower_unlisten(workers->host->follower, workers);
    if (!workers->options->command)
        take_newcomers(workers);
    vector_for_each(link, &workers->live_links)
        vector_for_each(patches, &(*link)->patches)
            patches_close(patches);
    vector_for_each(worker, &workers->all) {
        if ((*worker)->process && workers->options->command)
            php_workers_freeze(workers, *worker);
        else if ((*worker)->process)
            leave(workers, *worker);
        (*worker)->process = NULL;
    }
    drainer_stop(&workers->drainer);
}

void php_workers_close(struct php_workers *workers)
{
    php_workers_stop(workers);
    table_for_each(entry, &workers->links) {
        php_heap_link_close(entry->value);
        free(entry->value);
    }
    vector_for_each(worker, &workers->all) {
        php_sender_free((*worker)->sender);
        free(*worker);
    }
    table_close(&workers->links);
    vector_close(&workers->all);
    vector_close(&workers->newcomers);
    vector_close(&workers->live_links);
    file_close(&workers->reclaimer);
    agent_close(&workers->agent);
    pthread_mutex_destroy(&workers->lock);
}
