/* From the names that a user gives to probes, and from those to the rows of the report. */
#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "commands/latency/latency.h"
#include "elf/debug_info.h"
#include "process/follower.h"

enum {
    FALLBACKS_NAMED = 5,
};

struct candidates {
    struct subject items[STACK_KINDS];
    size_t count;
};

/* That of main.(*Cart).Add is no glob. */
static bool is_receivers_star(const char *name, const char *at)
{
    return *at == '*' && at - name >= 2 && at[-2] == '.' && at[-1] == '(' &&
           isalpha((unsigned char)at[1]);
}

/* What a description can't spell, such as :: or a C++ argument list, matches as any character. */
static const char *spell(struct arena *arena, const struct language *language, const char *start,
                         size_t length)
{
    char *part = arena_substring(arena, start, length);
    char *list = language->matches_parameters ? strchr(part, '(') : NULL;
    /* Brackets can be part of a native name, as in operator[]. Elsewhere they are a glob's. */
    const char *spellable = language == &native_language ? "_.*?-+\\" : "_.*?-+\\[]!";

    if (list && !string_equals(list + strcspn(list, ")\n:\""), ")"))
        list = NULL;
    for (char *next = part; *next && next != list; next++)
        if ((!isalnum((unsigned char)*next) && !strchr(spellable, *next)) ||
            (language == &native_language && is_receivers_star(start, start + (next - part))))
            *next = '?';
    return part;
}

/* What the name may mean in this process, the likeliest first. */
static struct candidates interpret(struct latency *latency, const char *name)
{
    struct process *process = latency->process;
    struct arena *arena = &latency->arena;
    struct candidates out = {0};
    struct function_name parts;

    for_each_language(language) {
        if (!language->parse_name || !language->parse_name(name, process, &parts))
            continue;
        out.items[out.count++] = (struct subject){
            name, language,
            arena_format(arena, "%s$target:%s:%s", language->provider->name,
                         spell(arena, language, parts.scope, parts.scope_length),
                         spell(arena, language, parts.function, strlen(parts.function)))};
        if (parts.is_certain)
            break;
    }
    return out;
}

static bool match(struct latency *latency, const struct subject *subject, bool may_wait,
                  struct probes *out, struct error *error)
{
    struct text description = {0};

    text_printf(&description, "%s:entry", subject->description);

    bool ok = (may_wait ? session_match_or_wait : session_match)(latency->session,
                                                                 description.bytes, out, error);

    text_close(&description);
    return ok;
}

static bool matches(struct latency *latency, const struct subject *subject, bool may_wait,
                    struct error *error)
{
    struct probes probes = {0};
    bool ok = match(latency, subject, may_wait, &probes, error);

    vector_close(&probes);
    return ok;
}

/* A module is waited for wherever it turns up, and a runtime has loaded nothing yet. */
static bool is_in_program(struct latency *latency, const struct strings *names)
{
    struct error ignored;

    vector_for_each(name, names) {
        struct subject likeliest = interpret(latency, *name).items[0];

        if (likeliest.language != &native_language ||
            matches(latency, &likeliest, false, &ignored) ||
            (function_name_has_module(*name) && !latency->settings->fast))
            return true;
    }
    return false;
}

void subject_find_program(struct latency *latency, const struct strings *names)
{
    const struct followed *target = session_host(latency->session)->follower->targets.items[0];
    const char *reminder =
        arena_format(&latency->arena, "no program that the command has run has %s; waiting for one",
                     names->items[0]);

    latency->process = target->process;
    /* The launcher of -p may have started it already. */
    vector_for_each(worker, &session_host(latency->session)->follower->all)
        if (target->is_launcher && (*worker)->is_worker && (*worker)->process &&
            !is_in_program(latency, names))
            latency->process = (*worker)->process;
    while (target->is_launcher && target->is_command && !latency->settings->print_script &&
           !is_in_program(latency, names)) {
        latency->process = session_await_program(latency->session, reminder);
        if (!latency->process) {
            latency->process = target->process;
            return;
        }
    }
}

/* Appends the name that this command takes for "PROVIDER123:MODULE:FUNCTION:entry". */
static void append_as_name(const char *probe, size_t length, struct text *out)
{
    const char *module = memchr(probe, ':', length);
    const char *function = module ? memchr(module + 1, ':', probe + length - module - 1) : NULL;
    const char *name = memrchr(probe, ':', length);

    for_each_language(language)
        if (function && name > function && language->provider &&
            string_starts_with(probe, language->provider->name))
            text_printf(out, "%s%.*s%s%.*s", out->length ? ", " : "", (int)(function - module - 1),
                        module + 1, function == module + 1 ? "" : language->separator,
                        (int)(name - function - 1), function + 1);
}

/* The engine speaks of probe descriptions, which the user has not written. */
static void reword(const char *name, struct error *error)
{
    struct text nearest = {0};

    for (const char *line = error->fix; (line = strstr(line, "\n  ")); line += 3)
        append_as_name(line + 3, strcspn(line + 3, "\n"), &nearest);
    error->line = 0;
    if (error_has_tag(error, "D_PDESC_ZERO"))
        error_set(error, "no function matches %s", name);
    else
        error_prefix(error, "can't time %s", name);
    if (nearest.length > 0)
        error_fix(error, "The nearest are: %s", nearest.bytes);
    text_close(&nearest);
}

static struct subject *choose(struct latency *latency, struct candidates *candidates,
                              struct error *error)
{
    struct subject *likeliest = &candidates->items[0];
    struct host *host = session_host(latency->session);
    struct error ignored;

    for (size_t i = 0; i < candidates->count; i++) {
        struct subject *candidate = &candidates->items[i];

        candidate->has_matched = matches(latency, candidate, false, i == 0 ? error : &ignored);
        if (candidate->has_matched)
            return candidate;
    }
    reword(likeliest->name, error);
    if (!matches(latency, likeliest, true, &ignored))
        return NULL;
    if (!host->targets.items[0].is_command)
        notice(latency->notifier, "%s is not loaded; waiting for it%s%s", likeliest->name,
               error->fix[0] ? ". " : "", error->fix);
    return likeliest;
}

void subject_explain_missing(struct latency *latency)
{
    struct error error;

    vector_for_each(subject, &latency->subjects) {
        if (subject->has_matched || matches(latency, subject, false, &error))
            continue;
        reword(subject->name, &error);
        if (error.fix[0])
            notice(latency->notifier, "%s. %s", error.message, error.fix);
    }
}

bool subject_resolve(struct latency *latency, const char *name, struct error *error)
{
    const struct latency_settings *settings = latency->settings;
    struct candidates candidates = interpret(latency, name);
    const struct subject *chosen =
        latency->session ? choose(latency, &candidates, error) : &candidates.items[0];

    if (!chosen)
        return false;

    struct subject subject = *chosen;
    bool needs_each_call = latency_lists_calls(settings) || latency_wants_periods(settings) ||
                           latency_wants_uri(settings) || settings->print_script ||
                           latency_has_values(latency);
    struct process *process = latency->process;

    if (latency_wants_uri(settings) && process && !subject.language->request_uri &&
        !languages_expect_requests(process, settings->uri ? "--uri" : "--by-uri", error))
        return false;
    subject.is_timed_by_agent =
        (subject.language != &native_language || (settings->fast && subject.has_matched)) &&
        !needs_each_call && timers_are_usable();
    if (subject.language == &native_language && settings->fast && !needs_each_call &&
        !subject.is_timed_by_agent)
        notice(latency->notifier, "%s can't be timed inside the process, so it gets probes: %s",
               name,
               subject.has_matched ? "this machine's cycle counter is not steady"
                                   : "it is not loaded yet");
    if (subject.language == &native_language && process)
        latency->watches_catches = process_find_export(process, "__cxa_begin_catch");
    for_each_language(language)
        if (language->parks_in && process && language->recognize(process) &&
            (!language->provider || language == subject.language))
            latency->parks_in = language->parks_in(process);
    vector_push_in(&latency->arena, &latency->subjects, subject);
    return true;
}

static void warn_of_inlined_copies(struct latency *latency, const struct row *row)
{
    struct process *process =
        processes_find(session_host(latency->session)->processes, row->entry->pid);
    struct module *module = process ? process_find_module(process, row->entry->module) : NULL;
    uint64_t address = module ? module_find_symbol(module, row->entry->function) : 0;
    size_t copies = address ? debug_info_inlined_copies(module->elf, address - module->bias) : 0;

    if (copies > 0)
        notice(latency->notifier, "%s is also inlined in %zu place%s, where its calls are not seen",
               row->label, copies, plural(copies));
}

static void introduce(struct latency *latency, const struct subject *subject,
                      const struct probe *entry, struct row *row)
{
    struct text label = {0};

    text_append_escaped(&label, entry->module, strlen(entry->module));
    if (entry->module[0])
        text_append_string(&label, subject->language->separator);
    text_append_escaped(&label, entry->function, strlen(entry->function));
    row->label = arena_string(&latency->arena, text_string(&label));
    row->language = subject->language;
    row->entry = entry;
    text_close(&label);
}

/* A glob for just this name. sonde skips a probe that it can't make only if a glob has named it. */
static const char *as_glob(struct arena *arena, const char *name)
{
    int rest = (int)strlen(name) - 1;

    return rest >= 0 && (isalnum((unsigned char)name[rest]) || name[rest] == '_')
               ? arena_format(arena, "%.*s[%c]", rest, name, name[rest])
               : name;
}

/* For a function that --fast can't time in the process. */
static void time_by_script(struct latency *latency, const struct row *row, bool may_be_skipped)
{
    struct arena *arena = &latency->arena;
    const struct probe *entry = row->entry;
    const char *description =
        arena_format(arena, "%s:%s:%s", entry->provider_name,
                     spell(arena, &native_language, entry->module, strlen(entry->module)),
                     spell(arena, &native_language, entry->function, strlen(entry->function)));

    if (may_be_skipped)
        description = as_glob(arena, description);
    vector_push_in(arena, &latency->subjects,
                   (struct subject){row->label, &native_language, description, .has_matched = true,
                                    .is_fallback = true});
}

static bool names_many(const struct subject *subject)
{
    for (const char *at = subject->name; *at; at++)
        if (*at == '?' || (*at == '*' && !is_receivers_star(subject->name, at)))
            return true;
    return false;
}

/* The subjects from `first` on are those functions of a glob that time_by_script has taken. */
static void report_fallbacks(struct latency *latency, const struct subject *glob, size_t first,
                             size_t matched)
{
    size_t count = latency->subjects.count - first;
    struct text names = {0};

    if (count == 0 || !names_many(glob))
        return;
    for (size_t i = 0; i < MIN(count, (size_t)FALLBACKS_NAMED); i++) {
        text_append_string(&names, i > 0 ? ", " : "");
        text_append_string(&names, latency->subjects.items[first + i].name);
    }
    notice(latency->notifier,
           "%zu of the %zu functions of %s can't be timed inside the process, so they get probes: "
           "%s%s",
           count, matched, glob->name, text_string(&names), count > FALLBACKS_NAMED ? ", ..." : "");
    text_close(&names);
}

static bool adopt(struct latency *latency, const struct subject *subject, struct probe *entry,
                  struct error *error)
{
    bool is_glob = names_many(subject);
    struct row *row = rows_find_function(latency, entry->module, entry->function);

    if (!row->entry) {
        introduce(latency, subject, entry, row);
        if (subject->language == &native_language && !is_glob)
            warn_of_inlined_copies(latency, row);
    }
    if (!subject->is_timed_by_agent || timers_add(latency, entry, row, error))
        return true;
    if (subject->language == &native_language && !latency->has_script) {
        if (!is_glob)
            notice(latency->notifier, "%s can't be timed inside the process, so it gets probes: %s",
                   row->label, error->message);
        time_by_script(latency, row, is_glob && error->number == ENOTSUP);
        return true;
    }
    row->is_skipped = true;
    error_prefix(error, "can't time %s", row->label);
    if (is_glob)
        notice(latency->notifier, "%s", error->message);
    return is_glob;
}

bool subject_find_probes(struct latency *latency, struct error *error)
{
    bool ok = true;

    for (size_t at = 0; at < latency->subjects.count; at++) {
        const struct subject subject = latency->subjects.items[at]; /* the vector may grow */
        size_t first_fallback = latency->subjects.count;
        struct probes probes = {0};
        struct error gone; /* the process may have exited since it changed */

        if (subject.is_fallback || (subject.language != &native_language && !latency->has_script))
            continue;
        match(latency, &subject, true, &probes, &gone);
        latency->subjects.items[at].has_matched |= probes.count > 0;
        for (size_t i = 0; ok && i < probes.count; i++) {
            void **is_known = table_put(&latency->known_probes, &probes.items[i], sizeof(void *));

            if (!*is_known)
                ok = adopt(latency, &subject, probes.items[i], error);
            *is_known = latency;
        }
        report_fallbacks(latency, &subject, first_fallback, probes.count);
        vector_close(&probes);
    }
    return ok;
}
