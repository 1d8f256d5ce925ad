/*
 * The calls of one function of the source may go to several places in a file: to clones, to thunks
 * that have a copy of it, and to wherever it was inlined. Each call is counted once, or else the
 * user is told what is missed.
 */
#include <string.h>

#include "elf/debug_info.h"
#include "elf/demangle.h"
#include "providers/pid/pid.h"
#include "providers/uprobe/naming.h"

static bool has_same_stem(const struct symbol *a, const struct symbol *b)
{
    size_t a_length, b_length;

    spelling_stem(a->name, &a_length);
    spelling_stem(b->name, &b_length);
    return a_length == b_length && memcmp(a->name, b->name, a_length) == 0;
}

static bool has_closer_kin(const struct candidates *all, const struct candidate *candidate,
                           enum kinship than)
{
    vector_for_each(other, all)
        if (other->module == candidate->module && other->kinship < than &&
            (candidate->kinship == KIN_THUNK
                 ? demangle_is_thunk_of(candidate->symbol->name, other->symbol->name)
                 : has_same_stem(other->symbol, candidate->symbol)))
            return true;
    return false;
}

/* As a deleting destructor may, or it may have the other inlined. */
static bool leads_to_another(struct pid_provider *provider, struct tracee *tracee,
                             const struct candidates *all, const struct candidate *candidate)
{
    uint64_t start = candidate->symbol->address;
    const struct body *body =
        function_body(provider, function_get(tracee, candidate->module->elf, start));
    bool returns = false;

    if (!body)
        return candidate->kinship == KIN_THUNK;
    vector_for_each(exit, &body->exits)
        returns |= exit->kind == EXIT_RETURN;
    vector_for_each(other, all) {
        if (other->module != candidate->module || other->symbol->address == start ||
            (candidate->kinship != KIN_THUNK &&
             !demangle_are_variants(candidate->symbol->name, other->symbol->name)))
            continue;
        vector_for_each(step, &body->steps)
            if (step->target == other->symbol->address && other->kinship != KIN_PART)
                return true;
    }
    return candidate->kinship == KIN_THUNK && !returns;
}

void copies_sort_out(struct pid_provider *provider, struct tracee *tracee, struct candidates *all)
{
    vector_for_each(candidate, all) {
        if (candidate->kinship == KIN_PART)
            candidate->is_left_out = has_closer_kin(all, candidate, KIN_PART);
        else if (candidate->kinship == KIN_THUNK || demangle_has_variants(candidate->symbol->name))
            candidate->is_left_out = leads_to_another(provider, tracee, all, candidate);
        candidate->has_original =
            candidate->kinship >= KIN_CLONE && has_closer_kin(all, candidate, KIN_CLONE);
    }
}

/* Once for all processes, and for both ends of a call. */
static bool is_news(struct pid_provider *provider, const struct pid_probe *probe, const char *topic)
{
    void **told = table_put_string(&provider->told,
                                   arena_format(&probe->tracee->arena, "%s:%s:%s",
                                                probe->probe.module, probe->probe.function, topic));
    bool was_told = *told != NULL;

    *told = provider;
    return !was_told;
}

static void **copy_slot(struct pid_provider *provider, const void *owner, enum kinship kinship,
                        const char *stem, size_t length)
{
    struct text key = {0};

    text_printf(&key, "%p %d %.*s", owner, kinship, (int)length, stem);

    void **slot = table_put_string(&provider->copies, key.bytes);

    text_close(&key);
    return slot;
}

/* A clone or a part of the probe's function, or NULL. */
static const struct symbol *find_copy(struct pid_provider *provider, const struct pid_probe *probe,
                                      enum kinship wanted)
{
    size_t length;

    spelling_stem(probe->symbol->name, &length);

    const char *stem = arena_substring(&probe->tracee->arena, probe->symbol->name, length);
    struct symbols symbols = elf_symbols_with(probe->elf, stem);
    void **is_indexed = copy_slot(provider, symbols.items, KIN_ITSELF, "", 0);

    if (!*is_indexed) {
        *is_indexed = provider;
        vector_for_each(symbol, &symbols) {
            enum kinship kinship = spelling_stem(symbol->name, &length);

            if (kinship >= KIN_CLONE && !strstr(symbol->name, ".cold"))
                *copy_slot(provider, probe->elf, kinship, symbol->name, length) = (void *)symbol;
        }
    }
    return *copy_slot(provider, probe->elf, wanted, stem, strlen(stem));
}

enum coverage copies_coverage(void *self, const struct probe *entry)
{
    const struct pid_probe *probe = (const struct pid_probe *)entry;
    size_t length;

    /* A copy that goes by its own name stands for itself alone. */
    if (!probe->function || spelling_stem(probe->symbol->name, &length) > probe->kinship)
        return COVERAGE_WHOLE;

    uint64_t start = probe->function->range.start;

    if (find_copy(self, probe, KIN_PART) ||
        (!probe->is_named && find_copy(self, probe, KIN_CLONE)) ||
        debug_info_inlined_copies(probe->elf, start) > 0)
        return COVERAGE_PARTIAL;
    return debug_info_describes(probe->elf, start) ? COVERAGE_WHOLE : COVERAGE_UNKNOWN;
}

/* Libraries export aliases on purpose, and an internal name holds the public one. */
static bool is_other_function(const struct symbol *a, const struct symbol *b)
{
    if (b->kind != SYMBOL_FUNCTION || strstr(a->name, b->name) || strstr(b->name, a->name))
        return false;
    if (demangle_applies(a->name) && demangle_applies(b->name))
        return !demangle_are_variants(a->name, b->name) && !strchr(b->name, '.') &&
               !demangle_is_thunk_of(b->name, a->name) && !a->is_old_version && !b->is_old_version;
    return !a->is_exported && !b->is_exported;
}

/* Compilers and linkers fold functions that have the same code. */
static const char *find_folded(const struct pid_probe *probe)
{
    struct symbols symbols = elf_symbols_around(probe->elf, probe->symbol->address);
    size_t after = vector_count_up_to(&symbols, address, probe->symbol->address);

    while (after-- > 0 && symbols.items[after].address == probe->symbol->address) {
        if (!is_other_function(probe->symbol, &symbols.items[after]))
            continue;

        const char *name = naming_function(&probe->tracee->arena, &symbols.items[after]);

        if (!string_equals(name, probe->probe.function))
            return name;
    }
    return NULL;
}

void copies_tell(struct pid_provider *provider, struct pid_probe *probe)
{
    const struct notifier *notifier = provider->host->notifier;
    const char *module = probe->probe.module;
    const char *name = probe->probe.function;

    if (!probe->is_named || !probe->function || probe->kind == PROBE_OFFSET ||
        provider->host->is_listing)
        return;

    size_t copies = debug_info_inlined_copies(probe->elf, probe->function->range.start);
    const struct symbol *part = find_copy(provider, probe, KIN_PART);
    const char *folded = find_folded(probe);

    if (probe->has_original || !is_news(provider, probe, probe->symbol->name))
        return;
    if (probe->kinship == KIN_PART)
        notice(notifier, "the start of %s:%s is inlined, so only calls that reach %s are seen",
               module, name, string_escaped(&probe->tracee->arena, probe->symbol->name));
    else if (copies > 0 &&
             is_news(provider, probe, arena_format(&probe->tracee->arena, "%zu", copies)))
        notice(notifier, "%s:%s is also inlined in %zu place%s, where its calls are not seen",
               module, name, copies, plural(copies));
    else if (copies == 0 && part && part->address != probe->symbol->address)
        notice(notifier, "calls of %s:%s that go straight to its part %s are not seen", module,
               name, string_escaped(&probe->tracee->arena, part->name));
    if (folded)
        notice(notifier, "%s:%s shares its code with %s, whose calls are counted too", module, name,
               folded);
}

bool copies_admit(struct pid_provider *provider, const struct pid_probe *probe,
                  uint32_t used_arguments)
{
    uint32_t changed = probe->kind == PROBE_RETURN ? 1U << 1 : (1U << PID_STACK_ARGUMENT) - 1;

    if (probe->kinship < KIN_CLONE || !(used_arguments & changed))
        return true;

    const char *copy = string_escaped(&probe->tracee->arena, probe->symbol->name);

    if (is_news(provider, probe, arena_format(&probe->tracee->arena, "arguments of %s", copy)))
        notice(provider->host->notifier,
               probe->has_original
                   ? "calls of %s:%s that go to its clone %s are not seen, as that has other "
                     "arguments; give the clone a clause of its own"
                   : "%s:%s exists only as the clone %s, whose arg0 and so on may not be those of "
                     "the source; args[] are",
               probe->probe.module, probe->probe.function, copy);
    return !probe->has_original;
}
