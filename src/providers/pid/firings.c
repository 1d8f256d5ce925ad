/* Where the arguments of pid probes are, and which guard each kind has (pid.bpf.c). */
#include "providers/pid/pid.h"
#include "providers/uprobe/uprobe.h"

/* Where the guard or the feeder has put it. */
static const struct location *argument_in_frame(struct arena *arena, unsigned index)
{
    return location_workspace(arena,
                              offsetof(struct workspace, arguments) + index * sizeof(uint64_t));
}

static const struct location *stack_at_entry(struct arena *arena, const struct location *stack_now)
{
    const struct location *frame_bytes = location_arithmetic(
        arena, location_site_data(arena), BPF_AND, location_constant(arena, PID_DATA_FRAME_MASK));

    return location_arithmetic(arena, stack_now, BPF_ADD, frame_bytes);
}

static void describe_entry(struct arena *arena, int (*register_of)(unsigned), struct firing *firing)
{
    const struct location *stack =
        stack_at_entry(arena, register_location(arena, register_stack_pointer()));
    unsigned words = 0;

    firing->guard = location_routine(arena, "pid_enter", NULL);
    for (unsigned i = 0; i < PID_STACK_ARGUMENT; i++)
        firing->arguments[i] = register_of(i) == REGISTER_NONE
                                   ? register_stack_argument_location(arena, stack, words++)
                                   : register_location(arena, register_of(i));
    firing->arguments[PID_STACK_ARGUMENT] = stack;
}

static void describe_return(struct arena *arena, const char *guard, struct firing *firing)
{
    static const unsigned arguments[] = {0, 1, PID_STACK_ARGUMENT};

    firing->guard = location_routine(arena, guard, NULL);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        firing->arguments[arguments[i]] = argument_in_frame(arena, arguments[i]);
}

/* It needs no guard: only another convention's entries have a condition, and only plain probes have
 * copies. */
static void describe_replayed_entry(struct arena *arena, struct firing *firing)
{
    for (unsigned i = 0; register_of_argument(i) != REGISTER_NONE; i++)
        firing->arguments[i] = argument_in_frame(arena, i);
    firing->arguments[PID_STACK_ARGUMENT] =
        stack_at_entry(arena, argument_in_frame(arena, PID_STACK_ARGUMENT));
}

void firings_describe(struct pid_provider *provider)
{
    struct firing *firings = provider->firings;

    for (size_t i = 0; i < FIRING_KINDS; i++)
        firings[i] = uprobe_firing();
    describe_entry(&provider->arena, register_of_argument, &firings[FIRING_ENTRY]);
    describe_return(&provider->arena, "pid_return", &firings[FIRING_RETURN]);
    describe_return(&provider->arena, "pid_leave", &firings[FIRING_RETURN_WITH_CHAINS]);
    firings[FIRING_RETURN_WITH_CHAINS].most_repeats = PID_CHAIN_LENGTH;
    describe_replayed_entry(&provider->arena, &firings[FIRING_REPLAYED_ENTRY]);
}

const struct firing *firings_for_replay(const struct pid_provider *provider,
                                        const struct firing *firing)
{
    if (firing == &provider->firings[FIRING_ENTRY])
        return &provider->firings[FIRING_REPLAYED_ENTRY];
    vector_for_each(entry, &provider->foreign_entries)
        if (firing == &(*entry)->firing)
            return NULL;
    return firing;
}

static const struct convention *convention_of(const struct pid_probe *probe)
{
    return probe->function ? probe->function->convention : NULL;
}

struct needs firings_needs(const struct pid_provider *provider, const struct pid_probe *probe,
                           uint32_t used_arguments)
{
    struct needs needs = needs_of_clauses(provider->host, &probe->probe);

    needs.result = used_arguments >> 1 & 1;
    for (unsigned i = 0; probe->kind != PROBE_RETURN && i < PID_STACK_ARGUMENT; i++) {
        int number = convention_of(probe) ? convention_of(probe)->register_of_argument(i)
                                          : register_of_argument(i);

        if (used_arguments >> i & 1 && number == REGISTER_NONE)
            needs.memory = true;
        else if (used_arguments >> i & 1)
            needs.registers |= REGISTER_BIT(number);
    }
    return needs;
}

static enum firing_kind firing_kind_of(const struct pid_provider *provider,
                                       const struct pid_probe *probe)
{
    if (probe->kind != PROBE_RETURN)
        return FIRING_ENTRY;
    if (!probe->function || has_many_returns(provider))
        return FIRING_RETURN_WITH_CHAINS;
    vector_for_each(exit, &probe->function->body->exits)
        if (exit->kind != EXIT_RETURN)
            return FIRING_RETURN_WITH_CHAINS;
    return FIRING_RETURN;
}

static struct firing *foreign_entry(struct pid_provider *provider,
                                    const struct convention *convention)
{
    struct foreign_entry *entry;

    vector_for_each(known, &provider->foreign_entries)
        if ((*known)->convention == convention)
            return &(*known)->firing;
    entry = ARENA_NEW(&provider->arena, struct foreign_entry);
    *entry = (struct foreign_entry){convention, uprobe_firing()};
    describe_entry(&provider->arena, convention->register_of_argument, &entry->firing);
    entry->firing.guard = location_routine(&provider->arena, "pid_enter_conditionally", NULL);
    vector_push_in(&provider->arena, &provider->foreign_entries, entry);
    return &entry->firing;
}

static void set_stack_argument(struct arena *arena, struct firing *firing, bool is_address)
{
    const struct location **argument = &firing->arguments[PID_STACK_ARGUMENT];
    bool was_address = (*argument)->kind != LOCATION_ROUTINE;

    if (was_address != is_address)
        *argument = is_address ? (*argument)->operands[0]
                               : location_routine(arena, "thread_stack_position", *argument, NULL);
}

/* On a stack that may move, an address would not pair a return with its entry. */
static void settle_stack_argument(struct pid_provider *provider)
{
    bool is_address = provider->reads_through_stack_argument;

    vector_for_each(entry, &provider->foreign_entries)
        set_stack_argument(&provider->arena, &(*entry)->firing, is_address);
    for (size_t kind = 0; kind < FIRING_REPLAYED_ENTRY; kind++)
        set_stack_argument(&provider->arena, &provider->firings[kind], is_address);
}

const struct firing *firings_choose(struct pid_provider *provider, const struct pid_probe *probe)
{
    const struct firing *own = &provider->firings[firing_kind_of(provider, probe)];

    if (!convention_of(probe))
        return own;

    const struct firing *entry = foreign_entry(provider, convention_of(probe));

    provider->reads_through_stack_argument |= probe->needs.stack_address;
    settle_stack_argument(provider);
    return probe->kind == PROBE_RETURN ? own : entry;
}
