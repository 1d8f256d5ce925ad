/*
 * The plockstat provider: a process's pthread mutexes and rwlocks. Its sites are the entries and
 * the return instructions of the C library's functions, and the futex calls between them.
 */
#include "arch/registers.h"
#include "providers/kernel/hooks.h"
#include "providers/kernel/points.h"
#include "providers/pid/body.h"
#include "providers/plockstat/calls.h"
#include "providers/uprobe/naming.h"
#include "providers/uprobe/uprobe.h"
#include "providers/uprobe/watch.h"

enum {
    MOST_TAIL_CALLS = 4,
    LOCK_ARGUMENTS = 3,
    MUTEX = CALL_OF_MUTEX,
    RWLOCK = CALL_OF_RWLOCK,
};

static const struct function {
    const char *name;
    unsigned kind;
} functions[] = {
    {"pthread_mutex_lock", MUTEX | CALL_TAKES},
    {"pthread_mutex_timedlock", MUTEX | CALL_TAKES},
    {"pthread_mutex_clocklock", MUTEX | CALL_TAKES},
    {"pthread_mutex_trylock", MUTEX | CALL_TAKES | CALL_TRIES},
    {"pthread_mutex_unlock", MUTEX | CALL_GIVES},
    {"pthread_cond_wait", MUTEX | CALL_GIVES | CALL_TAKES | CALL_WAITS},
    {"pthread_cond_timedwait", MUTEX | CALL_GIVES | CALL_TAKES | CALL_WAITS},
    {"pthread_cond_clockwait", MUTEX | CALL_GIVES | CALL_TAKES | CALL_WAITS},
    {"pthread_rwlock_rdlock", RWLOCK | CALL_TAKES},
    {"pthread_rwlock_timedrdlock", RWLOCK | CALL_TAKES},
    {"pthread_rwlock_clockrdlock", RWLOCK | CALL_TAKES},
    {"pthread_rwlock_tryrdlock", RWLOCK | CALL_TAKES | CALL_TRIES},
    {"pthread_rwlock_wrlock", RWLOCK | CALL_TAKES | CALL_WRITES},
    {"pthread_rwlock_timedwrlock", RWLOCK | CALL_TAKES | CALL_WRITES},
    {"pthread_rwlock_clockwrlock", RWLOCK | CALL_TAKES | CALL_WRITES},
    {"pthread_rwlock_trywrlock", RWLOCK | CALL_TAKES | CALL_WRITES | CALL_TRIES},
    {"pthread_rwlock_unlock", RWLOCK | CALL_GIVES},
};

static const struct definition {
    const char *name;
    unsigned family;
    enum lock_event event;
    unsigned argument_count;
} definitions[] = {
    {"mutex-acquire", MUTEX, EVENT_ACQUIRE, 3}, {"mutex-release", MUTEX, EVENT_RELEASE, 2},
    {"mutex-block", MUTEX, EVENT_BLOCK, 1},     {"mutex-blocked", MUTEX, EVENT_BLOCKED, 2},
    {"mutex-spin", MUTEX, EVENT_SPIN, 1},       {"mutex-spun", MUTEX, EVENT_SPUN, 3},
    {"mutex-error", MUTEX, EVENT_ERROR, 2},     {"rw-acquire", RWLOCK, EVENT_ACQUIRE, 2},
    {"rw-release", RWLOCK, EVENT_RELEASE, 2},   {"rw-block", RWLOCK, EVENT_BLOCK, 2},
    {"rw-blocked", RWLOCK, EVENT_BLOCKED, 3},   {"rw-error", RWLOCK, EVENT_ERROR, 3},
};

struct lock_probe {
    struct probe probe;
    const struct definition *definition;
    struct library *library;
};

/* The C library of one process. Uprobes outlast an exec, and so does this if the file is the same.
 */
struct library {
    const struct process *process; /* NULL once it is forgotten */
    const struct elf_file *elf;
    const struct module *module;
    unsigned mark;                      /* its number, as enum lock_call has it */
    bool is_noted[COUNT_OF(functions)]; /* lock_note_entry is attached to it */
    struct lock_probe probes[COUNT_OF(definitions)];
};

struct plockstat_state {
    struct host *host;
    VECTOR(struct library *) libraries;
    struct firing noting;
};

struct addresses {
    VECTOR_OF(uint64_t);
};

static void *plockstat_open(struct host *host)
{
    struct plockstat_state *state = ARENA_NEW(host->arena, struct plockstat_state);

    state->host = host;
    return state;
}

/* Before glibc 2.34, libc has only stubs. */
static const struct module *find_module(const struct process *process)
{
    static const char *const names[] = {"libpthread*", "libc.*", "libc-*", "ld-musl-*"};

    for (size_t i = 0; i < COUNT_OF(names); i++)
        vector_for_each(module, &process->modules)
            if (glob_matches(names[i], (*module)->name) &&
                elf_find_symbol((*module)->elf, functions[0].name))
                return *module;
    return process->executable && elf_find_symbol(process->executable->elf, functions[0].name)
               ? process->executable
               : NULL;
}

static struct library *find_library(struct plockstat_state *state, struct process *process)
{
    struct arena *arena = state->host->arena;
    const struct module *module = find_module(process);

    if (!module)
        return NULL;
    vector_for_each(known, &state->libraries) {
        if ((*known)->process == process && (*known)->elf == module->elf) {
            (*known)->module = module;
            return *known;
        }
    }

    struct library *library = ARENA_NEW(arena, struct library);
    struct probe probe = {arena_format(arena, "plockstat%d", process->pid),
                          string_escaped(arena, module->name), "", .pid = process->pid};

    process_hold(process);
    elf_hold(module->elf);
    *library = (struct library){process, module->elf, module,
                                state->libraries.count << CALL_LIBRARY_SHIFT};
    for (size_t i = 0; i < COUNT_OF(definitions); i++) {
        probe.name = definitions[i].name;
        library->probes[i] = (struct lock_probe){probe, &definitions[i], library};
    }
    vector_push_in(arena, &state->libraries, library);
    return library;
}

static bool match_in(struct plockstat_state *state, pid_t pid, const struct pattern *pattern,
                     struct probes *out, struct error *error)
{
    struct process *process = processes_get(state->host->processes, pid, error);
    struct library *library = process ? find_library(state, process) : NULL;

    /* With no library to wait for, a program that it runs next would be met too late. */
    if (process)
        watch_process(state->host->code_watch, process, "");
    if (!library)
        return process && error_set(error, "process %d has no pthread_mutex_lock", pid);
    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        if (glob_matches(pattern->name, definitions[i].name))
            vector_push(out, &library->probes[i].probe);
    return true;
}

static bool plockstat_match(void *self, const struct pattern *pattern, struct probes *out,
                            struct error *error)
{
    struct plockstat_state *state = self;
    char name[PROVIDER_NAME_BYTES];
    pid_t pid;

    if (naming_split_provider(pattern->provider, name, &pid))
        return !string_equals(name, "plockstat") || match_in(state, pid, pattern, out, error);
    if (!string_equals(pattern->provider, "plockstat*"))
        return true;
    if (state->host->targets.count == 0) {
        error_set(error, "plockstat needs a process");
        return error_fix(error, "Give one with -p or -c, and write plockstat$target.");
    }
    vector_for_each(target, &state->host->targets)
        if (!match_in(state, target->pid, pattern, out, error))
            return false;
    return true;
}

static bool plockstat_typed_argument(void *self, const struct probe *probe, unsigned index,
                                     struct typed_argument *out)
{
    (void)self;
    *out = (struct typed_argument){index, .type_name = index == 0 ? "uintptr_t" : "int"};
    return index < ((const struct lock_probe *)probe)->definition->argument_count;
}

static const struct location *lock_argument(struct arena *arena)
{
    const struct location *waits = location_test(arena, location_site_data(arena), BPF_JSET,
                                                 location_constant(arena, CALL_WAITS));

    return location_choice(arena, waits, register_argument_location(arena, 1),
                           register_argument_location(arena, 0));
}

static struct uprobe_target target_of(const struct library *library)
{
    return (struct uprobe_target){elf_attach_path(library->module->elf), library->probes->probe.pid,
                                  .module = library->module};
}

static bool is_wanted(const struct definition *definition, const struct function *function)
{
    unsigned needed = definition->event == EVENT_RELEASE ? CALL_GIVES
                      : definition->event == EVENT_ERROR ? CALL_GIVES | CALL_TAKES
                                                         : CALL_TAKES;

    return function->kind & definition->family && function->kind & needed;
}

/* Has the lock of each call remembered, for the probes that fire later in it. */
static bool note_entries(struct plockstat_state *state, const struct lock_probe *probe,
                         struct error *error)
{
    struct host *host = state->host;
    struct library *library = probe->library;
    struct uprobe_target target = target_of(library);
    struct uprobe_places places = {0};

    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        const struct symbol *symbol = elf_find_symbol(library->module->elf, functions[i].name);
        struct uprobe_place place = {.cookie = (uint64_t)(functions[i].kind | library->mark) << 32};

        if (library->is_noted[i] || !is_wanted(probe->definition, &functions[i]) || !symbol ||
            !elf_address_to_offset(library->module->elf, symbol->address, &place.offset))
            continue;
        library->is_noted[i] = true;
        vector_push_in(host->arena, &places, place);
    }
    if (!state->noting.guard) {
        state->noting = uprobe_firing();
        state->noting.passes_gate = true;
        state->noting.guard =
            location_routine(host->arena, "lock_note_entry", lock_argument(host->arena),
                             register_location(host->arena, register_stack_pointer()), NULL);
    }

    int program = host->load_hidden(host, &state->noting, error);
    struct links notes = {0};
    bool ok =
        program >= 0 && uprobe_attach(&target, &places, program, host->notifier, &notes, error);

    host->keep_links(host, &notes);
    return ok;
}

/* A uretprobe would hide the caller from ustack(). False if some way out can't be followed. */
static bool find_returns(struct elf_file *elf, uint64_t address, unsigned depth,
                         struct addresses *out)
{
    struct code_range range;
    struct body body = {0};

    if (depth > MOST_TAIL_CALLS || !body_find_range(elf, address, &range))
        return false;
    body_read(&body, elf, range);

    bool is_whole = !body.is_broken;

    vector_for_each(exit, &body.exits) {
        if (exit->kind == EXIT_RETURN)
            vector_push(out, body.steps.items[exit->step].address);
        else if (exit->kind == EXIT_TAIL_CALL)
            is_whole &= find_returns(elf, exit->target, depth + 1, out);
        else if (exit->kind == EXIT_TAIL_SLOT)
            is_whole = false;
    }
    body_close(&body);
    return is_whole;
}

static void add_site(struct hooks *hooks, const struct firing *firing, uint64_t address,
                     unsigned kind)
{
    const struct library *library = ((struct lock_probe *)hooks->probe)->library;
    struct uprobe_site site = {target_of(library)};

    if (!elf_address_to_offset(library->module->elf, address, &site.offset))
        return;
    vector_for_each(known, hooks->sites)
        if (((const struct uprobe_site *)known->detail)->offset == site.offset)
            return;
    vector_push(hooks->sites, {hooks->probe, firing, kind, .cost_ns = uprobe_cost_ns(false),
                               .detail = arena_copy(hooks->host->arena, &site, sizeof(site))});
}

static struct firing *hook_functions(struct hooks *hooks, const struct lock_probe *probe)
{
    struct arena *arena = hooks->host->arena;
    struct elf_file *elf = probe->library->module->elf;
    const struct location *event = hook_number(hooks, probe->definition->event);
    bool is_at_entry = probe->definition->event < EVENT_BLOCK;
    struct firing *firing = ARENA_NEW(arena, struct firing);

    *firing = uprobe_firing();
    firing->guard = is_at_entry
                        ? location_routine(arena, "lock_enters", event, lock_argument(arena), NULL)
                        : location_routine(arena, "lock_returns", event,
                                           register_location(arena, register_stack_pointer()),
                                           register_location(arena, register_return_value()), NULL);
    for (const struct function *each = functions; each < functions + COUNT_OF(functions); each++) {
        const struct symbol *symbol = elf_find_symbol(elf, each->name);
        struct addresses addresses = {0};

        if (!symbol || !is_wanted(probe->definition, each))
            continue;
        if (is_at_entry)
            vector_push(&addresses, symbol->address);
        else if (!find_returns(elf, symbol->address, 0, &addresses))
            notice(hooks->host->notifier, "%s will miss some returns of %s", probe->probe.name,
                   each->name);
        vector_for_each(address, &addresses)
            add_site(hooks, firing, *address, each->kind);
        vector_close(&addresses);
    }
    return firing;
}

static struct firing *hook_block(struct hooks *hooks, const struct lock_probe *probe)
{
    struct arena *arena = hooks->host->arena;
    struct firing *firing = hook_system_calls(hooks, AT_ENTRY, (const char *[]){"futex", NULL});
    const struct location *blocks = location_routine(
        arena, "lock_blocks", hook_number(hooks, probe->definition->family | probe->library->mark),
        hook_system_call_argument(hooks, 0), hook_system_call_argument(hooks, 1), NULL);

    firing->guard = hook_if(hooks, blocks,
                            hook_test(hooks, location_routine(arena, "task_running_pid", NULL),
                                      BPF_JEQ, probe->probe.pid));
    return firing;
}

static bool plockstat_sites(void *self, struct probe *base, uint32_t used_arguments,
                            struct sites *out, struct error *error)
{
    struct plockstat_state *state = self;
    const struct lock_probe *probe = (const struct lock_probe *)base;
    enum lock_event event = probe->definition->event;
    struct hooks hooks = {state->host, base, out, error};

    (void)used_arguments;
    if (event >= EVENT_BLOCK && !note_entries(state, probe, error))
        return false;
    if (event == EVENT_BLOCK || event == EVENT_BLOCKED || event == EVENT_SPUN)
        hook_support_call(&hooks, AT_ENTRY, "futex", "lock_note_futex");

    struct firing *firing =
        event == EVENT_BLOCK ? hook_block(&hooks, probe) : hook_functions(&hooks, probe);

    for (unsigned i = 0; i < LOCK_ARGUMENTS; i++)
        firing->arguments[i] = hook_left_argument(&hooks, i);
    return !hooks.failed;
}

static bool plockstat_attach(void *self, const struct sites *sites, int program_fd,
                             struct links *out, struct error *error)
{
    const struct plockstat_state *state = self;

    if (!sites->items->firing->in_user_code)
        return points_attach(self, sites, program_fd, out, error);
    return uprobe_attach_sites(sites, program_fd, state->host->notifier, out, error);
}

static void plockstat_forget(void *self, const struct process *process)
{
    struct plockstat_state *state = self;

    vector_for_each(library, &state->libraries)
        if ((*library)->process == process)
            (*library)->process = NULL;
}

const struct provider plockstat_provider = {
    .name = "plockstat",
    .is_followed_by_pid = true,
    .open = plockstat_open,
    .match = plockstat_match,
    .typed_argument = plockstat_typed_argument,
    .sites = plockstat_sites,
    .attach = plockstat_attach,
    .forget = plockstat_forget,
};
