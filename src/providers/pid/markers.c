/* See markers.h. */
#include "providers/pid/markers.h"

#include "providers/pid/fast/detours.h"
#include "providers/pid/fast/windows.h"
#include "providers/pid/pid.h"
#include "providers/pid/replay/captures.h"

extern const struct provider pid_provider;

const struct location *markers_guard(struct host *host)
{
    return host->option(host, "fastprobes") ? location_routine(host->arena, "pid_is_first", NULL)
                                            : NULL;
}

/* GCC writes a cold part's unwind entry right after its function's. */
static const struct elf_function *written_before(struct elf_file *elf,
                                                 const struct elf_function *part)
{
    struct elf_functions functions = elf_functions(elf);
    const struct elf_function *found = NULL;

    vector_for_each(function, &functions)
        if (function->fde < part->fde && (!found || function->fde > found->fde))
            found = function;
    return found;
}

/* Only the whole function shows every way into a cold part. */
static struct function *find_function(struct pid_provider *provider, struct tracee *tracee,
                                      struct elf_file *elf, uint64_t address, bool *is_whole)
{
    const struct elf_function *part = elf_function_at(elf, address);
    const struct elf_function *before = part ? written_before(elf, part) : NULL;
    struct function *function = before ? function_get(tracee, elf, before->start) : NULL;
    const struct body *body = function ? function_body(provider, function) : NULL;

    if (!body || !body_holds(body, address)) {
        function = function_get(tracee, elf, part ? part->start : address);
        body = function_body(provider, function);
    }
    *is_whole = body && window_is_called(body);
    return function;
}

/* That sonde's jumps may lead around the nop. */
static void check_for_other_sonde(struct pid_provider *provider, const struct site *site)
{
    const struct marker_site *detail = site->detail;
    const struct module *module = detail->uprobe.target.module;
    const struct probe *probe = site->probe;
    struct tracee *tracee;
    struct function *function;
    struct error ignored;
    bool is_whole;

    if (provider->has_started || !detours_may_be_in(module->process) ||
        !(tracee = pid_find_tracee(provider, probe->pid, &ignored)))
        return;
    function = find_function(provider, tracee, module->elf, detail->address, &is_whole);
    if (!detours_are_in(function))
        return;
    detours_undo_abandoned(provider, tracee);
    if (detours_are_in(function) && !detail->is_silent)
        notice(provider->host->notifier,
               "%s:%s:%s:%s may not fire until another sonde, which has patched its function, ends",
               probe->provider_name, probe->module, probe->function, probe->name);
}

static struct tracee *find_tracee(struct pid_provider *provider, pid_t pid)
{
    struct error ignored;

    if (!provider->has_started)
        return pid_find_tracee(provider, pid, &ignored);
    vector_for_each(tracee, &provider->tracees)
        if ((*tracee)->process->pid == pid && !(*tracee)->is_forgotten)
            return *tracee;
    return NULL;
}

bool markers_take(struct host *host, const struct site *site, int program_fd, struct links *links)
{
    struct pid_provider *provider = host->provider_self(host, &pid_provider);
    const struct marker_site *detail = site->detail;
    struct elf_file *elf = detail->uprobe.target.module->elf;
    struct tracee *tracee;

    if (site->probe->pid == 0)
        return false;
    pid_prepare(provider);
    check_for_other_sonde(provider, site);
    if (!provider->is_fast || !(tracee = find_tracee(provider, site->probe->pid)))
        return false;
    detours_undo_abandoned(provider, tracee);

    struct marker *marker = ARENA_NEW(&provider->arena, struct marker);
    struct needs needs = needs_of_clauses(host, site->probe);
    bool is_whole;
    struct function *function = find_function(provider, tracee, elf, detail->address, &is_whole);
    struct pid_program *program = pid_find_program(provider, program_fd, site, &needs);
    const struct firing *replayed =
        captures_plan(&provider->arena, site->firing, elf, detail->address, &marker->captures);

    captures_note_needs(site->firing, &needs);
    marker->site = detail;
    marker->needs = needs;
    marker->can_move = is_whole && !function->convention;
    marker->is_recordable = replayed != NULL;
    function->must_stay |= needs.exact_place;
    program->links = links;
    program->marker_provider = detail->provider;
    if (!program->replayed_firing && !detail->is_silent)
        program->replayed_firing = replayed;
    vector_push(&provider->unplaced_markers,
                {function, detail->address, RANK_MARKER, site->probe, program, .marker = marker});
    return true;
}
