/* Which probes each clause is on. */
#include "engine/engine.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "languages/language.h"
#include "providers/uprobe/watch.h"

struct enabling *matching_enabling(struct session *session, uint32_t probe_id)
{
    while (session->enablings.count <= probe_id)
        vector_push(&session->enablings, (struct enabling){0});
    return &session->enablings.items[probe_id];
}

bool matching_runs_clause(const struct enabling *enabling, uint32_t clause)
{
    for (size_t i = enabling->clauses.count; i-- > 0 && enabling->clauses.items[i] >= clause;)
        if (enabling->clauses.items[i] == clause)
            return true;
    return false;
}

static bool is_exact(const struct description *description, const struct probe *probe)
{
    const struct pattern *pattern = &description->pattern;

    return description->id || (!glob_is_pattern(pattern->name) &&
                               (!glob_is_pattern(pattern->function) || !probe->function[0]));
}

static bool is_stand_in(const struct session *session, pid_t pid)
{
    vector_for_each(stand_in, &session->targets.stand_ins)
        if (stand_in->followed->pid == pid)
            return true;
    return false;
}

static void enable(struct session *session, const struct clause *clause,
                   const struct description *description, struct probe *probe)
{
    struct enabling *enabling = matching_enabling(session, probe->id);

    if (matching_runs_clause(enabling, clause->index))
        return;
    if (enabling->is_handled) {
        if (!enabling->has_late_clause)
            notice(&session->notifier,
                   "%s has come to match %s`%s, which was already attached, so its clause won't "
                   "run there",
                   description->text, probe->module, probe->function);
        enabling->has_late_clause = true;
        return;
    }
    if (enabling->clauses.count == 0)
        vector_push(&session->enabled, probe);
    vector_push_in(&session->arena, &enabling->clauses, clause->index);
    enabling->is_named_exactly |= is_exact(description, probe) && !is_stand_in(session, probe->pid);
}

/* How much of the provider's name comes before this process's id; 0 if it does not end in that. */
static int stem_length(const struct description *description, pid_t pid)
{
    const char *name = description->id ? "" : description->pattern.provider;
    char digits[16];
    int length = snprintf(digits, sizeof(digits), "%d", pid);

    return string_ends_with(name, digits) ? (int)strlen(name) - length : 0;
}

/* The same for the first target, or for the word that stands for all that are selected. */
static int target_stem_length(const struct session *session, const struct description *description)
{
    const struct host_targets *targets = &session->host.targets;
    const char *name = description->id ? "" : description->pattern.provider;

    if (session->host.selection)
        return string_ends_with(name, "$target") ? (int)(strlen(name) - strlen("$target")) : 0;
    return targets->count ? stem_length(description, targets->items[0].pid) : 0;
}

static const struct language *language_with_agent(const char *provider_name)
{
    for_each_language(language)
        if (language != &native_language && language->provider &&
            string_starts_with(provider_name, language->provider->name))
            return language;
    return NULL;
}

/* A language's provider loads an agent, which forks inherit. Others are matched once. */
static bool is_due_for(const struct stand_in *stand_in, const struct language *language)
{
    if (language)
        return stand_in->may_take_agent && language->recognize(stand_in->followed->process);
    return stand_in->has_new_code && !stand_in->due_ns;
}

/* Only a selection waits until it is safe to load an agent into a process that was not held. */
static void tell_if_left_out(struct session *session, struct stand_in *stand_in,
                             const struct language *language)
{
    const struct followed *followed = stand_in->followed;

    if (session->host.selection || followed->is_fork || stand_in->has_told_lateness ||
        !language->recognize(followed->process))
        return;
    stand_in->has_told_lateness = true;
    vector_for_each(probe, &session->enabled)
        if ((*probe)->pid == followed->pid && (*probe)->provider == language->provider)
            return; /* it has only run its program again, which its provider sees to */
    notice(&session->notifier,
           "pid %d began after sonde, and gets no %s probes. To follow restarts, choose it by "
           "--name, --unit or --cgroup",
           followed->pid, language->name);
}

/* `name` comes to hold the provider's name. */
static struct description description_for(const struct stand_in *stand_in,
                                          const struct description *description, int stem,
                                          struct text *name)
{
    const char *provider = description->pattern.provider;
    bool has_agent = stand_in->agent_pid && language_with_agent(provider);
    struct description copy = *description;

    text_truncate(name, 0);
    text_printf(name, "%.*s%d", stem, provider,
                has_agent ? stand_in->agent_pid : stand_in->followed->pid);
    copy.pattern.provider = name->bytes;
    return copy;
}

/* With a selection, the nearest probes are those of one of its processes. */
static bool refuse(struct session *session, const struct description *description,
                   struct error *error)
{
    int stem = session->host.selection ? target_stem_length(session, description) : 0;
    struct text name = {0};
    struct error near;

    catalog_refuse(&session->catalog, description, error);
    vector_for_each(stand_in, &session->targets.stand_ins) {
        if (stem == 0 || name.length > 0 || stand_in->followed->is_launcher ||
            !is_due_for(stand_in, language_with_agent(description->pattern.provider)))
            continue;

        struct description copy = description_for(stand_in, description, stem, &name);

        catalog_refuse(&session->catalog, &copy, &near);
        error_fix(error, "%s", near.fix);
    }
    if (stem > 0 && name.length == 0)
        error_fix(error, "No selected process has had that provider.");
    text_close(&name);
    return false;
}

/* Matches it also in the first target's stand-ins. A refusal stands only if they have nothing. */
static bool match_everywhere(struct session *session, const struct description *description,
                             struct probes *out, bool *may_wait, struct error *error)
{
    struct host *host = &session->host;
    int stem = target_stem_length(session, description);
    bool is_selected = stem > 0 && host->selection;
    bool ok = is_selected || catalog_match(&session->catalog, description, out, error);
    const struct language *language =
        stem > 0 ? language_with_agent(description->pattern.provider) : NULL;
    struct text name = {0};
    struct error refusal;

    if (may_wait)
        *may_wait = is_selected
                        ? !host->is_listing
                        : ok && catalog_may_match_later(&session->catalog, &description->pattern);
    for (size_t i = 0; stem > 0 && i < session->targets.stand_ins.count; i++) {
        struct stand_in *stand_in = &session->targets.stand_ins.items[i];
        size_t before = out->count;

        if (language && !stand_in->may_take_agent)
            tell_if_left_out(session, stand_in, language);
        if (!is_due_for(stand_in, language))
            continue;

        struct description copy = description_for(stand_in, description, stem, &name);

        if (!catalog_match(&session->catalog, &copy, out, &refusal)) {
            if (language && host->give_up(host, stand_in->followed->pid, &refusal))
                stand_in->may_take_agent = false;
            continue;
        }
        ok = true;
        stand_in->has_late_probes |= stand_in->is_late && out->count > before;
        session->targets.late_count += stand_in->is_late && out->count > before;
        stand_in->is_late &= out->count == before;
        if (may_wait)
            *may_wait |= catalog_may_match_later(&session->catalog, &copy.pattern);
    }
    text_close(&name);
    return ok;
}

/* Then the program that it is meant for is yet to come, and will be held when it does. */
static bool names_launcher(const struct session *session, const struct description *description)
{
    vector_for_each(target, &session->host.follower->targets)
        if ((*target)->is_launcher && (*target)->is_traced && !session->host.is_listing &&
            stem_length(description, (*target)->pid) > 0)
            return true;
    return false;
}

enum purpose {
    MATCH_NOW,
    MATCH_NOW_OR_LATER,
    MATCH_AND_ENABLE, /* for the script, which may wait too */
};

static bool match(struct session *session, const struct clause *clause,
                  const struct description *description, enum purpose purpose, struct probes *out,
                  struct error *error)
{
    size_t first = out->count;
    bool is_early = purpose != MATCH_NOW && names_launcher(session, description);
    bool may_wait = false;

    if (!match_everywhere(session, description, out, purpose == MATCH_NOW ? NULL : &may_wait,
                          error) &&
        (!is_early || error->tag)) {
        if (!error->tag && purpose == MATCH_AND_ENABLE)
            error->tag = "D_PDESC_ZERO";
        return place_mark(description->place, error);
    }
    for (size_t i = first; i < out->count && purpose == MATCH_AND_ENABLE; i++)
        enable(session, clause, description, out->items[i]);
    if (out->count > first || session->options.allows_no_match || may_wait || is_early)
        return true;
    return refuse(session, description, error);
}

static bool has_same_place(const struct description *a, const struct description *b)
{
    return a->place.source == b->place.source && a->place.offset == b->place.offset;
}

static void await(struct session *session, const struct description *description)
{
    vector_push(&session->awaited, (struct awaited){description});
    refuse(session, description, &vector_last(&session->awaited).refusal);
}

static void stop_awaiting(struct session *session, const struct description *description)
{
    for (size_t i = session->awaited.count; i-- > 0;)
        if (has_same_place(session->awaited.items[i].description, description))
            session->awaited.items[i] = session->awaited.items[--session->awaited.count];
}

/* With several targets, $target makes a description for each, and one match among them will do. */
static bool match_clause(struct session *session, const struct clause *clause, enum purpose purpose,
                         struct probes *out, struct error *error)
{
    const struct description *end = clause->descriptions.items + clause->descriptions.count;

    for (const struct description *next = clause->descriptions.items; next < end;) {
        const struct description *first = next;
        size_t found_before = out->count;
        ptrdiff_t misses = 0;

        for (; next < end && has_same_place(first, next); next++) {
            struct error miss;

            if (!match(session, clause, next, purpose, out, &miss) && misses++ == 0)
                *error = miss;
        }
        if (misses == next - first)
            return false;
        if (purpose == MATCH_AND_ENABLE && out->count == found_before &&
            !session->options.allows_no_match)
            await(session, first);
        if (misses > 0 && !session->options.is_tracing)
            notice(&session->notifier, "going on without %td of the targets: %s", misses,
                   error->message);
    }
    return true;
}

bool matching_enable(struct session *session, struct error *error)
{
    struct probes found = {0};
    bool matched = true;

    watch_reset(session->host.code_watch);
    for (size_t i = 0; i < session->script->clauses.count && matched; i++) {
        found.count = 0;
        matched = match_clause(session, session->script->clauses.items[i], MATCH_AND_ENABLE, &found,
                               error);
    }
    vector_close(&found);
    return matched;
}

void matching_repeat(struct session *session)
{
    struct probes found = {0};
    struct error ignored;

    vector_for_each(clause, &session->script->clauses) {
        vector_for_each(description, &(*clause)->descriptions) {
            found.count = 0;
            /* A refusal now is of a target that has gone, or of one that was let pass before. */
            if (!match_everywhere(session, description, &found, NULL, &ignored))
                continue;
            vector_for_each(probe, &found)
                enable(session, *clause, description, *probe);
            if (found.count > 0)
                stop_awaiting(session, description);
        }
    }
    vector_close(&found);
}

void matching_retire(struct session *session, const struct probes *probes)
{
    size_t kept = 0;

    vector_for_each(probe, probes) {
        struct enabling *enabling = matching_enabling(session, (*probe)->id);

        *enabling = (struct enabling){.clauses = enabling->clauses};
        enabling->clauses.count = 0;
        catalog_retire(&session->catalog, *probe);
    }
    vector_for_each(probe, &session->enabled)
        if ((*probe)->id != 0)
            session->enabled.items[kept++] = *probe;
    session->enabled.count = kept;
}

static bool same_name(const char *a, const char *b)
{
    return a && b ? string_equals(a, b) : a == b;
}

static bool arguments_agree(const struct typed_argument *a, const struct typed_argument *b)
{
    bool same_type = a->type && b->type ? type_equal(a->type, b->type)
                                        : same_name(a->type ? a->type->name : a->type_name,
                                                    b->type ? b->type->name : b->type_name);

    return same_type && a->source == b->source && a->in_user_memory == b->in_user_memory &&
           same_name(a->translated_type_name, b->translated_type_name);
}

static bool refuse_arguments(const struct probe *a, const struct probe *b, unsigned index,
                             struct error *error)
{
    struct text names = {0};

    probe_describe(a, &names);
    text_append_string(&names, " and ");
    probe_describe(b, &names);
    error_set(error, "args[%u] may not be referenced, because it differs between %s", index,
              names.bytes);
    error->tag = "D_ARGS_MULTI";
    text_close(&names);
    return error_fix(error, "Give each a clause of its own, or use arg%u with a cast.", index);
}

bool matching_argument(void *context, const struct clause *clause, unsigned index,
                       struct typed_argument *out, struct error *error)
{
    struct session *session = context;
    const struct probe *first = NULL;
    bool first_has_it = false;

    vector_for_each(probe, &session->enabled) {
        const struct provider *provider = (*probe)->provider;
        struct typed_argument argument = {0};

        if (!matching_runs_clause(matching_enabling(session, (*probe)->id), clause->index))
            continue;

        bool has_it = provider->typed_argument &&
                      provider->typed_argument(catalog_self(&session->catalog, provider), *probe,
                                               index, &argument);

        if (argument.is_moot)
            continue;
        if (!first) {
            first = *probe;
            first_has_it = has_it;
            *out = argument;
        } else if (has_it != first_has_it || (has_it && !arguments_agree(out, &argument))) {
            return refuse_arguments(first, *probe, index, error);
        }
    }
    return first_has_it;
}

/* A command may ask again each time that probes change, so what it parsed is kept. */
static const struct clause *parse_description(struct session *session, const char *text,
                                              struct error *error)
{
    struct script **script = (struct script **)table_put_string(&session->descriptions, text);

    if (!*script) {
        *script = compile_open_script(session, &(struct session_script){0});
        if (!script_parse(*script, "<description>", text, strlen(text), DESCRIPTION_NAME, error))
            return NULL;
    }
    if ((*script)->clauses.count == 1)
        return (*script)->clauses.items[0];
    error_set(error, "'%s' is not a probe description", text);
    return NULL;
}

bool session_match(struct session *session, const char *description, struct probes *out,
                   struct error *error)
{
    const struct clause *clause = parse_description(session, description, error);

    return clause && match_clause(session, clause, MATCH_NOW, out, error);
}

bool session_match_or_wait(struct session *session, const char *description, struct probes *out,
                           struct error *error)
{
    const struct clause *clause = parse_description(session, description, error);

    return clause && match_clause(session, clause, MATCH_NOW_OR_LATER, out, error);
}

bool session_has_clauses(const struct session *session)
{
    return session->script->clauses.count > 0;
}

size_t session_match_count(const struct session *session, size_t source_index)
{
    size_t count = 0;

    vector_for_each(enabling, &session->enablings)
        vector_for_each(clause, &enabling->clauses)
            count += session->script->clauses.items[*clause]->source_index == source_index;
    return count;
}
