/*
 * The syscall provider. All its probes share the two tracepoints that every system call passes,
 * so enabling hundreds takes no longer than enabling one.
 */
#include <fcntl.h>

#include "base/table.h"
#include "providers/kernel/bypassed_calls.h"
#include "providers/kernel/hooks.h"
#include "providers/kernel/names.h"
#include "providers/kernel/points.h"

struct syscall_probe {
    struct probe probe;
    const struct system_call *call; /* NULL for a call that Linux lacks */
    enum boundary boundary;
    bool is_named; /* by more than a glob */
    bool is_enabled;
};

struct syscall_state {
    struct host *host;
    struct table probes; /* by function name: one for each boundary */
    const struct firing *firings[BOUNDARY_COUNT];
    bool has_started;
};

/* Stands for every number that the table lacks, so that no call of a newer kernel goes unseen. */
static const struct system_call unknown_call = {
    .name = "unknown",
    .argument_types = {"long", "long", "long", "long", "long", "long"},
};

/* What Oracle Linux, Solaris and the BSDs call the same thing. */
static const struct {
    const char *foreign;
    const char *name;
} aliases[] = {
    {"newstat", "stat"},       {"newfstat", "fstat"},
    {"newlstat", "lstat"},     {"newuname", "uname"},
    {"fstatat", "newfstatat"}, {"exece", "execve"},
    {"rexit", "exit_group"},   {"pread", "pread64"},
    {"pwrite", "pwrite64"},    {"forksys", "clone"},
    {"waitsys", "wait4"},      {"pollsys", "ppoll"},
    {"so_socket", "socket"},   {"fdsync", "fsync"},
    {"lwp_park", "futex"},     {"lwp_sigmask", "rt_sigprocmask"},
    {"gtime", "time"},         {"getdirentries", "getdents64"},
};

/* Their scripts list these beside the plain call, so an alias would count each call twice. */
static const char *const foreign_calls[] = {
    "*_nocancel", "*_extended", "open64", "openat64",    "creat64",     "mmap64", "fork1",
    "forkall",    "exec",       "llseek", "posix_spawn", "rfork",       "pdfork", "recv",
    "send",       "xstat",      "lxstat", "fxstat",      "resolvepath",
};

/* A glob that matches no call of Linux's may mean one of these. */
static const char *const foreign_examples[] = {
    "read_nocancel",    "write_nocancel",    "open_nocancel",   "close_nocancel", "accept_nocancel",
    "connect_nocancel", "recvfrom_nocancel", "sendto_nocancel", "open_extended",  "stat_extended",
    "open64",           "creat64",           "forkall",
};

/* Under -x libccalls, these probes also fire at the call that glibc makes in their place. */
static const struct substitute {
    const char *name;
    const char *made;
    unsigned arguments[3]; /* where those of the plain call are */
    unsigned flag_mask;    /* of the fourth argument */
    unsigned flags;
} substitutes[] = {
    {"open", "openat", {1, 2, 3}},
    {"stat", "newfstatat", {1, 2}, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, 0},
    {"lstat", "newfstatat", {1, 2}, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, AT_SYMLINK_NOFOLLOW},
    {"fstat", "newfstatat", {0, 2}, AT_EMPTY_PATH, AT_EMPTY_PATH},
};

static void *syscall_open(struct host *host)
{
    struct syscall_state *state = ARENA_NEW(host->arena, struct syscall_state);

    state->host = host;
    return state;
}

static void syscall_close(void *self)
{
    table_close(&((struct syscall_state *)self)->probes);
}

static void add_matches(struct syscall_state *state, const struct pattern *pattern,
                        const char *function, const struct system_call *call, struct probes *out)
{
    struct syscall_probe **pair =
        (struct syscall_probe **)table_put_string(&state->probes, function);

    if (!*pair) {
        *pair = ARENA_ARRAY(state->host->arena, struct syscall_probe, BOUNDARY_COUNT);
        function = arena_string(state->host->arena, function);
        for (int at = 0; at < BOUNDARY_COUNT; at++)
            (*pair)[at] = (struct syscall_probe){
                {"syscall", KERNEL_MODULE, function, boundary_names[at]}, call, at};
    }
    for (int at = 0; at < BOUNDARY_COUNT; at++) {
        if (glob_matches(pattern->name, boundary_names[at])) {
            (*pair)[at].is_named |= *pattern->function && !glob_is_pattern(pattern->function);
            vector_push(out, &(*pair)[at].probe);
        }
    }
}

static const char *linux_name(const char *function)
{
    for (size_t i = 0; i < COUNT_OF(aliases); i++)
        if (string_equals(function, aliases[i].foreign))
            return aliases[i].name;
    return function;
}

static bool is_foreign(const char *function)
{
    for (size_t i = 0; i < COUNT_OF(foreign_calls); i++)
        if (glob_matches(foreign_calls[i], function))
            return !glob_is_pattern(function);
    return false;
}

/* User probes make these calls, not the program. */
static bool is_made_by_tracing(const char *function)
{
    return string_equals(function, "uprobe") || string_equals(function, "uretprobe");
}

static bool syscall_match(void *self, const struct pattern *pattern, struct probes *out,
                          struct error *error)
{
    (void)error;
    if (!glob_matches(pattern->provider, "syscall") ||
        !names_module_matches(pattern->module, KERNEL_MODULE) ||
        !(glob_matches(pattern->name, "entry") || glob_matches(pattern->name, "return")))
        return true;

    const char *function = linux_name(pattern->function);
    size_t before = out->count;

    for (const struct system_call *call = system_calls; call->name; call++)
        if (is_made_by_tracing(call->name) ? string_equals(function, call->name)
                                           : glob_matches(function, call->name))
            add_matches(self, pattern, call->name, call, out);
    if (glob_matches(function, unknown_call.name))
        add_matches(self, pattern, unknown_call.name, &unknown_call, out);
    if (names_ask_for(pattern, "syscall") && is_foreign(function))
        add_matches(self, pattern, function, NULL, out);
    for (size_t i = 0; i < COUNT_OF(foreign_examples) && names_ask_for(pattern, "syscall") &&
                       out->count == before;
         i++)
        if (glob_matches(function, foreign_examples[i]))
            add_matches(self, pattern, foreign_examples[i], NULL, out);
    return true;
}

static void syscall_suggest(void *self, const struct pattern *pattern, struct nearest *out)
{
    const char *name = string_equals(pattern->name, "return") ? "return" : "entry";

    (void)self;
    if (!names_ask_for(pattern, "syscall"))
        return;
    for (const struct system_call *call = system_calls; call->name; call++)
        names_offer(out, pattern->function, call->name,
                    &(struct probe){"syscall", KERNEL_MODULE, call->name, name});
}

static bool syscall_typed_argument(void *self, const struct probe *base, unsigned index,
                                   struct typed_argument *out)
{
    const struct syscall_probe *probe = (const struct syscall_probe *)base;
    const struct system_call *call = probe->call ? probe->call : &unknown_call;

    (void)self;
    *out = (struct typed_argument){.source = index, .in_user_memory = true};
    if (probe->boundary == AT_RETURN)
        out->type_name = index < 2 ? "long" : NULL;
    else if (index < SYSTEM_CALL_ARGUMENTS)
        out->type_name = call->argument_types[index];
    return out->type_name != NULL;
}

static const struct firing *make_firing(struct hooks *hooks, enum boundary boundary)
{
    struct firing *firing = hook_system_call_firing(hooks, boundary);

    if (boundary == AT_ENTRY) {
        for (unsigned i = 0; i < SYSTEM_CALL_ARGUMENTS; i++)
            firing->arguments[i] = hook_system_call_argument(hooks, i);
    } else {
        /* The result as the C library gives it. */
        firing->error_number = hook_system_call_errno(hooks);
        firing->arguments[0] = firing->arguments[1] =
            location_choice(hooks->host->arena, firing->error_number, hook_number(hooks, -1),
                            hook_system_call_result(hooks));
    }
    return hooks->failed ? NULL : firing;
}

static void hook_unknown_numbers(struct hooks *hooks, const struct firing *firing,
                                 enum system_call_abi abi)
{
    bool is_known[SYSTEM_CALL_LIMIT] = {false};

    for (const struct system_call *call = system_calls; call->name; call++)
        if (call->numbers[abi] != SYSTEM_CALL_ABSENT)
            is_known[call->numbers[abi]] = true;
    for (unsigned number = 0; number < SYSTEM_CALL_LIMIT; number++)
        if (!is_known[number])
            hook_system_call_number(hooks, firing, abi, number);
}

/* None if the script has that call's own probe, which would count it again. */
static const struct substitute *find_substitute(struct syscall_state *state, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(substitutes); i++)
        if (string_equals(substitutes[i].name, name) &&
            state->host->option(state->host, "libccalls") &&
            !table_get_string(&state->probes, substitutes[i].made))
            return &substitutes[i];
    return NULL;
}

static void hook_substitute(struct hooks *hooks, const struct substitute *substitute,
                            const struct firing *plain, enum boundary boundary)
{
    struct firing *firing =
        hook_system_calls(hooks, boundary, (const char *[]){substitute->made, NULL});
    const struct location *flags =
        location_arithmetic(hooks->host->arena, hook_system_call_argument(hooks, 3), BPF_AND,
                            hook_number(hooks, substitute->flag_mask));

    *firing = *plain;
    firing->guard = hook_test(hooks, flags, BPF_JEQ, substitute->flags);
    for (size_t i = 0; i < COUNT_OF(substitute->arguments) && boundary == AT_ENTRY; i++)
        firing->arguments[i] = hook_system_call_argument(hooks, substitute->arguments[i]);
}

static bool syscall_sites(void *self, struct probe *base, uint32_t used_arguments,
                          struct sites *out, struct error *error)
{
    struct syscall_state *state = self;
    struct syscall_probe *probe = (struct syscall_probe *)base;
    struct hooks hooks = {state->host, base, out, error};
    const struct firing **firing = &state->firings[probe->boundary];

    (void)used_arguments;
    probe->is_enabled = true;
    if (!probe->call) {
        names_notice_never_fires(state->host->notifier, base, "Linux has no such system call");
        return true;
    }
    if (!*firing)
        *firing = make_firing(&hooks, probe->boundary);
    for (int abi = 0; abi < ABI_COUNT; abi++) {
        if (probe->call == &unknown_call)
            hook_unknown_numbers(&hooks, *firing, abi);
        else if (probe->call->numbers[abi] != SYSTEM_CALL_ABSENT)
            hook_system_call_number(&hooks, *firing, abi, probe->call->numbers[abi]);
    }
    if (*firing && find_substitute(state, probe->call->name))
        hook_substitute(&hooks, find_substitute(state, probe->call->name), *firing,
                        probe->boundary);
    return !hooks.failed;
}

/* One of the pair that is enabled, or NULL. */
static const struct syscall_probe *find_enabled(struct syscall_state *state, const char *function)
{
    const struct syscall_probe *pair = table_get_string(&state->probes, function);

    for (int at = 0; pair && at < BOUNDARY_COUNT; at++)
        if (pair[at].is_enabled)
            return &pair[at];
    return NULL;
}

static void tell_if_bypassed(struct syscall_state *state, const struct syscall_probe *probe)
{
    const struct notifier *notifier = state->host->notifier;
    const char *name = probe->call->name;
    const struct bypassed_call *bypassed = bypassed_call_find(name);

    if (find_substitute(state, name))
        return;
    if (bypassed && bypassed->successor && !find_enabled(state, bypassed->successor))
        notice(notifier, "syscall::%s misses the calls that glibc makes as %s: add syscall::%s:%s",
               name, bypassed->successor, bypassed->successor, probe->probe.name);
    else if (bypassed && !bypassed->successor && probe->is_named)
        notice(notifier, "syscall::%s misses most calls, which the vDSO answers without the kernel",
               name);
    else if (probe->call->numbers[ABI_NATIVE] == SYSTEM_CALL_ABSENT && probe->is_named)
        notice(notifier, "syscall::%s fires only in 32-bit programs", name);
}

static bool syscall_start(void *self, struct error *error)
{
    struct syscall_state *state = self;

    (void)error;
    for (const struct system_call *call = system_calls; call->name && !state->has_started; call++)
        if (find_enabled(state, call->name))
            tell_if_bypassed(state, find_enabled(state, call->name));
    state->has_started = true;
    return true;
}

const struct provider syscall_provider = {
    .name = "syscall",
    .open = syscall_open,
    .match = syscall_match,
    .suggest = syscall_suggest,
    .typed_argument = syscall_typed_argument,
    .sites = syscall_sites,
    .attach = points_attach,
    .start = syscall_start,
    .close = syscall_close,
};
