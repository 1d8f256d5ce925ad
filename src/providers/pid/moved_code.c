/*
 * A program that moves its code to huge pages copies the uprobes' breakpoints with it. The kernel
 * does not know them there, and would kill it with SIGTRAP. So while a program that may do this is
 * starting, it is held after each mremap and mprotect, and the copied breakpoints are taken out.
 */
#include <sys/mman.h>

#include "base/clock.h"
#include "process/children.h"
#include "process/programs.h"
#include "providers/pid/pid.h"
#include "providers/uprobe/stale_bytes.h"
#include "providers/uprobe/uprobe.h"

enum {
    MOST_HOLDS = 128,
};

#define START_NS (5 * NS_PER_SECOND)

static bool hold_at_returns(struct pid_provider *provider, struct tracee *tracee, const char *name,
                            struct error *error)
{
    const struct process *process = tracee->process;
    uint64_t address = process_find_export(process, name);
    const struct module *module = process_module_at(process, address);
    struct hold_points points = {0};
    struct body body = {0};
    struct code_range range;

    /* In the program itself, these would be copied too. */
    if (!module || module->is_executable ||
        !body_find_range(module->elf, address - module->bias, &range))
        return true;
    body_read(&body, module->elf, range);
    vector_for_each(step, &body.steps)
        if (step->flow == FLOW_RETURN && step->can_be_probed)
            vector_push(&points, (struct hold_point){step->address});

    bool ok = points.count == 0 ||
              watch_add_hold_points(provider->watch, module, &points, &tracee->moving.links, error);

    body_close(&body);
    vector_close(&points);
    return ok;
}

bool moved_code_await(struct pid_provider *provider, struct tracee *tracee, struct error *error)
{
    const struct process *process = tracee->process;

    if (tracee->moving.until_ns || !tracee->probed_program || tracee->detours || tracee->timers ||
        !host_is_held(provider->host, process->pid))
        return true;
    tracee->moving.until_ns = clock_now_ns() + START_NS;
    return !(program_calls(process, "mremap") || program_calls(process, "madvise")) ||
           (hold_at_returns(provider, tracee, "mremap", error) &&
            hold_at_returns(provider, tracee, "mprotect", error));
}

/* Returns a module that had some, or NULL. */
static const struct module *remove_breakpoints(const struct process *process)
{
    const struct module *moved = NULL;

    vector_for_each(mapping, &process->mappings)
        if (mapping->module && elf_descriptor(mapping->module->elf) >= 0 &&
            (mapping->protection & PROT_EXEC) && mapping_is_anonymous(mapping) &&
            stale_bytes_remove_breakpoints(mapping->module, mapping->start, mapping->end) > 0)
            moved = mapping->module;
    return moved;
}

/* Code is moved before there are other threads to run it. */
static bool has_started(struct tracee *tracee)
{
    struct process_ids threads = {0};

    process_list_threads(tracee->process, &threads);

    bool has = threads.count != 1 || ++tracee->moving.looks > MOST_HOLDS ||
               clock_now_ns() > tracee->moving.until_ns;

    vector_close(&threads);
    return has;
}

void moved_code_check(struct pid_provider *provider, struct tracee *tracee)
{
    const struct function *probed = tracee->probed_program;
    struct error error;

    if (tracee->moving.links.count > 0) {
        const struct module *moved = remove_breakpoints(tracee->process);

        if (moved && !tracee->moving.has_told)
            notice(
                provider->host->notifier,
                "the process has moved the code of %s out of its file, and probes there no longer "
                "fire; switch off its huge pages for code",
                string_escaped(provider->host->arena, moved->name));
        tracee->moving.has_told |= moved != NULL;
        if (has_started(tracee))
            moved_code_stop(tracee);
    }
    if (tracee->moving.has_told || !probed ||
        function_is_in_file(probed, probed->range.start, &error))
        return;
    tracee->moving.has_told = true;
    notice(provider->host->notifier, "%s; %s", error.message, error.fix);
}

void moved_code_stop(struct tracee *tracee)
{
    uprobe_close_in_background(&tracee->moving.links);
    vector_close(&tracee->moving.links);
}
