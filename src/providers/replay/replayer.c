/* See replayer.h. */
#include "providers/replay/replayer.h"

#include <bpf/bpf.h>

#include "arch/registers.h"
#include "base/clock.h"
#include "base/text.h"
#include "process/process.h"
#include "providers/replay/clauses.h"

bool replayer_is_possible(struct host *host)
{
    return host->allows_replay(host) && !host->uses_map(host, "replay_plan") &&
           clauses_allow_replay(host->script);
}

static uint64_t vdso_function(const struct process *process, const char *name)
{
    vector_for_each(module, &process->modules)
        if (string_equals((*module)->name, "[vdso]"))
            return module_find_symbol(*module, name);
    return 0;
}

bool replayer_find_clock(const struct process *process, struct recorder_clock *out,
                         struct error *error)
{
    out->read_clock = (void *)vdso_function(process, "__vdso_clock_gettime");
    out->read_cpu = (void *)vdso_function(process, "__vdso_getcpu");
    out->offset_ns = clock_offset_ns(process->memory_directory);
    return (out->read_clock && out->read_cpu) ||
           error_set(error, "it can't tell the time without the kernel");
}

static struct firing tracepoint_firing(const struct location *guard)
{
    return (struct firing){.program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
                           .in_user_code = true,
                           .passes_gate = true,
                           .identity = IDENTITY_CONSTANT,
                           .guard = guard};
}

static struct firing flusher_firing(struct arena *arena)
{
    struct firing firing = uprobe_firing();

    firing.guard = location_choice(
        arena, location_site_data(arena),
        location_routine(arena, "replay_deliver", register_argument_location(arena, 0),
                         register_argument_location(arena, 1), register_argument_location(arena, 2),
                         register_argument_location(arena, 3), NULL),
        location_routine(arena, "replay_flush", NULL));
    return firing;
}

bool replayer_open(struct replayer *replayer, struct host *host, const struct firing_part *parts,
                   size_t part_count, struct error *error)
{
    struct arena *arena = host->arena;
    struct firing firings[] = {
        flusher_firing(arena),
        tracepoint_firing(location_routine(arena, "replay_catch_up", location_context(arena, 0),
                                           location_context(arena, sizeof(uint64_t)), NULL)),
    };
    int *programs[] = {&replayer->flusher_fd, &replayer->catch_up_fd};

    replayer->host = host;
    if (!(replayer->plan = host->map_memory(host, "replay_plan", error)) ||
        !(replayer->rings = host->map_memory(host, "replay_rings", error)))
        return false;
    replayer->rings_fd = host->map_fd(host, "replay_rings", error);
    for (size_t i = 0; i < COUNT_OF(firings); i++) {
        struct firing *firing = arena_copy(arena, &firings[i], sizeof(*firing));

        firing->passes_gate = true;
        firing->feeder = location_routine(arena, "replay_next", NULL);
        if ((*programs[i] = host->load_replaying(host, firing, parts, part_count, error)) < 0)
            return false;
    }
    return true;
}

bool replayer_watch(struct replayer *replayer, const char *tracepoint,
                    const struct location *routine, struct error *error)
{
    struct host *host = replayer->host;
    struct firing firing = tracepoint_firing(routine);
    int program = host->load_hidden(host, arena_copy(host->arena, &firing, sizeof(firing)), error);
    int link;

    if (program < 0)
        return false;
    if ((link = bpf_raw_tracepoint_open(tracepoint, program)) < 0)
        return error_set_errno(error, "failed to attach to %s", tracepoint);
    vector_push(&replayer->links, {link});
    return true;
}

bool replayer_attach(struct replayer *replayer, const struct uprobe_target *target, uint64_t offset,
                     uint64_t tag, struct error *error)
{
    struct uprobe_place site = {offset, (uint64_t)REPLAY_DATA_DELIVERS << 32};

    replayer->plan->tag = tag;
    return uprobe_attach(target, &(struct uprobe_places){&site, 1}, replayer->flusher_fd, NULL,
                         &replayer->links, error);
}

void replayer_catch_up(const struct replayer *replayer)
{
    uint64_t context[] = {0, clock_now_ns()};
    LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = context, .ctx_size_in = sizeof(context));

    for (; context[0] < RECORDER_RINGS; context[0]++) {
        const volatile struct recorder_ring *ring = &replayer->rings->rings[context[0]];

        if (ring->is_busy || ring->head != ring->tail)
            bpf_prog_test_run_opts(replayer->catch_up_fd, &options);
    }
}

void replayer_explain(struct host *host, pid_t pid, const struct error *cause)
{
    if (host->option(host, "verbose"))
        notice(host->notifier, "hits are not batched in pid %d: %s", pid, cause->message);
}

void replayer_stop(struct replayer *replayer)
{
    if (replayer->host) /* it may never have been opened */
        replayer->host->keep_links(replayer->host, &replayer->links);
}
