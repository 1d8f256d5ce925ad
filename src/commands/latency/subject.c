/* From the names that a user gives to probes, and from those to the rows of the report. */
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "commands/latency/latency.h"
#include "elf/debug_info.h"
#include "process/follower.h"
#include "providers/uprobe/naming.h"
#include "providers/uprobe/spelling.h"

enum {
    FALLBACKS_NAMED = 5,
    KEYS_FOR_A_CPU = 8192,     /* between two drains; those of open calls are by thread and depth */
    KEYS_FOR_A_FUNCTION = 512, /* on each CPU, mostly its histogram's */
    KEY_BYTES = 72,
    MOST_SIZED_KEYS = 1 << 18,
};

/* What the name may mean in this process, the likeliest first. */
static struct subjects interpret(struct latency *latency, const char *name)
{
    struct arena *arena = &latency->arena;
    struct subjects out = {0};

    for_each_language(language) {
        struct function_names readings = {0};

        if (language->parse_name)
            language->parse_name(name, latency->process, arena, &readings);
        vector_for_each(reading, &readings)
            vector_push_in(arena, &out,
                           {name, language,
                            arena_format(arena, "%s$target:%s:%s", language->provider->name,
                                         naming_quote(arena, reading->scope),
                                         naming_quote(arena, reading->function)),
                            reading->label, reading->is_guess});
        if (readings.count > 0 && readings.items[0].is_certain)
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

    vector_for_each(probe, out)
        latency->has_long_names |=
            !latency->has_script && strlen((*probe)->function) >= LATENCY_STRING_BYTES;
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

/* Without one that has the names, their form decides their language. */
static void find_among_selected(struct latency *latency, const struct strings *names)
{
    vector_for_each(worker, &session_host(latency->session)->follower->all) {
        latency->process = (*worker)->is_worker ? (*worker)->process : NULL;
        if (latency->process && is_in_program(latency, names)) {
            process_hold(latency->process);
            return;
        }
    }
    latency->process = NULL;
}

void subject_find_program(struct latency *latency, const struct strings *names)
{
    if (session_host(latency->session)->selection) {
        find_among_selected(latency, names);
        return;
    }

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

    for_each_language(language) {
        if (!function || name <= function || !language->provider ||
            !string_starts_with(probe, language->provider->name))
            continue;
        text_printf(out, "%s%.*s%s", out->length ? ", " : "", (int)(function - module - 1),
                    module + 1,
                    function == module + 1 || name == function + 1 ? "" : language->separator);
        for (const char *at = function + 1; at < name; at++)
            if (*at != '"' && !string_starts_with(at, "\\$"))
                text_append_char(out, *at);
    }
}

/* In the program, or in the module that is named. */
static size_t count_inlined(struct latency *latency, const char *name)
{
    struct function_names readings = {0};
    struct text outline = {0};

    native_language.parse_name(name, NULL, &latency->arena, &readings);
    spelling_outline(readings.items[0].function, &outline);

    const char *dot = strrchr(text_string(&outline), '.');
    const struct module *module = process_find_module(latency->process, readings.items[0].scope);
    size_t count = module && outline.length > 0
                       ? debug_info_inlined_by_name(module->elf, dot ? dot + 1 : outline.bytes)
                       : 0;

    text_close(&outline);
    return count;
}

/* The engine speaks of probe descriptions, which the user has not written. */
static void explain_miss(struct latency *latency, const struct subjects *readings,
                         struct error *error)
{
    const char *name = readings->items[0].name;
    struct text nearest = {0};
    struct error other;

    vector_for_each(reading, readings) {
        struct error *miss = reading == readings->items ? error : &other;

        if (reading->is_guess ||
            (nearest.length > 0 && reading->language != readings->items[0].language) ||
            matches(latency, reading, false, miss))
            continue;
        for (const char *line = miss->fix; (line = strstr(line, "\n  ")); line += 3)
            append_as_name(line + 3, strcspn(line + 3, "\n"), &nearest);
    }
    error->line = 0;
    if (!error_has_tag(error, "D_PDESC_ZERO")) {
        error_prefix(error, "can't time %s", name);
    } else {
        size_t copies = !latency->process || (nearest.length > 0 &&
                                              readings->items[0].language != &native_language)
                            ? 0
                            : count_inlined(latency, name);

        error_set(error, "no function matches %s", name);
        if (copies > 0)
            error_set(error,
                      "no function matches %s: one of that name is inlined in %zu place%s, where "
                      "no probe sees its calls",
                      name, copies, plural(copies));
    }
    if (nearest.length > 0)
        error_fix(error, "The nearest are: %s", nearest.bytes);
    text_close(&nearest);
}

/* Leaves the first reading that matches, or else those of the likeliest language, to wait for. */
static bool choose(struct latency *latency, struct subjects *readings, struct error *error)
{
    const struct subject likeliest = readings->items[0];
    struct host *host = session_host(latency->session);
    struct error ignored;
    bool is_any_language = !latency->process; /* as the process is yet to come */
    size_t kept = 0;

    vector_for_each(reading, readings) {
        if ((reading->has_matched = matches(latency, reading, false, &ignored))) {
            *readings = (struct subjects){reading, 1};
            return true;
        }
    }
    explain_miss(latency, readings, error);
    vector_for_each(reading, readings)
        if ((reading->language == likeliest.language || is_any_language) && !reading->is_guess &&
            matches(latency, reading, true, &ignored))
            readings->items[kept++] = *reading;
    readings->count = kept;
    if (kept > 0 && !host_has_command(host))
        notice(latency->notifier, "nothing matches %s yet; waiting for more code to load%s%s",
               likeliest.name, error->fix[0] ? ". " : "", error->fix);
    return kept > 0;
}

void subject_explain_missing(struct latency *latency)
{
    struct error error;

    vector_for_each(subject, &latency->subjects) {
        struct subjects readings = {subject, 1};

        if (subject->has_matched || subject->is_alternative ||
            matches(latency, subject, false, &error))
            continue;
        while (subject + readings.count <= &vector_last(&latency->subjects) &&
               subject[readings.count].is_alternative)
            readings.count++;
        explain_miss(latency, &readings, &error);
        if (error.fix[0])
            notice(latency->notifier, "%s. %s", error.message, error.fix);
    }
}

bool subject_resolve(struct latency *latency, const char *name, struct error *error)
{
    const struct latency_settings *settings = latency->settings;
    struct subjects readings = interpret(latency, name);

    if (!latency->session)
        readings.count = 1;
    else if (!choose(latency, &readings, error))
        return false;

    struct subject subject = readings.items[0];
    bool needs_each_call = latency_needs_each_call(settings) || latency_has_values(latency);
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
    if (subject.language == &native_language && process && !settings->events)
        latency->watches_catches = process_find_export(process, "__cxa_begin_catch");
    if (subject.language->wait_rules)
        latency->wait_rules = subject.language->wait_rules;
    for_each_language(language)
        if (language->parks_in && process && language->recognize(process) &&
            (!language->provider || language == subject.language))
            latency->parks_in = language->parks_in(process);
    vector_for_each(reading, &readings) {
        reading->is_timed_by_agent =
            subject.is_timed_by_agent &&
            (reading->language == subject.language || reading->language != &native_language);
        reading->is_alternative = reading > readings.items;
        vector_push_in(&latency->arena, &latency->subjects, *reading);
    }
    return true;
}

/* The engine's tables suit any script, and take longer to make than all the rest of a start. */
bool subject_size_tables(struct latency *latency, struct error *error)
{
    struct host *host = session_host(latency->session);
    struct probes probes = {0};
    struct error ignored;
    bool is_bounded = !host->option(host, "aggsize") && !latency_has_values(latency) &&
                      !latency_has_keys(latency) && !latency_wants_uri(latency->settings);

    vector_for_each(subject, &latency->subjects)
        is_bounded = is_bounded && subject->language == &native_language && subject->has_matched &&
                     !glob_is_pattern(subject->name) &&
                     match(latency, subject, false, &probes, &ignored);

    size_t keys = (KEYS_FOR_A_CPU + probes.count * KEYS_FOR_A_FUNCTION) *
                  (size_t)sysconf(_SC_NPROCESSORS_CONF);

    vector_close(&probes);
    return !is_bounded || keys > MOST_SIZED_KEYS ||
           session_set_option(latency->session, "aggsize",
                              arena_format(&latency->arena, "%zu", keys * KEY_BYTES), error);
}

bool subject_check_options(struct latency *latency, struct error *error)
{
    const struct latency_settings *settings = latency->settings;
    bool has_native = false, has_managed = false, has_overrides = false;

    vector_for_each(subject, &latency->subjects) {
        has_native |= subject->language == &native_language;
        has_managed |= subject->language != &native_language;
        has_overrides |= subject->language->provider->list_overrides != NULL;
    }
    for_each_language(language)
        has_managed |= settings->shows_native && language->frames &&
                       (!latency->process || language->recognize(latency->process));
    /* Release 0.1.0 took it. */
    if (settings->fast && !has_native)
        notice(latency->notifier, "--fast has no effect: it is for native functions");
    if (settings->overrides && !has_overrides)
        error_set(error, "--overrides means nothing here: sonde finds none in this language");
    else if (settings->shows_native && !has_managed)
        error_set(error, "--native means nothing here: all frames of this process are shown");
    else
        return true;
    return error_fix(error, "Leave it out.");
}

static const char *label_of(struct arena *arena, const struct language *language,
                            const struct probe *entry)
{
    return string_escaped(arena, arena_format(arena, "%s%s%s", entry->module,
                                              entry->module[0] ? language->separator : "",
                                              entry->function));
}

static void introduce(struct latency *latency, const struct subject *subject, struct probe *entry,
                      struct row *row)
{
    entry->is_kept = true;
    row->label = label_of(&latency->arena, subject->language, entry);
    row->language = subject->language;
    row->entry = entry;
    row->is_skipped &= !row->is_unwanted;
    row->is_unwanted = false;
}

/* A glob for just this name. sonde skips a probe that it can't make only if a glob has named it. */
static const char *as_glob(struct arena *arena, const char *name)
{
    int rest = (int)strlen(name) - 1;

    return rest >= 0 && !glob_is_pattern(name) &&
                   (isalnum((unsigned char)name[rest]) || name[rest] == '_')
               ? arena_format(arena, "%.*s[%c]", rest, name, name[rest])
               : name;
}

/* Not by the star of a pointer type, of a receiver or of an operator. */
static bool names_many(const struct subject *subject)
{
    for (const char *at = subject->name; *at; at++)
        if (*at == '?' || (*at == '*' && !strstr(subject->name, "operator") &&
                           !(at > subject->name && at[-1] == '(') && at[1] != ')' && at[1] != ',' &&
                           at[1] != '>'))
            return true;
    return string_ends_with(subject->description, ":") ||
           string_ends_with(subject->description, "::*\"");
}

/* For a function that --fast can't time in the process. Its overloads and clones go with it. */
static void time_by_script(struct latency *latency, const struct subject *subject, struct row *row,
                           bool may_be_skipped)
{
    struct arena *arena = &latency->arena;
    const struct probe *entry = row->entry;
    const char *function = may_be_skipped ? as_glob(arena, entry->function) : entry->function;
    const char *description =
        names_many(subject)
            ? arena_format(arena, "%s:%s:%s", entry->provider_name,
                           naming_quote(arena, entry->module), naming_quote(arena, function))
            : subject->description;

    row->has_fallen_back = true;
    timers_drop(latency, row);
    vector_push_in(arena, &latency->subjects,
                   (struct subject){row->label, &native_language, description, .has_matched = true,
                                    .is_fallback = true});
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

/* The script has probes on all of the subject, so it times what no agent can. */
static void defer(struct latency *latency, const struct subject *subject, struct probe *entry,
                  struct row *row)
{
    const char *description = arena_format(&latency->arena, "%s$target:%s:%s",
                                           entry->provider->name, entry->module, entry->function);
    struct error error;

    /* However short a call that parks is, it may be part of a slow one. */
    if (latency_wants_periods(latency->settings) && latency->parks_in &&
        glob_matches(latency->parks_in, description))
        return;
    if (!timers_add(latency, subject, entry, row, &error) && !latency->has_script &&
        !names_many(subject))
        notice(latency->notifier, "%s can't be timed inside the process, so it gets probes: %s",
               row->label, error.message);
}

static bool adopt(struct latency *latency, const struct subject *subject, struct probe *entry,
                  struct error *error)
{
    struct host *host = session_host(latency->session);
    bool is_glob = names_many(subject);
    struct row *row = rows_find_function(latency, entry->module, entry->function);

    if (!row->entry)
        introduce(latency, subject, entry, row);
    if (subject->is_deferred)
        defer(latency, subject, entry, row);
    if (!subject->is_timed_by_agent || row->has_fallen_back ||
        timers_add(latency, subject, entry, row, error))
        return true;
    if (subject->language == &native_language && !latency->has_script) {
        if (!is_glob)
            notice(latency->notifier, "%s can't be timed inside the process, so it gets probes: %s",
                   row->label, error->message);
        time_by_script(latency, subject, row, error->number == ENOTSUP);
        return true;
    }
    row->is_skipped = true;
    error_prefix(error, "can't time %s", row->label);
    if (is_glob)
        notice(latency->notifier, "%s", error->message);
    return is_glob || host->give_up(host, entry->pid, error);
}

/* Leaves only the function that is shown as the subject is written, if there is one. */
static void keep_exact(struct latency *latency, const struct subject *subject,
                       struct probes *probes)
{
    struct arena arena = {0};
    size_t kept = 0;

    for (size_t i = 0; subject->label && i < probes->count; i++) {
        struct probe *probe = probes->items[i];

        if (strcasecmp(label_of(&arena, subject->language, probe), subject->label) == 0) {
            probes->items[i] = probes->items[kept];
            probes->items[kept++] = probe;
        }
    }
    arena_close(&arena);
    for (; kept > 0 && probes->count > kept; probes->count--) {
        struct row *row =
            rows_find_function(latency, vector_last(probes)->module, vector_last(probes)->function);

        if (!row->entry)
            row->is_unwanted = row->is_skipped = true;
    }
}

/* The script will time all that the subject matches. */
static void leave_to_script(struct latency *latency, const struct probes *probes)
{
    vector_for_each(probe, probes) {
        struct row *row = rows_find_function(latency, (*probe)->module, (*probe)->function);

        row->has_fallen_back = true;
        timers_drop(latency, row);
    }
}

bool subject_find_probes(struct latency *latency, struct error *error)
{
    bool ok = true;

    for (size_t at = 0; at < latency->subjects.count; at++) {
        /* The first to match a function adopts it, and of a question's rows the last counts. */
        size_t index = latency->has_agent_keys && latency->question != QUESTIONS
                           ? latency->subjects.count - 1 - at
                           : at;
        const struct subject subject = latency->subjects.items[index]; /* the vector may grow */
        size_t first_fallback = latency->subjects.count;
        struct probes probes = {0};
        struct error gone; /* the process may have exited since it changed */

        if (subject.is_fallback || (subject.language != &native_language && !latency->has_script))
            continue;
        match(latency, &subject, true, &probes, &gone);
        keep_exact(latency, &subject, &probes);
        vector_for_each(reading, &latency->subjects)
            reading->has_matched |= reading->name == subject.name && probes.count > 0;
        for (size_t i = 0; ok && i < probes.count; i++) {
            if (!probes.items[i]->is_adopted)
                ok = adopt(latency, &subject, probes.items[i], error);
            probes.items[i]->is_adopted = true;
            if (latency->subjects.count > first_fallback && !names_many(&subject))
                leave_to_script(latency, &probes);
        }
        report_fallbacks(latency, &subject, first_fallback, probes.count);
        vector_close(&probes);
    }
    return ok;
}
