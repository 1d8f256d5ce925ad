/*
 * Probes are attached before the agent is told of their methods, so no call falls between. A class
 * that appears later waits in the agent while the engine makes its probes, until jvm_start.
 */
#include "languages/java/provider/jvm.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "arch/breakpoint.h"
#include "base/clock.h"
#include "base/interrupts.h"
#include "inject/ptracer.h"
#include "languages/java/attach/attach.h"
#include "languages/java/attach/plan.h"
#include "providers/uprobe/uprobe.h"

enum {
    STARTUP_LIMIT_S = 20,
    STARTUP_POLL_MS = 5,
    C2_LEVEL = 4,
    FIRST_SURVEY_MS = 100,
    MOST_EVENTS_IN_A_TURN = 1024,
    FIRST_VIRTUAL_THREAD_RELEASE = 21,
};

static const char *const loss_texts[JAVA_LOSSES] = {
    [JAVA_LOSS_LATE_CLASS] = "classes ran before sonde had made their probes, so calls were missed",
    [JAVA_LOSS_METHOD] = "methods could not be traced",
    [JAVA_LOSS_CALL] = "calls were missed for lack of memory",
    [JAVA_LOSS_ABANDONED] = "calls were seen to end only when their caller did",
};

static bool read_vm(struct jvm *jvm, struct error *error)
{
    hotspot_close(&jvm->vm);
    jvm->classes.vm = &jvm->vm;
    return hotspot_open(&jvm->vm, jvm->process, error) &&
           (jvm->host->is_listing || jvm_plan_is_possible(&jvm->vm, error));
}

/* SIGQUIT would end a JVM that is still starting, and would stay pending in a stopped one. */
static bool wait_until_running(struct jvm *jvm, struct error *error)
{
    uint64_t deadline_ns = clock_now_ns() + STARTUP_LIMIT_S * NS_PER_SECOND;

    if (!jvm->has_waited && process_is_stopped(jvm->process))
        notice(jvm->host->notifier, "process %d is stopped; waiting up to %d s for it to go on",
               jvm->process->pid, STARTUP_LIMIT_S);
    while (!hotspot_is_running(&jvm->vm) || process_is_stopped(jvm->process)) {
        bool is_late = jvm->has_waited || clock_now_ns() > deadline_ns || interrupts_count();

        jvm->has_waited = is_late;

        if (is_late && process_is_stopped(jvm->process)) {
            error_set(error, "process %d is stopped, so it cannot load the Java agent",
                      jvm->process->pid);
            return error_fix(error, "Let it go on, with kill -CONT or from its debugger.");
        }
        if (is_late || !process_is_alive(jvm->process))
            return error_set(error, "the JVM of process %d is starting or exiting",
                             jvm->process->pid);
        clock_sleep_ns(STARTUP_POLL_MS * NS_PER_MS);
    }
    return true;
}

static bool open_running(struct jvm *jvm, struct error *error)
{
    if (!read_vm(jvm, error))
        return false;
    if (!jvm->host->is_listing &&
        !(wait_until_running(jvm, error) && jvm_attach_is_allowed(&jvm->vm, error)))
        return false;
    java_classes_scan(&jvm->classes);
    jvm->state = JVM_OPEN;
    return true;
}

bool jvm_open(struct jvm *jvm, struct error *error)
{
    struct host *host = jvm->host;

    if (!host_is_held(host, jvm->process->pid)) {
        if (!process_refresh(jvm->process, error) || !open_running(jvm, error))
            return false;
    } else if (host->is_listing) {
        error_set(error, "a JVM that has not started has no methods to list");
        return error_fix(error, "Start it, and use -p.");
    } else {
        jvm->state = jvm_is_launcher(jvm->process) ? JVM_HELD : JVM_EXPECTED;
    }
    if (jvm->state != JVM_OPEN || jvm->vm.release >= FIRST_VIRTUAL_THREAD_RELEASE)
        host->define_constant(host, "LOGICAL_THREADS", 1);
    return true;
}

bool jvm_use(struct traced_method *traced, enum java_use use, struct error *error)
{
    struct jvm *jvm = traced->jvm;
    bool is_first_timing = use == JAVA_USE_TIME && !(traced->interest.uses & JAVA_USE_TIME);

    if (traced->interest.uses == 0 && jvm->numbered_count == JAVA_MAX_METHODS)
        return error_set(error, "at most %d methods of a JVM can be traced", JAVA_MAX_METHODS);
    if (is_first_timing && jvm->timed_count + jvm->most_keys >= JAVA_NESTED_TIMING)
        return error_set(error, "at most %u methods of a JVM can be timed", jvm->timed_count);
    if (traced->interest.uses == 0)
        traced->interest.number = jvm->numbered_count++;
    if (is_first_timing)
        traced->interest.timing = jvm->timed_count++;
    if (!traced->is_pending && !(traced->interest.uses & use)) {
        traced->is_pending = true;
        vector_push(&jvm->pending, traced);
    }
    traced->interest.uses |= use;
    return true;
}

static void note_connection(struct jvm *jvm)
{
    struct error ignored;

    jvm->is_connected = true;
    jvm->connected_ns = clock_now_ns();
    jvm->next_survey_ns = jvm->connected_ns + FIRST_SURVEY_MS * NS_PER_MS;
    host_watch(jvm->host, jvm->agent.socket);
    process_refresh(jvm->process, &ignored);
    java_frames_set_sites(jvm->frames, jvm->process, jvm->agent.sites_address);
}

bool jvm_connect(struct jvm *jvm, struct error *error)
{
    if (!jvm->is_connected && !jvm->has_failed) {
        jvm->has_failed = !jvm_agent_attach(&jvm->agent, &jvm->vm, &jvm->failure);
        if (jvm->has_failed)
            jvm_agent_close(&jvm->agent);
        else
            note_connection(jvm);
    }
    if (jvm->has_failed)
        *error = jvm->failure;
    return !jvm->has_failed;
}

static uint64_t site_offset(const struct jvm *jvm, enum java_site site)
{
    return jvm_agent_site_offset(&jvm->agent, site, uprobe_best_nop() == &breakpoint_fast_nop);
}

static bool attach_at_site(struct jvm *jvm, enum java_site site, int program_fd, struct links *out,
                           struct error *error)
{
    struct uprobe_place place = {site_offset(jvm, site)};
    struct uprobe_target target = {jvm->agent.library.attach_path, jvm->process->pid};

    return uprobe_attach(&target, &(struct uprobe_places){&place, 1}, program_fd,
                         jvm->host->notifier, out, error);
}

static struct java_method_request carrier_request(const char *method)
{
    const char *class = "java/lang/VirtualThread";
    uint64_t class_hash = java_hash(JAVA_HASH_START, class, strlen(class));
    uint64_t hash = java_hash(java_hash(class_hash, method, strlen(method)), "()V", strlen("()V"));

    return (struct java_method_request){class_hash, hash, {.uses = JAVA_USE_CARRIER}};
}

/* Makes self-> belong to the virtual thread that a carrier has mounted, in every kind of probe. */
static bool follow_carriers(struct jvm *jvm, struct error *error)
{
    const struct java_method_request requests[] = {carrier_request("mount"),
                                                   carrier_request("unmount")};
    struct host *host = jvm->host;
    struct links links = {0};
    int program_fd = host->load_hidden(host, &jvm->firings[JAVA_SITE_CARRIER], error);

    jvm->follows_carriers = program_fd >= 0 &&
                            attach_at_site(jvm, JAVA_SITE_CARRIER, program_fd, &links, error) &&
                            jvm_agent_want(&jvm->agent, requests, COUNT_OF(requests), error);
    host->keep_links(host, &links);
    jvm->needs_commit = true;
    return jvm->follows_carriers;
}

static bool offer_batches(struct jvm *jvm, struct error *error)
{
    const struct batch_site site = {{jvm->agent.library.attach_path, jvm->process->pid},
                                    site_offset(jvm, JAVA_SITE_BATCH)};
    struct recorder_clock clock;
    struct error ignored;

    if (replayer_find_clock(jvm->process, &clock, &ignored))
        jvm->batches = batches_open(jvm->host, "java", jvm->process, &site);
    return !jvm->batches ||
           jvm_agent_give_rings(&jvm->agent, batches_rings_fd(jvm->batches), &clock, error);
}

bool jvm_attach(struct jvm *jvm, enum java_site site, int program_fd, struct links *out,
                struct error *error)
{
    vector_for_each(attached, &jvm->attached_programs)
        if (*attached == program_fd)
            return true;
    if (!jvm_connect(jvm, error))
        return false;
    if (jvm->vm.release >= FIRST_VIRTUAL_THREAD_RELEASE && !jvm->follows_carriers &&
        !follow_carriers(jvm, error))
        return false;
    if ((jvm->attached_programs.count == 0 && !jvm->batches && !offer_batches(jvm, error)) ||
        !attach_at_site(jvm, site, program_fd, out, error))
        return false;
    vector_push(&jvm->attached_programs, program_fd);
    return true;
}

static bool send_watches(struct jvm *jvm, struct error *error)
{
    vector_for_each(item, &jvm->queries) {
        struct query *query = *item;
        struct java_watch watch = {.is_exact = query_is_exact(query),
                                   .takes_overrides = query->takes_overrides};

        if (query->is_watched)
            continue;
        snprintf(watch.class_pattern, sizeof(watch.class_pattern), "%s", query->class_pattern);
        snprintf(watch.method_pattern, sizeof(watch.method_pattern), "%s", query->method_pattern);
        if (!jvm_agent_watch(&jvm->agent, &watch, error))
            return false;
        query->is_watched = true;
        /* The commit's answer says that the watch holds. Classes may have come before that. */
        if (hotspot_is_running(&jvm->vm))
            jvm->needs_commit = jvm->needs_scan = true;
    }
    return true;
}

static bool is_waiting(const struct jvm *jvm, const struct java_class *class)
{
    vector_for_each(waiting, &jvm->waiting)
        if (*waiting == class)
            return true;
    return false;
}

static uint64_t read_variable(const struct jvm *jvm, const char *name)
{
    return hotspot_number(&jvm->vm, hotspot_symbol(&jvm->vm, name), sizeof(int));
}

uint64_t jvm_count_compilations(const struct jvm *jvm)
{
    return read_variable(jvm, "_ZN13CompileBroker15_compilation_idE");
}

/* Comes before the commit, so that a stall has its explanation. */
static void announce_discard(struct jvm *jvm, const struct java_method *method)
{
    bool has_only_c1 = !jvm->has_checked_tiers &&
                       hotspot_flag(&jvm->vm, "TieredCompilation", false) &&
                       read_variable(jvm, "TieredStopAtLevel") < C2_LEVEL;

    jvm->has_checked_tiers = true;
    if (jvm->has_announced_discard || !(method->is_intrinsic || has_only_c1))
        return;
    jvm->has_announced_discard = true;
    if (jvm_count_compilations(jvm) >= JAVA_WARM_COMPILATIONS)
        notice(
            jvm->host->notifier, "%s: %s. The JVM will be slow until it has warmed up again",
            jvm->provider_name,
            method->is_intrinsic
                ? "discarding all compiled code, now and on leaving, as the JIT has its own "
                  "version of a traced method"
                : "this JVM has only C1's code, all of which may be discarded now and on leaving");
}

static void announce_misses(struct jvm *jvm)
{
    if (jvm->agent.may_miss_calls == jvm->has_announced_misses)
        return;
    jvm->has_announced_misses = jvm->agent.may_miss_calls;
    notice(jvm->host->notifier, "%s: %s", jvm->provider_name,
           jvm->has_announced_misses
               ? "counts may be short for now: this JVM has not recorded where it inlined these "
                 "methods, and its older code is being replaced gradually, so as not to stall it"
               : "the older code has been replaced, and every call is seen from now on");
}

static bool send_methods(struct jvm *jvm, struct error *error)
{
    VECTOR(struct java_method_request) requests = {0};

    vector_for_each(item, &jvm->pending) {
        const struct java_method *method = (*item)->method;

        vector_push(&requests, (struct java_method_request){method->owner->hash, method->hash,
                                                            (*item)->interest, (*item)->roots,
                                                            (*item)->signature});
        if (!is_waiting(jvm, method->owner)) {
            jvm->needs_commit = true;
            announce_discard(jvm, method);
        }
        (*item)->is_pending = false;
    }
    jvm->pending.count = 0;

    bool is_sent = jvm_agent_want(&jvm->agent, requests.items, requests.count, error);

    vector_close(&requests);
    return is_sent;
}

static bool update_agent(struct jvm *jvm, struct error *error)
{
    if (!send_watches(jvm, error) || !send_methods(jvm, error))
        return false;
    if (jvm->needs_commit && !jvm_agent_commit(&jvm->agent, error))
        return false;
    if (jvm->needs_release && !jvm_agent_release(&jvm->agent, jvm->ticket, error))
        return false;
    announce_misses(jvm);
    if (jvm->has_joined_late)
        notice(
            jvm->host->notifier,
            "process %d has become a JVM. Calls before now were not seen: to see them all, give -c "
            "the java command itself",
            jvm->process->pid);
    jvm->needs_commit = jvm->needs_release = jvm->has_joined_late = false;
    jvm->waiting.count = 0;
    return true;
}

bool jvm_start(struct jvm *jvm, struct error *error)
{
    if (jvm->state == JVM_HELD) {
        struct launch *launch = ptracer_launch(jvm->host->ptracer, jvm->process->pid);

        if (!jvm_agent_launch(&jvm->agent, launch, jvm->process, error))
            return false;
        host_watch(jvm->host, jvm->agent.folder.listener);
        jvm->state = JVM_LAUNCHING;
    }
    return jvm->state != JVM_OPEN || (jvm_connect(jvm, error) && update_agent(jvm, error));
}

static bool greet_launched(struct jvm *jvm, struct error *error)
{
    if (!jvm_agent_accept(&jvm->agent))
        return true;
    jvm->host->unwatch(jvm->host, jvm->agent.folder.listener);
    if (!process_refresh(jvm->process, error) || !read_vm(jvm, error) ||
        !jvm_agent_begin(&jvm->agent, &jvm->vm, error))
        return false;
    note_connection(jvm);
    jvm->state = JVM_OPEN;
    jvm->needs_release = true;
    return true;
}

/* A JVM that is not held at its start can't be given the agent's option, and is attached to. */
static bool look_for_jvm(struct jvm *jvm, struct error *error)
{
    struct error ignored;

    if (host_is_held(jvm->host, jvm->process->pid) && jvm_is_launcher(jvm->process)) {
        notice(jvm->host->notifier, "process %d has become a JVM", jvm->process->pid);
        jvm->state = JVM_HELD;
        return jvm_start(jvm, error);
    }
    hotspot_close(&jvm->vm);
    if (!process_refresh(jvm->process, &ignored) || !hotspot_open(&jvm->vm, jvm->process, &ignored))
        return true;
    if (!open_running(jvm, error) || !jvm_connect(jvm, error))
        return false;
    jvm->has_joined_late = true;
    return true;
}

static void take_events(struct jvm *jvm)
{
    struct java_event event;

    for (int i = 0; i < MOST_EVENTS_IN_A_TURN && jvm_agent_next_event(&jvm->agent, &event); i++) {
        if (event.kind == JAVA_EVENT_LINKED) {
            vector_push(&jvm->waiting, java_classes_get(&jvm->classes, event.address));
            jvm->ticket = MAX(jvm->ticket, event.ticket);
            jvm->needs_release = true;
        }
        jvm->needs_scan |= event.kind == JAVA_EVENT_LATE;
    }
    if (jvm->agent.has_ended) {
        jvm->host->unwatch(jvm->host, jvm->agent.socket);
        jvm->state = JVM_ENDED;
    }
}

/* If a name never matches, the nearest must be known before the JVM exits. Look ever less often. */
static bool is_survey_due(struct jvm *jvm)
{
    uint64_t now_ns = clock_now_ns();
    bool is_needed = false;

    if (now_ns < jvm->next_survey_ns)
        return false;
    jvm->next_survey_ns = now_ns + (now_ns - jvm->connected_ns);
    vector_for_each(query, &jvm->queries)
        is_needed |= !(*query)->has_class;
    return is_needed;
}

bool jvm_refresh(struct jvm *jvm, bool *changed, struct error *error)
{
    bool has_grown = false;

    if ((jvm->state == JVM_LAUNCHING && !greet_launched(jvm, error)) ||
        (jvm->state == JVM_EXPECTED && !look_for_jvm(jvm, error)))
        return false;
    if (jvm->state == JVM_OPEN && jvm->is_connected)
        take_events(jvm);
    if (jvm->state != JVM_OPEN || !jvm->is_connected)
        return true;
    if (jvm->needs_scan)
        java_classes_scan(&jvm->classes);
    else if (is_survey_due(jvm))
        java_classes_scan_newest(&jvm->classes);
    jvm->needs_scan = false;
    vector_for_each(query, &jvm->queries)
        has_grown |= query_advance(*query, &jvm->classes);
    *changed |= has_grown;
    return has_grown || update_agent(jvm, error);
}

void jvm_stop(struct jvm *jvm)
{
    struct error error;

    batches_stop(jvm->batches);
    if (!jvm->is_connected)
        return;
    if (jvm->state == JVM_OPEN) {
        jvm->host->unwatch(jvm->host, jvm->agent.socket);
        if (!jvm_agent_stop(&jvm->agent, &error))
            notice(jvm->host->notifier, "%s", error.message);
    }
    jvm->state = JVM_ENDED;
    jvm->is_connected = false;
    for (unsigned loss = 0; loss < JAVA_LOSSES; loss++)
        if (jvm->agent.losses[loss] > 0)
            notice(jvm->host->notifier, "%s: %" PRIu64 " %s", jvm->provider_name,
                   jvm->agent.losses[loss], loss_texts[loss]);
}

void jvm_close(struct jvm *jvm)
{
    jvm_agent_close(&jvm->agent);
    vector_for_each(query, &jvm->queries)
        query_close(*query);
    vector_close(&jvm->queries);
    vector_close(&jvm->attached_programs);
    vector_close(&jvm->waiting);
    vector_close(&jvm->pending);
    table_close(&jvm->queries_by_name);
    table_close(&jvm->traced_by_hash);
    java_classes_close(&jvm->classes);
    hotspot_close(&jvm->vm);
}
