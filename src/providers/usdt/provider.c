/*
 * USDT: the probes that a program was built with. Each has the program's own provider name,
 * followed by the process id. Where a glob means the whole machine, a probe is of a file and has no
 * process, so that it fires in new ones from their first instruction. The kernel raises a probe's
 * semaphore while it is attached.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/table.h"
#include "dlang/type.h"
#include "elf/identity.h"
#include "process/follower.h"
#include "providers/pid/markers.h"
#include "providers/uprobe/naming.h"
#include "providers/uprobe/uprobe.h"
#include "providers/uprobe/watch.h"
#include "providers/usdt/needs.h"
#include "providers/usdt/semaphores.h"

/* The notes of one name in one function. */
struct usdt_probe {
    struct probe probe;
    struct elf_file *elf;
    const struct module *module;   /* any load of that file */
    const struct symbol *function; /* NULL in a stripped file */
    VECTOR(const struct usdt_note *) notes;
};

struct usdt_probes {
    VECTOR_OF(struct usdt_probe *);
};

struct doubled_semaphore {
    const struct usdt_probe *probe;
    const struct usdt_note *note;
    bool has_failed;
};

struct usdt_provider {
    struct host *host;
    struct arena arena;
    struct table
        modules; /* a process and a file, or a file's version, to their struct usdt_probes */
    struct table firings; /* by the operands of the arguments in use, to share programs */
    struct table told;    /* the notices that have been given */
    struct firing silent; /* of a site that is there only for its semaphore */
    VECTOR(struct doubled_semaphore) doubled;
};

struct process_list {
    VECTOR_OF(struct process *);
};

static void *usdt_open(struct host *host)
{
    struct usdt_provider *provider = memory_alloc(sizeof(*provider));

    provider->host = host;
    return provider;
}

static const char *with_dashes(struct arena *arena, const char *name)
{
    char *result = arena_string(arena, name);
    char *to = result;

    for (; *name; name++) {
        bool is_pair = name[0] == '_' && name[1] == '_';

        *to++ = is_pair ? '-' : *name;
        name += is_pair;
    }
    *to = '\0';
    return result;
}

static uint64_t start_of(const struct symbol *function)
{
    return function ? function->address : 0;
}

static void add_note(struct arena *arena, const struct module *module, const struct usdt_note *note,
                     pid_t pid, struct usdt_probes *probes)
{
    const struct symbol *function = elf_symbol_at(module->elf, note->address);
    struct usdt_probe *probe = NULL;

    vector_for_each(known, probes)
        if (start_of((*known)->function) == start_of(function) &&
            string_equals((*known)->notes.items[0]->name, note->name) &&
            string_equals((*known)->notes.items[0]->provider, note->provider))
            probe = *known;
    if (!probe) {
        probe = ARENA_NEW(arena, struct usdt_probe);
        *probe = (struct usdt_probe){
            {arena_format(arena, "%s%.0d", string_escaped(arena, note->provider), pid),
             string_escaped(arena, module->name), function ? naming_function(arena, function) : "",
             string_escaped(arena, with_dashes(arena, note->name)), pid},
            module->elf,
            module,
            function};
        vector_push_in(arena, probes, probe);
    }
    vector_push_in(arena, &probe->notes, note);
}

static const struct usdt_probes *probes_of(struct usdt_provider *provider,
                                           const struct module *module, bool is_machine_wide)
{
    const void *key[] = {module->process, module->elf};
    const struct file_version *version = &elf_identity(module->elf)->version;
    void **probes = is_machine_wide ? table_put(&provider->modules, version, sizeof(*version))
                                    : table_put(&provider->modules, key, sizeof(key));
    struct usdt_notes notes = {0};

    if (*probes)
        return *probes;
    *probes = ARENA_NEW(&provider->arena, struct usdt_probes);
    if (!is_machine_wide)
        process_hold(module->process);
    if (elf_descriptor(module->elf) >= 0)
        usdt_read_notes(module->elf, &provider->arena, &notes);
    if (notes.count > 0)
        elf_hold(module->elf);
    vector_for_each(note, &notes)
        if (!provider->host->has_process_provider(provider->host, note->provider))
            add_note(&provider->arena, module, note, is_machine_wide ? 0 : module->process->pid,
                     *probes);
    return *probes;
}

/* A glob such as sys* is for the providers that it matches, and no reason to read every process. */
static bool means_machine(const struct usdt_provider *provider, const struct pattern *pattern)
{
    const char *name = pattern->provider;
    char stem[64];

    if (provider->host->targets.count > 0 || provider->host->selection ||
        !string_ends_with(name, "*"))
        return false;
    for (size_t i = 0; providers[i]; i++)
        if (glob_matches(name, providers[i]->name))
            return false;
    snprintf(stem, sizeof(stem), "%.*s", (int)strcspn(name, "0123456789*?["), name);
    return !provider->host->has_process_provider(provider->host, stem);
}

/* The processes that a pattern can mean: one by its number, or else the targets. */
static struct process_list find_processes(struct usdt_provider *provider,
                                          const struct pattern *pattern)
{
    struct host *host = provider->host;
    struct process_list found = {0};
    bool is_open = !*pattern->provider || glob_is_pattern(pattern->provider);
    char name[PROVIDER_NAME_BYTES];
    struct error ignored;
    struct process *process;
    pid_t pid = 0;

    snprintf(name, sizeof(name), "%s", pattern->provider);
    if (naming_split_provider(pattern->provider, name, &pid) &&
        provider->host->has_process_provider(provider->host, name))
        return found;
    vector_for_each(target, &host->targets) {
        /* A provider's own name may end in a digit, as in "sqlite3". */
        bool is_named =
            string_ends_with(pattern->provider, arena_format(&provider->arena, "%d", target->pid));

        if ((is_named || (is_open && pid == 0)) &&
            (process = processes_find(host->processes, target->pid)))
            vector_push_in(&provider->arena, &found, process);
    }
    if (found.count == 0 && pid != 0 && (process = processes_get(host->processes, pid, &ignored)))
        vector_push_in(&provider->arena, &found, process);
    return found;
}

static bool matches(const struct usdt_probe *probe, const struct pattern *pattern)
{
    return glob_matches(pattern->provider, probe->probe.provider_name) &&
           (glob_matches(pattern->name, probe->probe.name) ||
            glob_matches(pattern->name, probe->notes.items[0]->name)) &&
           (probe->function ? naming_matches(pattern->function, probe->function)
                            : glob_matches(pattern->function, ""));
}

static void match_in(struct usdt_provider *provider, const struct process *process,
                     const struct pattern *pattern, bool is_machine_wide, struct probes *out)
{
    vector_for_each(module, &process->modules) {
        if (!module_matches(*module, pattern->module))
            continue;
        vector_for_each(probe, probes_of(provider, *module, is_machine_wide)) {
            (*probe)->module = *module; /* the first may have gone with its process */
            if (matches(*probe, pattern))
                vector_push(out, &(*probe)->probe);
        }
    }
}

/* A listing shows each process. */
static void match_in_machine(struct usdt_provider *provider, const struct pattern *pattern,
                             struct probes *out)
{
    struct follower *follower = provider->host->follower;

    follower_widen(follower, FOLLOW_MACHINE);
    vector_for_each(followed, &follower->all) {
        (*followed)->watches_modules = true;
        match_in(provider, (*followed)->process, pattern, !provider->host->is_listing, out);
    }
}

static bool usdt_match(void *self, const struct pattern *pattern, struct probes *out,
                       struct error *error)
{
    struct usdt_provider *provider = self;
    struct process_list processes;
    size_t count_before = out->count;

    (void)error;
    /* BEGIN, tick-1s and the like are no reason to read a target's files. */
    if (!*pattern->provider &&
        (string_equals(pattern->name, "BEGIN") || string_equals(pattern->name, "END") ||
         string_equals(pattern->name, "ERROR") || string_starts_with(pattern->name, "tick-") ||
         string_starts_with(pattern->name, "profile-")))
        return true;
    if (means_machine(provider, pattern))
        match_in_machine(provider, pattern, out);
    processes = find_processes(provider, pattern);
    vector_for_each(process, &processes) {
        match_in(provider, *process, pattern, false, out);
        if (*pattern->provider || out->count > count_before)
            watch_process(provider->host->code_watch, *process,
                          out->count > count_before ? pattern->module : "");
    }
    return true;
}

static void suggest_in(struct usdt_provider *provider, const struct process *process,
                       const struct pattern *pattern, struct nearest *out)
{
    vector_for_each(module, &process->modules) {
        vector_for_each(each, probes_of(provider, *module, false)) {
            const struct probe *probe = &(*each)->probe;
            const char *label =
                arena_format(&provider->arena, "%s:::%s", probe->provider_name, probe->name);

            if (*pattern->name)
                nearest_offer(out, pattern->name, probe->name, label);
            else
                nearest_offer(out, pattern->provider, probe->provider_name, label);
        }
    }
}

static void usdt_suggest(void *self, const struct pattern *pattern, struct nearest *out)
{
    struct usdt_provider *provider = self;
    struct process_list processes = find_processes(provider, pattern);
    struct process *process;

    vector_for_each(named, &processes)
        suggest_in(provider, *named, pattern, out);
    /* The usual slip is to leave out $target. */
    vector_for_each(target, &provider->host->targets)
        if (!string_starts_with(pattern->provider, "pid") &&
            (process = processes_find(provider->host->processes, target->pid)))
            suggest_in(provider, process, pattern, out);
}

/* A provider that a process lacks is waited for, unless its name is near one that it has. */
static bool usdt_may_match_later(void *self, const struct pattern *pattern)
{
    struct usdt_provider *provider = self;
    struct process_list processes = find_processes(provider, pattern);
    struct nearest nearest = {0};
    char name[PROVIDER_NAME_BYTES];
    pid_t pid;

    if (provider->host->is_listing || processes.count == 0 ||
        !naming_split_provider(pattern->provider, name, &pid) ||
        !host_find_target(provider->host, processes.items[0]->pid))
        return false;
    vector_for_each(module, &processes.items[0]->modules)
        vector_for_each(probe, probes_of(provider, *module, false))
            nearest_offer(&nearest, name, (*probe)->notes.items[0]->provider, NULL);
    return nearest.count == 0;
}

static bool usdt_typed_argument(void *self, const struct probe *shown, unsigned index,
                                struct typed_argument *out)
{
    const struct usdt_provider *provider = self;
    const struct usdt_note *note = ((const struct usdt_probe *)shown)->notes.items[0];
    const struct usdt_argument *argument;

    if (index >= note->arguments.count || index >= PROBE_ARGUMENT_COUNT)
        return false;
    argument = &note->arguments.items[index];
    if (!usdt_is_integer(argument))
        return false;
    *out = (struct typed_argument){
        index, type_integer(provider->host->types, argument->size, argument->is_signed)};
    return true;
}

static bool fail_argument(struct arena *arena, const struct usdt_note *note, unsigned index,
                          struct error *error)
{
    const char *operand = note->arguments.items[index].operand;

    error_set(error, "arg%u is at %s, where sonde can't read it", index,
              string_escaped(arena, operand));
    if (*operand != '%')
        error_fix(error, "if that names a variable that is stripped, or that has a namesake in "
                         "another source file, install the program's debug symbols");
    return false;
}

static const struct firing *find_firing(struct usdt_provider *provider, struct elf_file *elf,
                                        const struct usdt_note *note, uint32_t used_arguments,
                                        struct error *error)
{
    struct firing firing = uprobe_firing();
    struct text key = {0};
    bool is_local = false;
    void **shared;

    firing.guard = markers_guard(provider->host);
    for (unsigned i = 0; i < MIN(note->arguments.count, (size_t)PROBE_ARGUMENT_COUNT); i++) {
        const struct usdt_argument *argument = &note->arguments.items[i];

        if (!(used_arguments >> i & 1))
            continue;
        firing.arguments[i] = usdt_locate_argument(elf, note, i, &provider->arena, &is_local);
        if (!firing.arguments[i]) {
            text_close(&key);
            fail_argument(&provider->arena, note, i, error);
            return NULL;
        }
        text_printf(&key, "%u %u %d %s\n", i, argument->size, argument->is_signed,
                    argument->operand);
    }
    if (is_local)
        text_printf(&key, "%p", (const void *)note);
    shared = table_put_string(&provider->firings, text_string(&key));
    text_close(&key);
    if (!*shared)
        *shared = arena_copy(&provider->arena, &firing, sizeof(firing));
    return *shared;
}

static bool add_site(struct usdt_provider *provider, struct usdt_probe *probe,
                     const struct usdt_note *note, const struct firing *firing, struct sites *out,
                     struct error *error)
{
    struct marker_site site = {
        {{elf_attach_path(probe->elf), probe->probe.pid, .module = probe->module}},
        note->address,
        note->provider,
        firing == &provider->silent};

    if (!elf_address_to_offset(probe->elf, note->address, &site.uprobe.offset) ||
        (note->semaphore &&
         !elf_address_to_offset(probe->elf, note->semaphore, &site.uprobe.semaphore_offset)))
        return error_set(error, "its semaphore at 0x%" PRIx64 " is not in the file",
                         note->semaphore);
    if (note->semaphore && semaphore_has_double(probe->elf, note->semaphore))
        vector_push_in(&provider->arena, &provider->doubled, {probe, note});
    vector_push(out, {&probe->probe, firing, .cost_ns = uprobe_cost_ns(true),
                      .has_fast_path = probe->probe.pid != 0,
                      .detail = arena_copy(&provider->arena, &site, sizeof(site))});
    return true;
}

static void tell_of_option(struct usdt_provider *provider, const struct usdt_probe *probe,
                           const char *option)
{
    const char *message = arena_format(
        &provider->arena, "%s:::%s will never fire in process %d: start it with %s",
        probe->probe.provider_name, probe->probe.name, probe->module->process->pid, option);
    void **told = table_put_string(&provider->told, message);

    if (!*told)
        notice(provider->host->notifier, "%s", message);
    *told = provider;
}

#define ASK_LANGUAGE(name, NAME) name##_note_needs(probe->module, probe->notes.items[0], &needs);

static bool meet_needs(struct usdt_provider *provider, struct usdt_probe *probe, struct sites *out,
                       struct error *error)
{
    struct note_needs needs = {0};

    FOR_EACH_LANGUAGE_WITH_NOTES(ASK_LANGUAGE)
    if (needs.start_option)
        tell_of_option(provider, probe, needs.start_option);
    if (!needs.semaphore_of)
        return true;
    provider->silent = uprobe_firing();
    provider->silent.guard = location_constant(&provider->arena, 0);
    vector_for_each(other, probes_of(provider, probe->module, probe->probe.pid == 0))
        if (string_equals((*other)->notes.items[0]->name, needs.semaphore_of))
            return add_site(provider, probe, (*other)->notes.items[0], &provider->silent, out,
                            error);
    return true;
}

static bool usdt_sites(void *self, struct probe *shown, uint32_t used_arguments, struct sites *out,
                       struct error *error)
{
    struct usdt_provider *provider = self;
    struct usdt_probe *probe = (struct usdt_probe *)shown;

    vector_for_each(note, &probe->notes) {
        const struct firing *firing =
            find_firing(provider, probe->elf, *note, used_arguments, error);

        if (!firing || !add_site(provider, probe, *note, firing, out, error))
            return false;
    }
    return meet_needs(provider, probe, out, error);
}

static bool usdt_attach(void *self, const struct sites *sites, int program_fd, struct links *out,
                        struct error *error)
{
    const struct usdt_provider *provider = self;
    struct sites plain = {0};
    bool ok;

    vector_for_each(site, sites)
        if (!markers_take(provider->host, site, program_fd, out))
            vector_push(&plain, *site);
    ok = uprobe_attach_sites(&plain, program_fd, provider->host->notifier, out, error);
    vector_close(&plain);
    return ok;
}

/* After every round, as a library that is loaded again has its probes already. */
static void settle_semaphores(struct usdt_provider *provider)
{
    struct error error;

    vector_for_each(semaphore, &provider->doubled) {
        const struct probe *probe = &semaphore->probe->probe;

        vector_for_each(followed, &provider->host->follower->all) {
            if (!(*followed)->process || (probe->pid && probe->pid != (*followed)->pid))
                continue;
            vector_for_each(module, &(*followed)->process->modules) {
                if ((*module)->elf != semaphore->probe->elf || (*module)->is_second_mapping ||
                    semaphore_settle(*module, semaphore->note, &error) || semaphore->has_failed)
                    continue;
                semaphore->has_failed = true;
                notice(provider->host->notifier, "%s:::%s may not fire: %s", probe->provider_name,
                       probe->name, error.message);
            }
        }
    }
}

static bool usdt_start(void *self, struct error *error)
{
    (void)error;
    settle_semaphores(self);
    return true;
}

static void usdt_forget(void *self, const struct process *process)
{
    struct usdt_provider *provider = self;
    const struct modules *lists[] = {&process->modules, &process->unmapped};

    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        vector_for_each(module, lists[i]) {
            const void *key[] = {process, (*module)->elf};

            table_remove(&provider->modules, key, sizeof(key));
        }
    }
}

static void usdt_close(void *self)
{
    struct usdt_provider *provider = self;

    table_close(&provider->modules);
    table_close(&provider->firings);
    table_close(&provider->told);
    arena_close(&provider->arena);
    free(provider);
}

const struct provider usdt_provider = {
    .name = "usdt",
    .open = usdt_open,
    .match = usdt_match,
    .suggest = usdt_suggest,
    .may_match_later = usdt_may_match_later,
    .typed_argument = usdt_typed_argument,
    .sites = usdt_sites,
    .attach = usdt_attach,
    .start = usdt_start,
    .forget = usdt_forget,
    .close = usdt_close,
};
