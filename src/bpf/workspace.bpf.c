/*
 * Claiming the workspace of a firing. A firing can be preempted, sleep for a page or be
 * interrupted by another, so workspaces come from a pool rather than one for each CPU.
 */
#include "bpf/engine.h"

extern struct map_definition workspaces, drops, probe_names;

DEFINE_MAP(state, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct state), 1, BPF_F_MMAPABLE);
DEFINE_MAP(claims, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct claim), ONE_FOR_EACH_WORKSPACE,
           BPF_F_MMAPABLE);

static __always_inline void count_on(__u32 cpu, __u64 kind)
{
    __u64 *count = array_at(&drops, cpu * DROP_KINDS + kind);

    if (count)
        __sync_fetch_and_add(count, 1);
}

ROUTINE count_drop(struct workspace *space, __u64 kind)
{
    if (space)
        count_on(space->cpu, kind);
    return 0;
}

static __always_inline bool try_claim(__u32 slot)
{
    struct claim *claim = array_at(&claims, slot);

    if (!claim)
        return false;

    __u64 unused = *(volatile __u64 *)&claim->sequence & ~1ULL;

    return __sync_val_compare_and_swap(&claim->sequence, unused, unused + 1) == unused;
}

/* Its last round claims nothing, so that the count of rounds tells whether any did. */
static long claim_step(__u64 index, const __u64 *first)
{
    return index < CONSTANT(WORKSPACE_SLOTS) &&
           try_claim((*first + index) % CONSTANT(WORKSPACE_SLOTS));
}

/* Returns the slot plus 1, or 0 if none is free. */
ROUTINE workspace_claim(__u64 cookie)
{
    __u32 cpu = bpf_get_smp_processor_id();
    __u64 slot = cpu * CONSTANT(WORKSPACES_PER_CPU);

    if (!try_claim(slot)) {
        __u64 first = slot;
        __u64 rounds = bpf_loop(CONSTANT(WORKSPACE_SLOTS) + 1, claim_step, &first, 0);

        if (rounds > CONSTANT(WORKSPACE_SLOTS)) {
            count_on(cpu, DROP_FIRING);
            return 0;
        }
        slot = (slot + rounds - 1) % CONSTANT(WORKSPACE_SLOTS);
    }

    struct workspace *space = array_at(&workspaces, slot);

    if (!space)
        return 0;
    space->address = (__u64)space;
    space->slot = slot;
    space->cpu = cpu;
    space->probe_id = (__u32)cookie;
    space->site_data = cookie >> 32;
    space->has_exited = false;
    space->fires_again = false;
    space->fault = FAULT_NONE;
    space->timestamp = 0;
    space->thread_key = 0;
    space->given_pc = 0;
    space->unreadable_arguments = 0;
    return slot + 1;
}

ROUTINE probe_name_hash(struct workspace *space, __u64 part)
{
    __u32 id = space ? space->probe_id : 0;
    struct probe_names *names = bpf_map_lookup_elem(&probe_names, &id);

    return names ? names->hashes[at_most(part, 3)] : 0;
}

/* The address of one part of the probe's name. */
ROUTINE probe_name(struct workspace *space, __u64 part)
{
    if (!space)
        return 0;

    __u32 id = space->probe_id;
    struct probe_names *names = bpf_map_lookup_elem(&probe_names, &id);

    if (!names)
        return 0;
    /* Only by way of memory does a pointer become a number. */
    *(volatile __u64 *)&space->fault_value = (__u64)names;
    return *(volatile __u64 *)&space->fault_value + part * PROBE_NAME_BYTES;
}
