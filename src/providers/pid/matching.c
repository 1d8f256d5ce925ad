/* From a description such as pid123:libc:str*:entry to probes. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "elf/demangle.h"
#include "providers/pid/pid.h"
#include "providers/uprobe/hazards.h"
#include "providers/uprobe/naming.h"

enum {
    ONE_EDIT = 16, /* as base/nearest.h measures. libjvm is only two from libjli */
};

/* One description, in one module. */
struct search {
    struct pid_provider *provider;
    const struct pattern *pattern;
    struct tracee *tracee;
    struct module *module;
    struct table seen; /* addresses, so that a function with many names is matched once */
    struct probes *out;
    struct error *error;

    struct spelling spelling;
    struct candidates candidates; /* those that fit best so far, in all modules */
    struct candidate current;
};

static bool tag_error(struct error *error, const char *tag)
{
    error->tag = tag;
    return false;
}

static bool find_pid(const struct pattern *pattern, pid_t *pid)
{
    char name[PROVIDER_NAME_BYTES];

    return naming_split_provider(pattern->provider, name, pid) && string_equals(name, "pid");
}

struct tracee *pid_find_tracee(struct pid_provider *provider, pid_t pid, struct error *error)
{
    struct process *process;
    struct tracee *tracee;

    vector_for_each(known, &provider->tracees)
        if ((*known)->process->pid == pid && !(*known)->is_forgotten)
            return *known;
    process = processes_get(provider->host->processes, pid, error);
    if (!process)
        return NULL;
    if (process->executable && !elf_is_native(process->executable->elf)) {
        error_set(error, "pid %d is not a 64-bit program for this machine", pid);
        return NULL;
    }
    tracee = memory_alloc(sizeof(*tracee));
    *tracee = (struct tracee){process, .avoids_calls =
                                           !provider->host->is_listing && hazard_in_calls(process)};
    tracee->provider_name = arena_format(&tracee->arena, "pid%d", pid);
    vector_push_in(&provider->arena, &provider->tracees, tracee);
    return tracee;
}

/* The vDSO is no file, and what sonde has put into a process is not the process's own. */
static bool can_have_probes(const struct module *module)
{
    return elf_descriptor(module->elf) >= 0 && elf_is_native(module->elf) &&
           !string_starts_with(module->path, "/memfd:sonde-");
}

static bool is_function(const struct module *module, const struct symbol *symbol)
{
    return (symbol->kind == SYMBOL_FUNCTION || symbol->kind == SYMBOL_INDIRECT_FUNCTION) &&
           elf_is_code(module->elf, symbol->address) && !string_ends_with(symbol->name, ".cold") &&
           !strstr(symbol->name, ".cold.");
}

/* With -x signatures, as stacks tell functions of one name apart. */
static const char *name_function(struct search *search, const struct symbol *symbol)
{
    struct host *host = search->provider->host;
    struct arena *arena = &search->tracee->arena;
    const char *name = naming_function(arena, symbol);
    struct text signature = {0};

    if (!host->option(host, "signatures"))
        return name;
    if (demangle_applies(symbol->name) && !symbol->is_old_version &&
        elf_is_overloaded(search->module->elf, symbol->name) &&
        demangle(symbol->name, DEMANGLE_SIGNATURE, &signature))
        name = string_escaped(arena, text_string(&signature));
    text_close(&signature);
    return symbol->has_namesake
               ? arena_format(arena, "%s@%s", name, string_escaped(arena, symbol->version))
               : name;
}

/* A copy goes by the name of the function that was asked for. */
static const char *name_probe(struct search *search, const struct symbol *symbol)
{
    struct arena *arena = &search->tracee->arena;
    struct symbol stem = *symbol;
    size_t length;

    if (search->current.kinship == KIN_THUNK) {
        vector_for_each(other, &search->candidates)
            if (other->kinship == KIN_ITSELF &&
                demangle_is_thunk_of(symbol->name, other->symbol->name))
                return name_function(search, other->symbol);
    } else if (search->current.kinship != KIN_ITSELF) {
        spelling_stem(symbol->name, &length);
        stem.name = arena_substring(arena, symbol->name, length);
    }
    return name_function(search, &stem);
}

static struct pid_probe *add_probe(struct search *search, const struct symbol *symbol,
                                   struct function *function, enum probe_kind kind, uint64_t offset)
{
    struct arena *arena = &search->tracee->arena;
    const uint64_t key[] = {(uintptr_t)search->module->elf,
                            symbol->address,
                            table_hash(symbol->name, strlen(symbol->name)),
                            kind,
                            offset,
                            search->current.kinship};
    struct pid_probe **probe =
        (struct pid_probe **)table_put(&search->tracee->probes, key, sizeof(key));

    if (!*probe) {
        const char *name = kind == PROBE_ENTRY    ? "entry"
                           : kind == PROBE_RETURN ? "return"
                                                  : arena_format(arena, "%" PRIx64, offset);

        elf_hold(search->module->elf);
        search->provider->return_count += kind == PROBE_RETURN;
        *probe = ARENA_NEW(arena, struct pid_probe);
        **probe = (struct pid_probe){
            {search->tracee->provider_name, string_escaped(arena, search->module->name),
             name_probe(search, symbol), name, search->tracee->process->pid},
            kind,
            offset,
            search->tracee,
            search->module->elf,
            symbol,
            function,
            .kinship = search->current.kinship,
            .has_original = search->current.has_original};
    }
    (*probe)->is_named |= search->current.fit != FIT_NONE && search->current.fit != FIT_GLOB;
    vector_push(search->out, &(*probe)->probe);
    return *probe;
}

static bool parse_offset(const char *name, uint64_t *offset)
{
    char *end;

    *offset = strtoull(name, &end, 16);
    return isxdigit((unsigned char)*name) && *end == '\0';
}

static bool fail_offset(struct search *search, const struct symbol *symbol,
                        const struct function *function, uint64_t offset)
{
    const char *name = naming_function(&search->provider->arena, symbol);
    uint64_t size = function->range.end - function->range.start;
    struct instruction in;

    if (offset >= size || !body_decode_around(function->elf, function->range.start,
                                              function->range.start + offset, &in))
        return error_set(search->error,
                         "offset 0x%" PRIx64 " is outside %s, which has 0x%" PRIx64 " bytes",
                         offset, name, size);
    error_set(search->error, "offset 0x%" PRIx64 " of %s is in the middle of an instruction",
              offset, name);
    return error_fix(search->error, "that instruction starts at offset %" PRIx64,
                     in.address - function->range.start);
}

static bool may_name_offsets(const struct pattern *pattern)
{
    bool names_functions = pattern->function[strspn(pattern->function, "*")] != '\0';

    /* Every instruction of a whole module is more than anybody means by leaving both out. */
    if (pattern->name[strspn(pattern->name, "*")] == '\0')
        return names_functions;
    return pattern->name[strspn(pattern->name, "0123456789abcdefABCDEFx*?[]-!")] == '\0';
}

static bool add_offsets(struct search *search, const struct symbol *symbol,
                        struct function *function)
{
    const struct body *body = function_body(search->provider, function);
    size_t count_before = search->out->count;
    uint64_t wanted;
    bool is_exact = parse_offset(search->pattern->name, &wanted);

    for (size_t i = 0; body && i < body->steps.count; i++) {
        const struct step *step = &body->steps.items[i];
        uint64_t offset = step->address - function->range.start;
        char name[sizeof("ffffffffffffffff")];

        snprintf(name, sizeof(name), "%" PRIx64, offset);
        if (step->address >= function->range.start && step->address < function->range.end &&
            (is_exact ? offset == wanted
                      : step->is_reachable && glob_matches(search->pattern->name, name)))
            add_probe(search, symbol, function, PROBE_OFFSET, offset);
    }
    if (!is_exact || search->out->count > count_before || !*search->pattern->function ||
        glob_is_pattern(search->pattern->function))
        return true;
    fail_offset(search, symbol, function, wanted);
    return tag_error(search->error, "D_PROC_OFF");
}

/* `function` is NULL if it is not known yet. */
static bool add_probes(struct search *search, const struct symbol *symbol,
                       struct function *function)
{
    if (glob_matches(search->pattern->name, "return"))
        add_probe(search, symbol, function, PROBE_RETURN, 0);
    if (glob_matches(search->pattern->name, "entry"))
        add_probe(search, symbol, function, PROBE_ENTRY, 0);
    return !function || search->current.has_original || !may_name_offsets(search->pattern) ||
           add_offsets(search, symbol, function);
}

static bool is_new(struct search *search, uint64_t address)
{
    const uint64_t key[] = {(uintptr_t)search->module, address};
    void **seen = table_put(&search->seen, key, sizeof(key));
    bool was_seen = *seen != NULL;

    *seen = search;
    return !was_seen;
}

static bool add_function(struct search *search, const struct symbol *symbol)
{
    uint64_t address = symbol->address;

    if (!is_new(search, address))
        return true;
    if (symbol->kind == SYMBOL_INDIRECT_FUNCTION) {
        address = module_resolve_indirect(search->module, symbol);
        if (address && !is_new(search, address))
            return true;
    }
    return add_probes(search, symbol,
                      address ? function_get(search->tracee, search->module->elf, address) : NULL);
}

/* A thunk never has just the name of its function. */
static bool is_as_good(const struct candidate *candidate, enum fit best)
{
    return candidate->fit == best ||
           (best == FIT_EXACT && candidate->kinship == KIN_THUNK && candidate->fit == FIT_SOURCE);
}

/* IFUNCs come first, as people know memcpy and not __memmove_avx_unaligned_erms. */
static bool gather_candidates(struct search *search)
{
    static const enum symbol_kind kinds[] = {SYMBOL_INDIRECT_FUNCTION, SYMBOL_FUNCTION};
    struct symbols symbols = elf_symbols_with(search->module->elf, search->spelling.word);

    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        vector_for_each(symbol, &symbols) {
            struct candidate candidate = {search->module, symbol};

            if (symbol->kind == kinds[k] &&
                (candidate.fit = spelling_fit(&search->spelling, symbol, &candidate.kinship)) &&
                is_function(search->module, symbol))
                vector_push(&search->candidates, candidate);
        }
    }
    return true;
}

/* Only those that fit at least this well. */
static bool add_candidates(struct search *search, enum fit least)
{
    struct candidates *all = &search->candidates;
    enum fit best = least;
    size_t kept = 0;
    bool ok = true;

    vector_for_each(candidate, all)
        best = MAX(best, candidate->fit);
    vector_for_each(candidate, all)
        kept += candidate->fit == best;
    if (kept == 0)
        return true;
    kept = 0;
    vector_for_each(candidate, all)
        if (is_as_good(candidate, best))
            all->items[kept++] = *candidate;
    all->count = kept;
    if (best != FIT_GLOB)
        copies_sort_out(search->provider, search->tracee, all);
    for (size_t i = 0; ok && i < all->count; i++) {
        search->current = all->items[i];
        search->module = search->current.module;
        ok = search->current.is_left_out || add_function(search, search->current.symbol);
    }
    all->count = 0;
    table_close(&search->seen);
    return ok;
}

static bool search_pointers(struct search *search)
{
    const char *name = search->pattern->function;
    const struct symbol *symbol =
        *name && !glob_is_pattern(name) ? elf_find_symbol(search->module->elf, name) : NULL;

    return !symbol || !pointer_is_called(search->provider, search->module, symbol) ||
           add_probes(search, symbol, NULL);
}

static bool search_modules(struct search *search, bool (*look)(struct search *))
{
    bool ok = true;

    for (size_t i = 0; ok && i < search->tracee->process->modules.count; i++) {
        search->module = search->tracee->process->modules.items[i];
        if (can_have_probes(search->module) &&
            module_matches(search->module, search->pattern->module))
            ok = look(search);
    }
    return ok;
}

bool pid_match(void *self, const struct pattern *pattern, struct probes *out, struct error *error)
{
    struct search search = {self, pattern, .out = out, .error = error};
    size_t count_before = out->count;
    pid_t pid;

    if (!find_pid(pattern, &pid)) {
        if (!string_starts_with(pattern->provider, "pid") ||
            isalpha((unsigned char)pattern->provider[3]))
            return true;
        error_set(error, "%s does not name a process", pattern->provider);
        error_fix(error, "write pid$target and use -c or -p, or give the number: pid1234");
        return tag_error(error, "D_PROC_BADPID");
    }
    search.tracee = pid_find_tracee(self, pid, error);
    if (!search.tracee)
        return tag_error(error, "D_PROC_GRAB");

    struct arena arena = {0};

    search.spelling = spelling_read(&arena, pattern->function);

    bool ok = search_modules(&search, gather_candidates) && add_candidates(&search, FIT_GLOB) &&
              (out->count > count_before || search_modules(&search, search_pointers)) &&
              (out->count > count_before || add_candidates(&search, FIT_ANY_OVERLOAD));

    vector_close(&search.candidates);
    arena_close(&arena);
    if (!ok)
        return false;
    watch_process(search.provider->watch, search.tracee->process,
                  out->count > count_before ? pattern->module : "");
    return true;
}

struct suggestion {
    const struct pattern *pattern;
    const char *probe_name;
    struct arena arena;
    struct nearest *out;
};

static void offer(struct suggestion *suggestion, const char *wanted, const char *candidate,
                  const struct module *module, const char *function)
{
    nearest_offer(suggestion->out, wanted, candidate,
                  arena_format(&suggestion->arena, "pid%d:%s:%s:%s", module->process->pid,
                               module->name, function, suggestion->probe_name));
}

static const char *last_scope(const char *outline)
{
    return strrchr(outline, '.') ? strrchr(outline, '.') + 1 : outline;
}

/* Names are compared without their arguments, and without scopes if the user has given none. */
static void suggest_functions(struct suggestion *suggestion, const struct module *module)
{
    struct symbols symbols = elf_symbols(module->elf);
    struct arena *arena = &suggestion->arena;
    bool has_parameters = strchr(suggestion->pattern->function, '(') != NULL;
    struct text wanted = {0};
    struct text outline = {0};
    struct text signature = {0};

    spelling_outline(suggestion->pattern->function, &wanted);

    const char *whole = text_string(&wanted);

    vector_for_each(symbol, &symbols) {
        if (!is_function(module, symbol))
            continue;

        const char *name = naming_function(arena, symbol);

        text_truncate(&outline, 0);
        text_truncate(&signature, 0);
        spelling_outline(name, &outline);
        if (has_parameters && demangle(symbol->name, DEMANGLE_SIGNATURE, &signature))
            name = text_string(&signature);
        name = naming_quote(arena, name);

        const char *own = text_string(&outline);
        const char *tail = own + outline.length;

        /* As many of its scopes as the user has given. */
        for (const char *dot = whole; dot && tail > own; dot = strchr(dot + 1, '.'))
            for (tail--; tail > own && tail[-1] != '.';)
                tail--;
        offer(suggestion, whole, tail, module, name);
        if (tail != own)
            offer(suggestion, whole, own, module, name);
        if (string_equals(last_scope(whole), last_scope(own))) /* in another scope */
            offer(suggestion, whole, arena_format(arena, "%s...", whole), module, name);
    }
    text_close(&wanted);
    text_close(&outline);
    text_close(&signature);
}

static const char *stem_of(struct arena *arena, const struct module *module)
{
    return arena_substring(arena, module->name, strcspn(module->name, "."));
}

static void suggest_module(struct suggestion *suggestion, const struct module *module)
{
    offer(suggestion, suggestion->pattern->module, stem_of(&suggestion->arena, module), module,
          suggestion->pattern->function);
}

static bool names_probes(const struct pattern *pattern)
{
    return glob_matches(pattern->name, "entry") || glob_matches(pattern->name, "return") ||
           may_name_offsets(pattern);
}

void pid_suggest(void *self, const struct pattern *pattern, struct nearest *out)
{
    struct suggestion suggestion = {pattern, pattern->name, .out = out};
    struct error ignored;
    pid_t pid;
    struct tracee *tracee = find_pid(pattern, &pid) ? pid_find_tracee(self, pid, &ignored) : NULL;

    if (!tracee)
        return;
    if (!names_probes(pattern))
        suggestion.probe_name = string_starts_with(pattern->name, "en") ? "entry" : "return";
    vector_for_each(module, &tracee->process->modules) {
        if (!can_have_probes(*module))
            continue;
        if (pattern->function[strspn(pattern->function, "*")] != '\0')
            suggest_functions(&suggestion, *module);
        else if (*pattern->module)
            suggest_module(&suggestion, *module);
        arena_close(&suggestion.arena);
    }
}

/* A module that is not loaded is waited for, unless its name looks like a slip of the pen. */
bool pid_may_match_later(void *self, const struct pattern *pattern)
{
    struct pid_provider *provider = self;
    struct nearest nearest = {0};
    struct error ignored;
    pid_t pid;
    struct tracee *tracee = find_pid(pattern, &pid) ? pid_find_tracee(self, pid, &ignored) : NULL;

    if (!tracee || provider->host->is_listing || !names_probes(pattern) ||
        process_find_module(tracee->process, pattern->module))
        return false;
    vector_for_each(module, &tracee->process->modules)
        nearest_offer(&nearest, pattern->module, stem_of(&tracee->arena, *module), NULL);

    return nearest.count == 0 || nearest.best[0].distance > ONE_EDIT;
}
