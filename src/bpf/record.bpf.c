/* Sending a clause's staged record, or its fault, to the consumer. */
#include "bpf/engine.h"

extern struct map_definition records;

static __always_inline void send(struct workspace *space, void *record, __u64 size)
{
    /* A wake-up costs ten times what a record does, so the consumer polls, until the end. */
    __u64 flags = space->has_exited ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP;

    if (bpf_ringbuf_output(&records, record, size, flags) != 0)
        count_drop(space, DROP_RECORD);
}

static __always_inline struct record_header
header_for(struct workspace *space, enum record_kind kind, __u32 clause, __u32 speculation)
{
    return (struct record_header){
        time_monotonic(space), space->probe_id, clause, kind, space->cpu, speculation};
}

static __always_inline __u64 send_staged(struct workspace *space, __u64 size, __u64 clause,
                                         __u64 speculation)
{
    struct record_header *header = (void *)space + CONSTANT(RECORD_OFFSET);

    *header =
        header_for(space, speculation ? RECORD_SPECULATED : RECORD_CLAUSE, clause, speculation);
    send(space, header, at_most(size, CONSTANT(RECORD_BYTES)));
    return 0;
}

ROUTINE record_commit(struct workspace *space, __u64 size, __u64 clause)
{
    return space ? send_staged(space, size, clause, 0) : 0;
}

ROUTINE record_speculate(struct workspace *space, __u64 size, __u64 clause, __u64 id)
{
    if (!space)
        return 0;

    __u64 handle = speculation_reserve(space, id, size);

    return handle ? send_staged(space, size, clause, handle) : 0;
}

ROUTINE exit_tracing(struct workspace *space, __u64 status)
{
    struct state *shared = array_at(&state, 0);

    if (!space || !shared)
        return 0;
    shared->exit_status = 1ULL << 32 | (__u32)status;
    __sync_val_compare_and_swap(&shared->closed_ns, 0, bpf_ktime_get_ns());
    shared->activity = ACTIVITY_EXITING;
    space->has_exited = true;
    return 0;
}

/* `site` is the action << 16 | the offset in it. */
static __always_inline void send_fault(struct workspace *space, __u64 fault, __u64 value,
                                       __u64 site, __u64 clause)
{
    struct {
        struct record_header header;
        struct fault_record body;
    } record = {header_for(space, RECORD_FAULT, clause, 0),
                {site >> 16, fault, site & 0xffff, 0, value}};

    send(space, &record, sizeof(record));
}

/* All that a script without an ERROR clause needs. */
ROUTINE fault_report(struct workspace *space, __u64 fault, __u64 value, __u64 site, __u64 clause)
{
    if (space)
        send_fault(space, fault, value, site, clause);
    return 0;
}

/* Reports the fault, and makes the workspace ERROR's. */
ROUTINE fault_begin(struct workspace *space, __u64 fault, __u64 value, __u64 site, __u64 clause)
{
    if (!space)
        return 0;
    send_fault(space, fault, value, site, clause);
    space->before_error.probe_id = space->probe_id;
    space->before_error.unreadable_arguments = space->unreadable_arguments;
    __builtin_memcpy(space->before_error.arguments, space->arguments, sizeof(space->arguments));
    __builtin_memset(space->arguments, 0, sizeof(space->arguments));
    space->probe_id = CONSTANT(ERROR_PROBE_ID);
    space->unreadable_arguments = 0;
    space->arguments[1] = clause + 1;
    space->arguments[2] = site >> 16;
    space->arguments[3] = site & 0xffff;
    space->arguments[4] = fault;
    space->arguments[5] = value;
    return 0;
}

ROUTINE fault_end(struct workspace *space)
{
    if (!space)
        return 0;
    space->probe_id = space->before_error.probe_id;
    space->unreadable_arguments = space->before_error.unreadable_arguments;
    __builtin_memcpy(space->arguments, space->before_error.arguments, sizeof(space->arguments));
    return 0;
}
