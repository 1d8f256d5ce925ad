/* See tracee.h. */
#include "languages/php/provider/tracee.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "inject/room.h"
#include "languages/php/provider/mappings.h"
#include "languages/php/provider/prompt.h"
#include "languages/php/questions.h"
#include "languages/php/zend/tables.h"
#include "providers/uprobe/watch.h"
#include "stacks/stacks.h"

#define RELOAD_CHECK_INTERVAL_NS (100 * NS_PER_MS)

enum {
    WORKERS_LISTED = 4,
};

bool php_tracee_open(struct php_tracee *tracee, struct host *host, struct process *process,
                     struct error *error)
{
    pid_t parent;

    *tracee = (struct php_tracee){.host = host};
    if (!php_runtime_open(&tracee->runtime, process, error))
        return false;
    process_image_read(process->directory, &tracee->image, &parent);
    tracee->catalog = (struct php_catalog){
        .arena = host->arena,
        .tracee = tracee,
        .provider_name = arena_format(host->arena, "php%d", process->pid),
        .module_name = string_escaped(host->arena, tracee->runtime.module->name),
        .pid = process->pid,
    };
    return true;
}

static void add_listed(void *context, const struct php_listed_function *function)
{
    struct php_catalog *catalog = context;
    const struct php_function *added =
        php_catalog_add(catalog, function->class, function->name,
                        (function->is_built_in ? PHP_IS_BUILT_IN : 0) |
                            (function->is_generator ? PHP_IS_GENERATOR : 0));

    if (function->called_class)
        vector_push(&catalog->aliases,
                    {arena_string(catalog->arena, function->called_class), added});
}

void php_tracee_list_functions(struct php_tracee *tracee)
{
    struct php_members members = {0};
    struct error ignored;
    unsigned listed = 0;

    if (tracee->has_listed_functions)
        return;
    tracee->has_listed_functions = true;
    php_tables_visit_functions(&tracee->runtime, true, add_listed, &tracee->catalog);
    php_pool_list(&tracee->runtime, false, &members, &ignored);
    for (size_t i = 1; i < members.count && listed < WORKERS_LISTED; i++) {
        struct php_runtime worker;

        if (php_runtime_open(&worker, members.items[i].process, &ignored) &&
            php_tables_request_is_running(&worker)) {
            php_tables_visit_functions(&worker, false, add_listed, &tracee->catalog);
            listed++;
        }
    }
    vector_close(&members);
}

bool php_tracee_wish(struct php_tracee *tracee, const struct php_name *pattern, struct error *error)
{
    vector_for_each(known, &tracee->patterns)
        if (memcmp(known, pattern, sizeof(*pattern)) == 0)
            return true;
    if (tracee->patterns.count == PHP_PATTERN_LIMIT) {
        error_set(error, "a script can name at most %d PHP functions or patterns",
                  PHP_PATTERN_LIMIT);
        return error_fix(error, "Cover several with one glob.");
    }
    vector_push(&tracee->patterns, *pattern);
    tracee->has_new_wishes = true;
    return true;
}

bool php_tracee_connect(struct php_tracee *tracee, struct error *error)
{
    char name[64];

    php_pool_name_channel(tracee->agent, name, sizeof(name));
    if (!php_link_open(&tracee->link, name, room_left(tracee->runtime.process), error))
        return false;
    host_watch(tracee->host, tracee->link.bell_fd);
    tracee->batches =
        batches_open(tracee->host, "php", tracee->runtime.process,
                     &(struct batch_site){{tracee->agent->path},
                                          agent_symbol(tracee->agent, "site_php_batch"),
                                          tracee->link.tag});
    return true;
}

static bool needs_oplines(const struct php_tracee *tracee)
{
    return tracee->patterns.count > 0 || (tracee->events & PHP_OPLINE_EVENTS);
}

static bool check_obstacles(const struct php_tracee *tracee, struct error *error)
{
    return !needs_oplines(tracee) || php_obstacles_check(&tracee->runtime, error);
}

static void publish_wishes(struct php_tracee *tracee)
{
    struct php_channel *channel = tracee->link.memory;
    bool wants_only_built_ins = !(tracee->events & PHP_OPLINE_EVENTS);

    for (size_t i = 0; i < tracee->patterns.count; i++) {
        channel->patterns[i] = tracee->patterns.items[i];
        wants_only_built_ins &= php_questions_name(&tracee->patterns.items[i]);
    }
    channel->wants_only_built_ins = wants_only_built_ins;
    channel->pattern_count = tracee->patterns.count;
    channel->events = tracee->events;
    channel->may_patch = needs_oplines(tracee);
    __atomic_fetch_add(&channel->generation, 1, __ATOMIC_RELEASE);
    tracee->has_new_wishes = false;
}

/* 0 once the process has gone. */
static uint64_t read_trigger(const struct php_tracee *tracee)
{
    const struct php_runtime *runtime = &tracee->runtime;
    uint64_t trigger = 0;

    process_read(runtime->process,
                 php_runtime_export(runtime, "sapi_module") + SAPI_MODULE_ACTIVATE, &trigger,
                 sizeof(trigger));
    return trigger;
}

static bool prompt(const struct php_tracee *tracee, struct error *error)
{
    return php_prompt_pool(&tracee->runtime, tracee->agent, tracee->host->notifier, error);
}

/* One pool may have a mode of its own, and the tracing JIT asks the most of the agent. */
static enum php_jit read_jit_of_pool(const struct php_tracee *tracee)
{
    enum php_jit jit = php_obstacles_read_jit(&tracee->runtime);
    struct php_members members = {0};
    struct php_runtime member;
    struct error ignored;

    if (jit == PHP_JIT_FUNCTIONS)
        php_pool_list(&tracee->runtime, true, &members, &ignored);
    vector_for_each(each, &members)
        if (php_runtime_open(&member, each->process, &ignored) &&
            php_obstacles_read_jit(&member) == PHP_JIT_TRACES)
            jit = PHP_JIT_TRACES;
    vector_close(&members);
    return jit;
}

/* What is read from a master that is exiting or reloading is wrong, so the trigger is read last. */
static bool admit(struct php_tracee *tracee, struct error *error)
{
    if (!check_obstacles(tracee, error))
        return false;
    tracee->link.memory->jit = read_jit_of_pool(tracee);
    tracee->build = php_obstacles_read_build(&tracee->runtime);
    if (!(tracee->trigger = read_trigger(tracee))) {
        error_set(error, "the PHP of process %d has ended", tracee->runtime.process->pid);
        error->number = ESRCH;
        return false;
    }
    tracee->state = TRACEE_TRACED;
    php_link_admit(&tracee->link);
    return true;
}

static bool join(struct php_tracee *tracee, struct error *error)
{
    struct process *process = tracee->runtime.process;
    bool has_started;

    tracee->link.memory->is_open = false;
    tracee->link.memory->joins++;
    if (!php_pool_join(&tracee->runtime, tracee->agent, &tracee->link.shared,
                       batches_rings_fd(tracee->batches), &has_started, error))
        return false;
    tracee->state = TRACEE_STARTING;
    if (process_refresh(process, error))
        stacks_follow(tracee->host->stacks, process); /* for the agent's unwind table */
    return !has_started || (admit(tracee, error) && prompt(tracee, error));
}

static bool admit_after_startup(struct php_tracee *tracee, struct error *error)
{
    /* The heir of one that exits is admitted in its place. One that still has memory has execed. */
    if (!admit(tracee, error)) {
        if (error->number == ESRCH && process_refresh(tracee->runtime.process, &(struct error){0}))
            tracee->state = TRACEE_RELOADING;
        return process_has_gone(tracee->runtime.process, error);
    }
    if (!__atomic_exchange_n(&tracee->link.memory->went_ahead, false, __ATOMIC_SEQ_CST))
        return true;
    notice(tracee->host->notifier,
           "process %d began before sonde was ready; that part was not seen", tracee->catalog.pid);
    return prompt(tracee, error);
}

static void answer(struct php_tracee *tracee, size_t first)
{
    bool has_news = tracee->link.answered < tracee->link.heard.count;

    php_link_answer(&tracee->link, first);
    if (has_news)
        php_obstacles_review(&tracee->build, &tracee->catalog, tracee->host->notifier);
}

static bool start(struct php_tracee *tracee, struct error *error)
{
    answer(tracee, 0);
    if (!tracee->has_new_wishes)
        return true;
    if (!check_obstacles(tracee, error))
        return false;
    if (tracee->state != TRACEE_UNTOUCHED && needs_oplines(tracee) &&
        !tracee->link.memory->may_patch)
        return error_set(error, "PHP's functions can't be added to a run that began without any");
    publish_wishes(tracee);
    if (tracee->state == TRACEE_UNTOUCHED)
        return join(tracee, error);
    return tracee->state != TRACEE_TRACED || prompt(tracee, error);
}

bool php_tracee_start(struct php_tracee *tracee, struct error *error)
{
    return tracee->state == TRACEE_SKIPPED || start(tracee, error);
}

bool php_tracee_skip(struct php_tracee *tracee, const struct error *cause)
{
    if (!tracee->host->give_up(tracee->host, tracee->catalog.pid, cause)) {
        if (!tracee->is_optional)
            return false;
        notice(tracee->host->notifier, "skipped: %s. %s", cause->message, cause->fix);
    }
    tracee->state = TRACEE_SKIPPED;
    if (!tracee->link.memory)
        return true;
    tracee->link.memory->is_over = true;
    tracee->host->unwatch(tracee->host, tracee->link.bell_fd);
    return true;
}

static bool is_under_way(const struct php_tracee *tracee)
{
    return tracee->state != TRACEE_UNTOUCHED && tracee->state != TRACEE_SKIPPED;
}

void php_tracee_move(struct php_tracee *tracee, pid_t pid)
{
    struct error ignored;
    struct process *heir = processes_get(tracee->host->processes, pid, &ignored);
    struct php_runtime runtime;

    if (heir && php_runtime_open(&runtime, heir, &ignored))
        tracee->runtime = runtime;
}

/* php-fpm reloads by exec, and Apache by loading its modules again. */
static bool follow_reload(struct php_tracee *tracee, struct error *error)
{
    struct process *process = tracee->runtime.process;
    struct php_runtime runtime;
    struct error not_yet;
    char precision[8]; /* there are settings once it is safe to call into PHP */
    uint64_t trigger = read_trigger(tracee);

    /* A master that daemonizes leaves the agent to its heir, which need not be joined again. */
    if (tracee->state == TRACEE_TRACED && trigger != tracee->trigger &&
        (trigger || process_is_alive(process)))
        tracee->state = TRACEE_RELOADING;
    if (tracee->state != TRACEE_RELOADING || !process_is_alive(process) ||
        !process_refresh(process, &not_yet) || !php_runtime_open(&runtime, process, &not_yet) ||
        !php_tables_read_setting(&runtime, "precision", precision, sizeof(precision)))
        return true;
    tracee->runtime = runtime;
    if (!join(tracee, error)) {
        tracee->state = TRACEE_RELOADING; /* perhaps in an heir */
        return process_has_gone(process, error);
    }
    tracee->has_reloaded = true;
    return true;
}

bool php_tracee_refresh(struct php_tracee *tracee, bool *changed, struct error *error)
{
    struct php_link *link = &tracee->link;

    if (!is_under_way(tracee))
        return true;

    /* Otherwise the answer waits for the round of attaching, which ends in `start`. */
    if (php_link_collect(link, &tracee->catalog))
        *changed = true;
    else
        answer(tracee, link->answered);
    if (tracee->state == TRACEE_STARTING && link->memory->awaits_opening &&
        !admit_after_startup(tracee, error))
        return false;
    /* A thread that waits for its probes can't be stopped until it has them. */
    if (clock_now_ns() < tracee->next_check_ns || watch_is_asked(tracee->host->code_watch))
        return true;
    tracee->next_check_ns = clock_now_ns() + RELOAD_CHECK_INTERVAL_NS;
    return follow_reload(tracee, error);
}

static void report_unmatched(const struct php_tracee *tracee, const struct php_name *pattern)
{
    struct nearest nearest = {0};
    struct text message = {0};

    text_append_string(&message, "no PHP function that matches ");
    php_append_name(&message, pattern->class, *pattern->function ? pattern->function : "*");
    text_append_string(&message, " was loaded while sonde ran");
    if (strstr(message.bytes, "::"))
        text_append_string(&message, " (an inherited method goes by the class that declares it)");
    php_catalog_suggest(&tracee->catalog, pattern, &nearest);
    if (nearest.count > 0) {
        text_append_string(&message, "; nearest: ");
        nearest_append(&nearest, ", ", &message);
    }
    notice(tracee->host->notifier, "%s", message.bytes);
    text_close(&message);
}

static void report_loss(const struct php_tracee *tracee, uint64_t count, const char *what)
{
    if (count > 0)
        notice(tracee->host->notifier, "%" PRIu64 " PHP %s", count, what);
}

void php_tracee_stop(struct php_tracee *tracee)
{
    struct php_channel *channel = tracee->link.memory;

    batches_stop(tracee->batches);
    if (!is_under_way(tracee))
        return;
    __atomic_store_n(&channel->is_over, true, __ATOMIC_RELEASE);
    php_link_collect(&tracee->link, &tracee->catalog);
    php_obstacles_review(&tracee->build, &tracee->catalog, tracee->host->notifier);
    vector_for_each(pattern, &tracee->patterns)
        if (!php_catalog_has_match(&tracee->catalog, pattern) && !php_questions_name(pattern))
            report_unmatched(tracee, pattern);
    report_loss(tracee, channel->unanswered_calls,
                "calls were missed, because sonde was too slow to make their probes");
    report_loss(tracee, channel->unannounced_functions,
                "functions were not traced, because too many match");
    report_loss(tracee, channel->calls_without_memory,
                "calls or workers were missed, because the agent had no room for them");
    report_loss(tracee, channel->unsuspended_places,
                "entries into compiled code were not watched, because there are too many");
    report_loss(tracee, channel->unwrapped_closures,
                "closures that were made of a built-in function earlier fired no probe");
    report_loss(
        tracee, channel->suspended_bystanders,
        "functions that might reach a traced one ran without their compiled code meanwhile");
    php_mappings_release_pool(&tracee->runtime, tracee->agent);
}

void php_tracee_close(struct php_tracee *tracee)
{
    php_link_close(&tracee->link);
    php_catalog_close(&tracee->catalog);
    vector_close(&tracee->patterns);
}
