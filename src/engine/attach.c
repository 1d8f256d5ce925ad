/*
 * From enabled probes to attached programs. Sites that have the same firing and run the same
 * clauses share a program, also when they appear in different rounds.
 */
#include "engine/engine.h"

#include <stdio.h>
#include <string.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/kernel_features.h"
#include "inject/ptracer.h"
#include "providers/dtrace.h"
#include "providers/uprobe/descriptors.h"
#include "providers/uprobe/listener.h"
#include "providers/uprobe/stale_bytes.h"
#include "providers/uprobe/uprobe.h"
#include "providers/uprobe/watch.h"

enum {
    MOST_SKIPS_NAMED = 20,
    MOST_LOADS_AT_ONCE = 8,
    SELECTOR_CAPACITY = 1 << 16,
};

/* The probes that one round has given up on, and those that it has attached. */
struct round {
    size_t skipped;
    size_t attached;
    struct error last_skip;
};

static struct program *find_program(struct session *session, const struct firing *firing,
                                    struct clause_list clauses, uint64_t cookie)
{
    struct text key = {0};

    text_append(&key, (const void *)&firing, sizeof(firing));
    text_append(&key, &cookie, sizeof(cookie));
    text_append(&key, clauses.items, clauses.count * sizeof(*clauses.items));

    void **slot = table_put(&session->programs_by_key, key.bytes, key.length);

    text_close(&key);
    if (!*slot) {
        struct program program = {.firing = firing, .clauses = clauses, .fd = -1};

        /* The probe's own list is used again when it has retired. */
        program.clauses.items =
            arena_copy(&session->arena, clauses.items, clauses.count * sizeof(*clauses.items));
        *slot = arena_copy(&session->arena, &program, sizeof(program));
        vector_push(&session->programs, *slot);
    }
    return *slot;
}

/* Stops for a probe that was asked for by name, unless tracing is under way. */
static bool skip(struct session *session, struct round *round, const struct probe *probe,
                 struct error *error)
{
    bool is_fatal =
        matching_enabling(session, probe->id)->is_named_exactly && !session->options.is_tracing;
    struct text name = {0};

    probe_describe(probe, &name);
    if (!is_fatal && (session->skipped_count++ < MOST_SKIPS_NAMED || session->options.is_verbose))
        notice(&session->notifier, "skipping %s: %s", name.bytes, error->message);
    round->skipped++;
    round->last_skip = *error;
    error_prefix(is_fatal ? error : &round->last_skip, "failed to enable %s", name.bytes);
    text_close(&name);
    return !is_fatal;
}

static bool add_sites(struct session *session, struct round *round, struct probe *probe,
                      struct error *error)
{
    struct clause_list clauses = matching_enabling(session, probe->id)->clauses;
    uint32_t used_arguments = 0;
    struct sites sites = {0};

    matching_enabling(session, probe->id)->is_handled = true;
    vector_for_each(index, &clauses)
        used_arguments |= session->script->clauses.items[*index]->used_arguments;

    bool found = probe->provider->sites(catalog_self(&session->catalog, probe->provider), probe,
                                        used_arguments, &sites, error);

    for (size_t i = 0; found && i < sites.count; i++) {
        const struct site *site = &sites.items[i];
        bool is_alone = site->firing->identity == IDENTITY_CONSTANT;

        probe->cost_ns = MAX(probe->cost_ns, site->cost_ns);
        vector_push(&find_program(session, site->firing, clauses, is_alone ? site_cookie(site) : 0)
                         ->waiting,
                    *site);
    }
    vector_close(&sites);
    return found || skip(session, round, probe, error);
}

static bool publish_name(struct session *session, const struct probe *probe, struct error *error)
{
    const char *parts[] = {probe->provider_name, probe->module, probe->function, probe->name};
    struct probe_names names = {0};
    int fd = codegen_map(session->generator, "probe_names", error);

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        snprintf(names.parts[i], sizeof(names.parts[i]), "%s", parts[i]);
        names.hashes[i] = table_hash(parts[i], strlen(parts[i]));
    }
    return fd >= 0 && (bpf_map_update_elem(fd, &probe->id, &names, BPF_ANY) == 0 ||
                       error_set_errno(error, "failed to store the name of a probe"));
}

static bool publish_selector(const struct program *program, const struct site *site,
                             struct error *error)
{
    uint32_t index = (uint32_t)site->selector;
    uint64_t cookie = site_cookie(site);
    const void *key = program->firing->selector_limit ? (const void *)&index : &site->selector;

    return bpf_map_update_elem(program->selectors->fd, key, &cookie, BPF_ANY) == 0 ||
           error_set_errno(error, "failed to enter a probe in its program's table");
}

static bool make_selectors(struct session *session, struct program *program, struct error *error)
{
    uint32_t limit = program->firing->selector_limit;
    struct map_definition array = {BPF_MAP_TYPE_ARRAY, sizeof(uint32_t), sizeof(uint64_t), limit};
    struct map_definition hash = {BPF_MAP_TYPE_HASH, sizeof(uint64_t), sizeof(uint64_t),
                                  SELECTOR_CAPACITY + program->waiting.count, BPF_F_NO_PREALLOC};
    const char *name = arena_format(&session->arena, "selectors_%zu", session->maps.all.count);

    program->selectors = maps_get(&session->maps, name, limit ? &array : &hash, error);
    return program->selectors != NULL;
}

static bool prepare(struct session *session, struct program *program, struct error *error)
{
    if (program->fd < 0) {
        if (program->firing->identity == IDENTITY_SELECTOR &&
            !make_selectors(session, program, error))
            return false;
        if (!loader_load(session, program, site_cookie(program->waiting.items), error))
            return false;
        if (program->uses_probe_names &&
            !publish_name(session, catalog_probe(&session->catalog, DTRACE_ERROR), error))
            return false;
    }
    vector_for_each(site, &program->waiting) {
        if (program->probes.count == 0 || vector_last(&program->probes) != site->probe) {
            vector_push(&program->probes, site->probe);
            if (program->uses_probe_names && !publish_name(session, site->probe, error))
                return false;
        }
        if (program->selectors && !publish_selector(program, site, error))
            return false;
        overhead_add_site(&program->cost, site);
    }
    return true;
}

static bool attach_program(struct session *session, struct round *round, struct program *program,
                           struct error *error)
{
    const struct provider *provider = program->waiting.items[0].probe->provider;
    size_t known = program->probes.count;

    if (program->cost.is_switched_off)
        return true;
    /* A program of one site's own may be refused for where it is to run. Another must load. */
    if (!prepare(session, program, error))
        return program->firing->identity == IDENTITY_CONSTANT &&
               skip(session, round, program->waiting.items[0].probe, error);
    if (provider->attach(catalog_self(&session->catalog, provider), &program->waiting, program->fd,
                         &program->links, error)) {
        round->attached += !program->firing->passes_gate;
        return true;
    }
    if (!error->fix[0])
        kernel_explain_refusal(error);
    for (size_t i = known; i < program->probes.count; i++)
        if (!skip(session, round, program->probes.items[i], error))
            return false;
    return true;
}

/* Verifying is most of a start, and the kernel can do it for several programs at a time. */
static void start_loading(struct session *session)
{
    const struct firing *hold_point = watch_wanted_firing(session->host.code_watch);
    size_t count = 0;

    vector_for_each(each, &session->programs) {
        struct program *program = *each;

        if (program->waiting.count > 0 && program->fd < 0 && program->firing->in_user_code &&
            program->firing->identity == IDENTITY_COOKIE && count++ < MOST_LOADS_AT_ONCE)
            loader_start(session, program);
    }
    if (hold_point && count > 0)
        loader_start(session, find_program(session, hold_point, (struct clause_list){0}, 0));
}

static bool attach_new(struct session *session, struct error *error)
{
    struct round round = {0};
    size_t unnamed = session->skipped_count;

    for (size_t i = 0; i < session->enabled.count; i++) {
        struct probe *probe = session->enabled.items[i];

        if (!matching_enabling(session, probe->id)->is_handled &&
            !add_sites(session, &round, probe, error))
            return false;
    }
    start_loading(session);
    /* Attaching may add hidden programs to the list. */
    for (size_t i = 0; i < session->programs.count; i++) {
        struct program *program = session->programs.items[i];

        if (program->waiting.count > 0 && !attach_program(session, &round, program, error))
            return false;
        vector_close(&program->waiting);
    }
    if (round.skipped > 0 && round.attached == 0 && !session->options.is_tracing) {
        *error = round.last_skip;
        return false;
    }
    unnamed = MAX(unnamed, MOST_SKIPS_NAMED);
    if (session->skipped_count > unnamed && !session->options.is_verbose)
        notice(&session->notifier, "skipping %zu more probes, which -x verbose names",
               session->skipped_count - unnamed);
    return true;
}

bool attach_support(struct session *session, struct error *error)
{
    struct support_program support;

    while (codegen_next_support_program(session->generator, &support)) {
        int program = attach_load_hidden(session, support.firing, NULL, 0, error);

        if (program < 0)
            return false;

        int link = bpf_raw_tracepoint_open(support.raw_tracepoint, program);

        if (link < 0)
            return error_set_errno(error, "failed to attach to %s", support.raw_tracepoint);
        vector_push(&session->hidden_links, {link});
    }
    return true;
}

bool attach_round(struct session *session, struct error *error)
{
    const struct session_hooks *hooks = &session->hooks;

    session->has_started = true;
    if (!attach_new(session, error) || !attach_support(session, error) ||
        (hooks->probes_changed && !hooks->probes_changed(hooks->context, error)))
        return false;
    vector_for_each(open, &session->catalog.providers)
        if (open->provider->start && !open->provider->start(open->self, error))
            return false;
    vector_for_each(stand_in, &session->targets.stand_ins)
        stand_in->has_new_code = false;
    if (session->host.selection)
        selected_note_round(session);
    return hosting_start_stacks(session, error) && watch_release(session->host.code_watch, error);
}

int attach_load_hidden(struct session *session, const struct firing *firing,
                       const struct firing_part *parts, size_t part_count, struct error *error)
{
    struct program *program = find_program(session, firing, (struct clause_list){0}, 0);

    if (program->fd >= 0)
        return program->fd;
    for (const struct firing_part *part = parts; part < parts + part_count; part++) {
        struct clause_list clauses = {part->clauses.items, part->clauses.count};

        if (part->probe)
            clauses = matching_enabling(session, part->probe->id)->clauses;
        vector_push_in(&session->arena, &program->parts, {part->firing, clauses, .is_part = true});
    }
    return loader_load(session, program, 0, error) ? program->fd : -1;
}

static void forget_probes(struct session *session, struct program *program, pid_t pid)
{
    struct error ignored;
    size_t kept = 0;

    vector_for_each(probe, &program->probes) {
        if ((*probe)->pid != pid)
            program->probes.items[kept++] = *probe;
        else if (program->uses_probe_names)
            bpf_map_delete_elem(codegen_map(session->generator, "probe_names", &ignored),
                                &(*probe)->id);
    }
    program->probes.count = kept;
}

static bool has_probes_of_processes(const struct program *program)
{
    return program->probes.count > 0 && program->probes.items[0]->provider->forget;
}

/* A uprobe belongs to an inode, so it would land anywhere in a new build that is written there. */
void attach_drop_overwritten(struct session *session, const struct process *process)
{
    vector_for_each(module, &process->modules) {
        struct links links = {0};

        vector_for_each(program, &session->programs)
            if (has_probes_of_processes(*program))
                descriptors_take_overwritten(&(*program)->links, *module, &links);
        if (links.count > 0)
            stale_bytes_drop_links(*module, &links);
        vector_close(&links);
    }
}

void attach_renew_anchors(struct session *session)
{
    vector_for_each(program, &session->programs)
        uprobe_renew_anchors(&session->host, &(*program)->links);
    uprobe_renew_anchors(&session->host, &session->hidden_links);
    watch_renew_anchors(session->host.code_watch);
}

void attach_forget(struct session *session, const struct process *process, bool waits)
{
    struct links links = {0};

    vector_for_each(item, &session->programs) {
        struct program *program = *item;

        if (!has_probes_of_processes(program))
            continue;
        descriptors_take(&program->links, process->pid, &links);
        /* Hits that are yet to be replayed need their names. */
        if (!options_given(&session->options, "fastprobes"))
            forget_probes(session, program, process->pid);
    }
    descriptors_take(&session->hidden_links, process->pid, &links);
    watch_forget(session->host.code_watch, process->pid, &links);
    vector_for_each(open, &session->catalog.providers)
        if (open->provider->forget)
            open->provider->forget(open->self, process);
    if (waits) {
        link_closer_start(&session->closer, &links);
        link_closer_finish(&session->closer);
    }
    uprobe_close_in_background(&links);
    vector_close(&links);
}

static bool may_hold_records(const struct session *session)
{
    vector_for_each(clause, &session->script->clauses)
        if ((*clause)->flags & CLAUSE_SPECULATES)
            return true;
    return session->options.buffer_policy != POLICY_SWITCH ||
           options_given(&session->options, "fastprobes");
}

void attach_sweep(struct session *session)
{
    uint64_t read_ns = clock_now_ns(); /* all that fired before this has been dealt with */

    if (may_hold_records(session))
        return;
    if (aggregator_has_news(&session->aggregator))
        read_ns = session->aggregator.drained_ns;
    if (ring_bytes_waiting(&session->ring) > 0)
        read_ns = MIN(read_ns, session->consumer.last_record_ns);
    /* A firing that was in flight has had a second to end. */
    vector_for_each(open, &session->catalog.providers)
        if (open->provider->sweep && read_ns > NS_PER_SECOND)
            open->provider->sweep(open->self, read_ns - NS_PER_SECOND);
}

void attach_undo(struct session *session)
{
    listener_stop(&session->host);
    session->is_stopping = true;
    if (session->has_started)
        ptracer_let_all_go(session->host.ptracer); /* providers may have to stop them */
    if (session->has_started)
        vector_for_each(open, &session->catalog.providers)
            if (open->provider->stop)
                open->provider->stop(open->self);
    session->has_started = false;
    watch_stop(session->host.code_watch);
    vector_for_each(program, &session->programs)
        session->host.keep_links(&session->host, &(*program)->links);
    if (session->hidden_links.count > 0)
        link_closer_start(&session->closer, &session->hidden_links);
}

void attach_close(struct session *session)
{
    vector_for_each(program, &session->programs) {
        loader_close(*program);
        file_close(&(*program)->fd);
        vector_close(&(*program)->waiting);
        vector_close(&(*program)->probes);
    }
    vector_close(&session->programs);
    table_close(&session->programs_by_key);
}
