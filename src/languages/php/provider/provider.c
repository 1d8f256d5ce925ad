/*
 * The php provider. An agent in the target (../agent) fires every probe through one site, with a
 * selector that says which. Most functions are compiled after sonde has started, so their probes
 * appear as the agent announces them.
 */
#include <stdio.h>
#include <string.h>

#include "arch/registers.h"
#include "base/file.h"
#include "base/memory.h"
#include "inject/reclaimer.h"
#include "languages/php/abi/glob.h"
#include "languages/php/frames/frames.h"
#include "languages/php/provider/values.h"
#include "process/follower.h"
#include "providers/deferral.h"
#include "providers/uprobe/uprobe.h"

#define FUNCTION_EVENTS (PHP_EVENT_BIT(PHP_FUNCTION_EVENTS) - 1)

extern const struct blob embedded_agent_php;

struct attachment {
    const struct agent *agent;
    int program_fd;
};

struct php_provider {
    struct host *host;
    struct php_frames *frames;
    struct firing firing;
    VECTOR(struct php_tracee *) tracees;
    VECTOR(struct attachment) attachments;
    int reclaimer; /* -1 until there is a channel */
    bool follows_targets;
    bool has_surveyed;
};

/* The site is site_php_event(selector, arguments, &running_fiber, values, deferral). */
static struct firing site_firing(struct arena *arena)
{
    struct firing firing = uprobe_firing();

    firing.identity = IDENTITY_SELECTOR;
    firing.selector = register_argument_location(arena, 0);
    firing.guard = location_routine(arena, "thread_follow_logical",
                                    register_argument_location(arena, 2), NULL);
    for (int i = 0; i < PHP_ARGUMENT_COUNT; i++)
        firing.arguments[i] = location_user(arena, register_argument_location(arena, 1),
                                            i * sizeof(uint64_t), sizeof(uint64_t), true);
    firing.arguments[VALUES_ARGUMENT] = register_argument_location(arena, 3);
    deferral_describe(arena, register_argument_location(arena, 4), &firing);
    return firing;
}

static void on_executed(void *context, struct followed *followed, const struct error *failure)
{
    const struct php_provider *self = context;

    (void)failure;
    if (self->follows_targets && followed->is_held)
        php_frames_follow(self->frames, followed->process);
}

static void on_exited(void *context, struct followed *followed)
{
    const struct php_provider *self = context;

    vector_for_each(tracee, &self->tracees)
        if (followed->heir && (*tracee)->runtime.process == followed->process)
            php_tracee_move(*tracee, followed->heir->pid);
}

static void *php_open(struct host *host)
{
    struct php_provider *self = memory_alloc(sizeof(*self));

    self->host = host;
    self->reclaimer = -1;
    self->frames = stacks_language(host->stacks, STACK_PHP);
    follower_listen(host->follower, &(struct follower_listener){self, .executed = on_executed,
                                                                .exited = on_exited});
    return self;
}

static struct php_tracee *find_tracee(struct php_provider *self, struct process *process,
                                      struct error *error)
{
    vector_for_each(tracee, &self->tracees)
        if ((*tracee)->catalog.pid == process->pid)
            return *tracee;

    struct php_tracee *tracee = ARENA_NEW(self->host->arena, struct php_tracee);

    if (!php_tracee_open(tracee, self->host, process, error))
        return NULL;
    process_hold(process);
    self->host->define_constant(self->host, "LOGICAL_THREADS", 1);
    vector_push(&self->tracees, tracee);
    return tracee;
}

/* An empty provider must not load an agent unasked, so only "php..." names this one. */
static bool names_provider(const struct pattern *pattern)
{
    const char *rest = pattern->provider + strlen("php");

    return string_starts_with(pattern->provider, "php") && *rest && strchr("0123456789*?[", *rest);
}

static bool names_process(const struct pattern *pattern, pid_t pid)
{
    char name[32];

    snprintf(name, sizeof(name), "php%d", pid);
    return names_provider(pattern) && glob_matches(pattern->provider, name);
}

/* PHP code may write a name with a leading backslash. */
static bool copy_glob(char *to, size_t size, const char *glob, struct error *error)
{
    return (size_t)snprintf(to, size, "%s", glob + (*glob == '\\' && glob[1])) < size ||
           error_set(error, "the PHP name %.40s... is longer than %zu bytes", glob, size - 1);
}

static bool match_in(struct php_tracee *tracee, const struct pattern *pattern, struct probes *out,
                     struct error *error)
{
    uint32_t events = php_catalog_events(pattern->name) & FUNCTION_EVENTS;
    bool has_static = php_catalog_match_static(&tracee->catalog, pattern, out) != 0;
    struct php_name name = {0};

    if (events == 0 || (has_static && *pattern->function && !glob_is_pattern(pattern->function)))
        return true;
    if (!copy_glob(name.class, sizeof(name.class),
                   !*pattern->module && *pattern->function == '\\' ? PHP_NO_CLASS : pattern->module,
                   error) ||
        !copy_glob(name.function, sizeof(name.function), pattern->function, error))
        return false;
    php_tracee_list_functions(tracee);
    php_catalog_resolve(&tracee->catalog, &name);
    php_catalog_match_functions(&tracee->catalog, &name, events, out);
    return php_tracee_wish(tracee, &name, error);
}

/* Without -p or -c, a glob stands for every PHP that is running. */
static bool survey_machine(struct php_provider *self, const struct pattern *pattern,
                           struct error *error)
{
    struct php_members running = {0};

    if (self->has_surveyed)
        return true;
    self->has_surveyed = true;
    php_pool_find_all(self->host->processes, &running);
    vector_for_each(member, &running) {
        struct php_tracee *tracee = find_tracee(self, member->process, error);

        if (tracee)
            tracee->is_optional = true;
        else
            notice(self->host->notifier, "skipped: %s", error->message);
    }
    vector_close(&running);
    if (self->tracees.count == 0) {
        error_set(error, "%s finds no running PHP that sonde can trace", pattern->provider);
        return error_fix(error, "To trace a script from its start, add -c 'php SCRIPT'.");
    }
    if (!self->host->is_listing)
        notice(self->host->notifier,
               "%s covers the PHP that is running now, and its workers; a later script needs -c",
               pattern->provider);
    return true;
}

/* Makes a tracee of each process that the description's provider may mean. */
static bool find_tracees(struct php_provider *self, const struct pattern *pattern,
                         struct error *error)
{
    struct host *host = self->host;

    if (!glob_is_pattern(pattern->provider)) {
        pid_t pid = (pid_t)strtol(pattern->provider + strlen("php"), NULL, 10);

        if (!names_process(pattern, pid))
            return true;

        struct process *process = processes_get(host->processes, pid, error);

        return process && find_tracee(self, process, error);
    }
    vector_for_each(target, &host->targets) {
        struct process *process = processes_find(host->processes, target->pid);

        if (process && !target->takes_no_agent && php_runtime_module(process) &&
            !find_tracee(self, process, error) && !host->selection)
            return false;
    }
    return host->targets.count > 0 || host->selection || survey_machine(self, pattern, error);
}

static bool php_match(void *context, const struct pattern *pattern, struct probes *out,
                      struct error *error)
{
    struct php_provider *self = context;

    if (!names_provider(pattern))
        return true;
    if (!find_tracees(self, pattern, error))
        return false;
    vector_for_each(tracee, &self->tracees)
        if (names_process(pattern, (*tracee)->catalog.pid) &&
            !match_in(*tracee, pattern, out, error))
            return false;
    return true;
}

static void php_suggest(void *context, const struct pattern *pattern, struct nearest *out)
{
    struct php_provider *self = context;

    vector_for_each(tracee, &self->tracees)
        if (names_process(pattern, (*tracee)->catalog.pid) && !php_catalog_events(pattern->name))
            php_catalog_suggest_events(&(*tracee)->catalog, pattern, out);
}

static bool php_may_match_later(void *context, const struct pattern *pattern)
{
    struct php_provider *self = context;

    vector_for_each(tracee, &self->tracees)
        if (names_process(pattern, (*tracee)->catalog.pid))
            return php_catalog_events(pattern->name) & FUNCTION_EVENTS;
    return false;
}

static bool connect_tracee(struct php_provider *self, struct php_tracee *tracee,
                           struct error *error)
{
    struct arena *arena = self->host->arena;

    if (tracee->link.memory)
        return true;
    vector_for_each(other, &self->tracees)
        if (!tracee->agent && process_image_equals(&(*other)->image, &tracee->image))
            tracee->agent = (*other)->agent;
    if (!tracee->agent) {
        tracee->agent = ARENA_NEW(arena, struct agent);
        if (!agent_open(tracee->agent, "php",
                        agent_with_sites(arena, &embedded_agent_php, uprobe_best_nop()->bytes),
                        tracee->runtime.process, error))
            return false;
    }
    if (!php_tracee_connect(tracee, error))
        return false;
    if (self->reclaimer < 0)
        self->reclaimer = reclaimer_start();
    reclaimer_add(self->reclaimer, &tracee->link.shared, offsetof(struct php_channel, bell));
    return true;
}

static bool php_sites(void *context, struct probe *generic, uint32_t used_arguments,
                      struct sites *out, struct error *error)
{
    struct php_provider *self = context;
    struct php_probe *probe = (struct php_probe *)generic;
    struct php_tracee *tracee = probe->tracee;
    struct php_function *function = probe->function;

    (void)used_arguments;
    if (!connect_tracee(self, tracee, error))
        return false;
    if (!self->firing.selector)
        self->firing = site_firing(self->host->arena);
    php_values_use(probe);
    if (function) {
        function->events |= PHP_EVENT_BIT(probe->event);
    } else {
        tracee->events |= PHP_EVENT_BIT(probe->event);
        tracee->has_new_wishes = true;
    }
    vector_push(out, (struct site){
                         .probe = generic,
                         .firing = &self->firing,
                         .selector = php_selector(tracee->link.tag, function ? function->number : 0,
                                                  probe->event),
                         .detail = tracee->agent,
                     });
    return true;
}

static bool is_attached(const struct php_provider *self, const struct agent *agent, int program_fd)
{
    vector_for_each(attachment, &self->attachments)
        if (attachment->agent == agent && attachment->program_fd == program_fd)
            return true;
    return false;
}

/* The uprobe is for every process that maps the agent's file, which takes in future workers. */
static bool php_attach(void *context, const struct sites *sites, int program_fd, struct links *out,
                       struct error *error)
{
    struct php_provider *self = context;

    vector_for_each(site, sites) {
        const struct agent *agent = site->detail;

        if (is_attached(self, agent, program_fd))
            continue;

        struct uprobe_place place = {agent_symbol(agent, "site_php_event")};

        if (!uprobe_attach(&(struct uprobe_target){agent->path}, &(struct uprobe_places){&place, 1},
                           program_fd, self->host->notifier, out, error))
            return false;
        vector_push(&self->attachments, (struct attachment){agent, program_fd});
    }
    vector_for_each(site, sites) {
        const struct php_probe *probe = (struct php_probe *)site->probe;

        batches_add(probe->tracee->batches, site->probe, (uint32_t)site->selector,
                    probe->event == PHP_ENTRY);
    }
    return true;
}

static struct timing_function *php_time(void *context, struct probe *entry, struct error *error)
{
    struct php_probe *probe = (struct php_probe *)entry;
    struct php_tracee *tracee = probe->tracee;
    struct php_function *function = probe->function;

    if (!function) {
        error_set(error, "%s is not the entry of a PHP function", entry->name);
        return NULL;
    }
    if (!connect_tracee(context, tracee, error))
        return NULL;
    if (function->timing == 0 && tracee->timings_used == tracee->link.timing_limit) {
        error_set(error, "at most %u PHP functions can be timed at once",
                  tracee->link.timing_limit);
        return NULL;
    }
    if (function->timing == 0)
        function->timing = ++tracee->timings_used;
    return &tracee->link.memory->timings[function->timing - 1];
}

/* For php_uri, which any clause may read. */
static void follow_targets(struct php_provider *self)
{
    vector_for_each(target, &self->host->targets) {
        struct process *process = processes_find(self->host->processes, target->pid);

        if (process)
            php_frames_follow(self->frames, process);
    }
    vector_for_each(tracee, &self->tracees)
        php_frames_follow(self->frames, (*tracee)->runtime.process);
    self->follows_targets = true;
}

static bool php_start(void *context, struct error *error)
{
    struct php_provider *self = context;

    if ((!self->follows_targets || self->host->selection) &&
        self->host->uses_map(self->host, "php_processes"))
        follow_targets(self);
    vector_for_each(entry, &self->tracees) {
        struct php_tracee *tracee = *entry;

        if ((tracee->has_new_wishes || tracee->state != TRACEE_UNTOUCHED) &&
            tracee->state != TRACEE_SKIPPED &&
            !(connect_tracee(self, tracee, error) && php_tracee_start(tracee, error)) &&
            !php_tracee_skip(tracee, error))
            return false;
    }
    return true;
}

static bool php_refresh(void *context, bool *changed, struct error *error)
{
    struct php_provider *self = context;

    vector_for_each(entry, &self->tracees) {
        struct php_tracee *tracee = *entry;

        if (!php_tracee_refresh(tracee, changed, error) &&
            !(self->host->selection && php_tracee_skip(tracee, error)))
            return false;
        php_values_report(tracee);
        if (!tracee->has_reloaded)
            continue;
        tracee->has_reloaded = false;
        if (self->follows_targets)
            php_frames_follow(self->frames, tracee->runtime.process);
        notice(self->host->notifier,
               "process %d has reloaded PHP; what it ran in the moment after that was not seen",
               tracee->runtime.process->pid);
    }
    return true;
}

static void php_catch_up(void *context)
{
    struct php_provider *self = context;

    vector_for_each(tracee, &self->tracees)
        batches_catch_up((*tracee)->batches);
}

static void php_stop(void *context)
{
    struct php_provider *self = context;

    vector_for_each(tracee, &self->tracees) {
        php_values_report(*tracee);
        php_tracee_stop(*tracee);
    }
}

static void php_close(void *context)
{
    struct php_provider *self = context;

    vector_for_each(tracee, &self->tracees) {
        if ((*tracee)->agent)
            agent_close((*tracee)->agent);
        php_tracee_close(*tracee);
    }
    vector_close(&self->tracees);
    vector_close(&self->attachments);
    file_close(&self->reclaimer);
    free(self);
}

const struct provider php_provider = {
    .name = "php",
    .is_followed_by_pid = true,
    .open = php_open,
    .match = php_match,
    .suggest = php_suggest,
    .may_match_later = php_may_match_later,
    .value_root = php_values_root,
    .sites = php_sites,
    .attach = php_attach,
    .time = php_time,
    .start = php_start,
    .refresh = php_refresh,
    .catch_up = php_catch_up,
    .stop = php_stop,
    .close = php_close,
};
