/*
 * javaPID:CLASS:METHOD:entry, :return and :unwind. The agent (src/languages/java/agent/jvm.h) calls
 * one site for each kind of probe, with the method's number, which selects the probe.
 */
#include <ctype.h>
#include <string.h>

#include "abi/timing.h"
#include "arch/registers.h"
#include "languages/java/provider/jvm.h"
#include "languages/java/provider/untraceable.h"
#include "languages/java/provider/values.h"
#include "providers/deferral.h"
#include "providers/uprobe/uprobe.h"

#define PREFIX "java"

static const char *const probe_names[JAVA_PROBE_KINDS] = {
    [JAVA_SITE_ENTRY] = "entry", [JAVA_SITE_RETURN] = "return", [JAVA_SITE_UNWIND] = "unwind"};

struct java {
    struct host *host;
    struct java_frames *frames;
    VECTOR(struct jvm *) jvms;
    pid_t awaited; /* in vain. Each description asks again, and must not wait again */
};

static void *java_open(struct host *host)
{
    struct java *java = ARENA_NEW(host->arena, struct java);

    java->host = host;
    java->frames = stacks_language(host->stacks, STACK_JAVA);
    return java;
}

/* The process that a description names, or 0. A wider glob would load an agent by accident. */
static pid_t named_pid(const struct pattern *pattern)
{
    const char *digits = pattern->provider + strlen(PREFIX);
    char *end;

    if (!string_starts_with(pattern->provider, PREFIX) || !isdigit((unsigned char)*digits))
        return 0;

    long pid = strtol(digits, &end, 10);

    return *end == '\0' && pid <= INT32_MAX ? (pid_t)pid : 0;
}

static struct jvm *find_jvm(const struct java *java, const struct pattern *pattern)
{
    vector_for_each(jvm, &java->jvms)
        if ((*jvm)->process == processes_find(java->host->processes, named_pid(pattern)))
            return *jvm;
    return NULL;
}

static void describe_firings(struct jvm *jvm, struct arena *arena)
{
    const struct location *first_argument = register_argument_location(arena, 0);
    struct firing *carrier = &jvm->firings[JAVA_SITE_CARRIER];

    for (unsigned site = 0; site < JAVA_PROBE_KINDS; site++) {
        jvm->firings[site] = uprobe_firing();
        jvm->firings[site].identity = IDENTITY_SELECTOR;
        jvm->firings[site].selector = first_argument;
        jvm->firings[site].selector_limit = JAVA_MAX_METHODS;
        jvm->firings[site].arguments[VALUES_ARGUMENT] = register_argument_location(arena, 2);
    }
    deferral_describe(arena, register_argument_location(arena, 3), &jvm->firings[JAVA_SITE_RETURN]);
    *carrier = uprobe_firing();
    carrier->passes_gate = true;
    carrier->guard = location_routine(arena, "thread_follow_logical", first_argument, NULL);
}

static struct jvm *add_jvm(struct java *java, pid_t pid, struct error *error)
{
    struct host *host = java->host;
    struct jvm *jvm = ARENA_NEW(host->arena, struct jvm);

    *jvm = (struct jvm){host, java->frames, processes_get(host->processes, pid, error),
                        arena_format(host->arena, PREFIX "%d", pid),
                        .has_waited = pid == java->awaited};
    if (!jvm->process || !jvm_open(jvm, error)) {
        if (jvm->has_waited)
            java->awaited = pid;
        jvm_close(jvm);
        return NULL;
    }
    describe_firings(jvm, host->arena);
    vector_push(&java->jvms, jvm);
    return jvm;
}

static struct query *get_query(struct jvm *jvm, const struct pattern *pattern)
{
    struct text name = {0};

    text_printf(&name, "%s:%s", pattern->module, pattern->function);

    void **query = table_put_string(&jvm->queries_by_name, name.bytes);

    text_close(&name);
    if (!*query) {
        *query = query_open(jvm->host->arena, pattern);
        ((struct query *)*query)->takes_overrides = jvm->host->option(jvm->host, "overrides");
        vector_push(&jvm->queries, *query);
    }
    query_advance(*query, &jvm->classes);
    return *query;
}

static struct traced_method *get_traced(struct jvm *jvm, const struct java_method *method)
{
    void **known = table_put(&jvm->traced_by_hash, &method->hash, sizeof(method->hash));
    struct text label = {0};

    if (*known)
        return *known;
    query_append_method(method, &label);

    struct traced_method *traced = ARENA_NEW(jvm->host->arena, struct traced_method);
    const char *function = arena_string(jvm->host->arena, text_string(&label));

    text_close(&label);
    *traced = (struct traced_method){jvm, method};
    for (unsigned site = 0; site < JAVA_PROBE_KINDS; site++)
        traced->probes[site] = (struct java_probe){{jvm->provider_name, method->owner->name,
                                                    function, probe_names[site], jvm->process->pid},
                                                   traced,
                                                   site};
    *known = traced;
    return traced;
}

static bool names_a_probe(const struct pattern *pattern)
{
    for (unsigned site = 0; site < JAVA_PROBE_KINDS; site++)
        if (glob_matches(pattern->name, probe_names[site]))
            return true;
    return false;
}

static bool java_match(void *self, const struct pattern *pattern, struct probes *out,
                       struct error *error)
{
    struct jvm *jvm = find_jvm(self, pattern);

    if (string_equals(pattern->provider, PREFIX)) {
        error_set(error, "the java provider needs a process");
        return error_fix(error, "Write java$target, and use -p or -c.");
    }
    if (named_pid(pattern) == 0)
        return true;

    bool wants_exact_samples = string_equals(pattern->name, JAVA_EXACT_NAME);

    if (!names_a_probe(pattern) && !wants_exact_samples) {
        error_set(error, "a Java method has no probe named %s", pattern->name);
        return error_fix(error, "Use entry, return or unwind.");
    }
    if (!jvm && !(jvm = add_jvm(self, named_pid(pattern), error)))
        return false;
    jvm->sampled.is_wanted |= wants_exact_samples;
    if (wants_exact_samples)
        return true;

    const struct query *query = get_query(jvm, pattern);

    for (unsigned site = 0; site < JAVA_PROBE_KINDS; site++)
        if (glob_matches(pattern->name, probe_names[site]))
            vector_for_each(method, &query->found)
                vector_push(out, &get_traced(jvm, *method)->probes[site].probe);
    return true;
}

static void java_suggest(void *self, const struct pattern *pattern, struct nearest *out)
{
    struct jvm *jvm = find_jvm(self, pattern);

    if (jvm)
        query_suggest(get_query(jvm, pattern), &jvm->classes, pattern, out);
}

static bool java_may_match_later(void *self, const struct pattern *pattern)
{
    struct jvm *jvm = find_jvm(self, pattern);

    return jvm && !jvm->host->is_listing && names_a_probe(pattern) &&
           query_may_grow(get_query(jvm, pattern));
}

static bool use(struct probe *probe, enum java_use how, struct error *error)
{
    struct traced_method *traced = ((struct java_probe *)probe)->traced;
    const char *reason = java_why_untraceable(&traced->jvm->vm, traced->method);

    return reason ? error_set(error, "it cannot be traced: %s", reason)
                  : jvm_use(traced, how, error);
}

static enum value_root java_value_root(void *self, const struct probe *probe, unsigned root,
                                       struct error *error)
{
    (void)self;
    return jvm_values_root((const struct java_probe *)probe, root, error);
}

static bool java_sites(void *self, struct probe *probe, uint32_t used_arguments, struct sites *out,
                       struct error *error)
{
    const struct java_probe *own = (struct java_probe *)probe;

    (void)self;
    if (own->site == JAVA_SITE_RETURN)
        used_arguments &= ~DEFERRAL_ARGUMENTS;
    if (used_arguments & ~(1U << VALUES_ARGUMENT)) {
        error_set(
            error,
            "Java probes have no arguments or return values by number, but a clause uses arg%d",
            __builtin_ctz(used_arguments));
        return error_fix(error, "Use args[] and receiver.");
    }
    if (!use(probe, 1 << own->site, error) || !jvm_values_use(own, error))
        return false;
    vector_push(out, (struct site){.probe = probe,
                                   .firing = &own->traced->jvm->firings[own->site],
                                   .selector = own->traced->interest.number,
                                   .cost_ns = uprobe_cost_ns(true)});
    return true;
}

static bool java_attach(void *self, const struct sites *sites, int program_fd, struct links *out,
                        struct error *error)
{
    const struct java_probe *first = (struct java_probe *)sites->items[0].probe;
    struct jvm *jvm = first->traced->jvm;

    (void)self;
    if (!jvm_attach(jvm, first->site, program_fd, out, error))
        return false;
    vector_for_each(site, sites)
        batches_add(jvm->batches, site->probe, java_probe_number(site->selector, first->site),
                    first->site == JAVA_SITE_ENTRY);
    return true;
}

static struct timing_function *java_time(void *self, struct probe *entry, struct error *error)
{
    struct traced_method *traced = ((struct java_probe *)entry)->traced;
    struct jvm *jvm = traced->jvm;

    (void)self;
    if (!jvm_connect(jvm, error) || !jvm_agent_timing(&jvm->agent, error) ||
        !use(entry, JAVA_USE_TIME, error))
        return NULL;
    return &jvm->agent.timing[traced->interest.timing];
}

static bool java_time_by(void *self, struct probe *entry, const struct key_rule *key,
                         unsigned most_keys, struct error *error)
{
    (void)self;
    return jvm_values_time_by((struct java_probe *)entry, key, most_keys, error);
}

static bool java_next_key(void *self, struct timed_key *out)
{
    struct java *java = self;

    vector_for_each(jvm, &java->jvms)
        if (jvm_values_next_key(*jvm, out))
            return true;
    return false;
}

static bool give_up(struct jvm *jvm, const struct error *cause)
{
    if (!jvm->host->give_up(jvm->host, jvm->process->pid, cause))
        return false;
    jvm_stop(jvm);
    jvm->state = JVM_ENDED;
    return true;
}

static void java_list_overrides(void *self, const struct probe *probe, struct arena *arena,
                                struct strings *out)
{
    const struct traced_method *traced = ((const struct java_probe *)probe)->traced;
    struct jvm *jvm = traced->jvm;
    struct method_list found = {0};
    struct text name = {0};

    (void)self;
    query_find_overrides(&jvm->classes, traced->method, &found);
    vector_for_each(method, &found) {
        if (table_get(&jvm->traced_by_hash, &(*method)->hash, sizeof((*method)->hash)))
            continue;
        text_truncate(&name, 0);
        text_printf(&name, "%s.", (*method)->owner->name);
        query_append_method(*method, &name);
        vector_push_in(arena, out, string_escaped(arena, name.bytes));
    }
    vector_close(&found);
    text_close(&name);
}

static bool java_start(void *self, struct error *error)
{
    struct java *java = self;

    vector_for_each(jvm, &java->jvms)
        if (!jvm_start(*jvm, error) && !give_up(*jvm, error))
            return false;
    return true;
}

static bool java_refresh(void *self, bool *changed, struct error *error)
{
    struct java *java = self;

    vector_for_each(jvm, &java->jvms) {
        jvm_values_report(*jvm, false);
        if (!(jvm_refresh(*jvm, changed, error) && sampled_code_turn(*jvm, error)) &&
            !give_up(*jvm, error))
            return false;
    }
    return true;
}

static void java_catch_up(void *self)
{
    struct java *java = self;

    vector_for_each(jvm, &java->jvms)
        batches_catch_up((*jvm)->batches);
}

static void java_stop(void *self)
{
    struct java *java = self;

    vector_for_each(item, &java->jvms) {
        struct jvm *jvm = *item;

        if (jvm->state == JVM_EXPECTED && java->jvms.count == 1 && !jvm->host->guesses_runtime)
            notice(jvm->host->notifier,
                   "process %d never became a JVM. If it starts one as a child, trace that with -p",
                   jvm->process->pid);
        jvm_stop(jvm);
        jvm_values_report(jvm, true);
        sampled_code_end(jvm);
    }
}

static void java_close(void *self)
{
    struct java *java = self;

    vector_for_each(jvm, &java->jvms)
        jvm_close(*jvm);
    vector_close(&java->jvms);
}

const struct provider java_provider = {
    .name = PREFIX,
    .is_followed_by_pid = true,
    .open = java_open,
    .match = java_match,
    .suggest = java_suggest,
    .may_match_later = java_may_match_later,
    .value_root = java_value_root,
    .sites = java_sites,
    .attach = java_attach,
    .time = java_time,
    .time_by = java_time_by,
    .next_key = java_next_key,
    .list_overrides = java_list_overrides,
    .start = java_start,
    .refresh = java_refresh,
    .catch_up = java_catch_up,
    .stop = java_stop,
    .close = java_close,
};
