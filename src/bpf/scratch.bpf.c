/*
 * The memory behind alloca() and copyin(), and the subroutines that copy to and from it. The area
 * is twice scratchsize, so that each clause has its whole share while what earlier clauses of the
 * firing allocated stays for as long as it can, if the script has a variable to keep it in.
 */
#include "bpf/string_work.h"

#define SCRATCH_BYTES CONSTANT(SCRATCH_BYTES)

static __always_inline __u64 scratch_start(struct workspace *space)
{
    return space->address + CONSTANT(SCRATCH_OFFSET);
}

static __always_inline bool is_allocated(struct workspace *space, __u64 address, __u64 size)
{
    __u64 offset = address - scratch_start(space);

    return offset < space->scratch_used && size <= space->scratch_used - offset;
}

ROUTINE scratch_start_clause(struct workspace *space)
{
    if (!space)
        return 0;
    if (!CONSTANT(KEEPS_SCRATCH) || space->scratch_used > SCRATCH_BYTES)
        space->scratch_used = 0;
    space->scratch_limit = space->scratch_used + SCRATCH_BYTES;
    return 0;
}

ROUTINE scratch_allocate(struct workspace *space, __u64 size)
{
    if (!space)
        return 0;

    __u64 start = space->scratch_used;

    if (size > SCRATCH_BYTES || start + size > space->scratch_limit)
        return raise_fault(space, FAULT_NO_SCRATCH, size);
    space->scratch_used = start + ((size + 7) & ~7ULL);
    /* A read that fails clears its destination. */
    bpf_probe_read_kernel(
        workspace_bytes(space, CONSTANT(SCRATCH_OFFSET) + start, SCRATCH_BYTES + 8),
        at_most(space->scratch_used - start, SCRATCH_BYTES + 8), NULL);
    return scratch_start(space) + start;
}

/* Where in the workspace a write to this address goes. */
ROUTINE scratch_offset(struct workspace *space, __u64 address, __u64 size)
{
    if (!space)
        return 0;
    if (!CONSTANT(USES_SCRATCH) || !is_allocated(space, address, 0))
        return raise_fault(space, FAULT_BAD_ADDRESS, address);
    if (size > SCRATCH_BYTES || !is_allocated(space, address, size))
        return raise_fault(space, FAULT_BAD_SIZE, size);
    return address - space->address;
}

ROUTINE scratch_check_read(struct workspace *space, __u64 address, __u64 size)
{
    if (!space)
        return 0;

    __u64 nearby = address - scratch_start(space) + SCRATCH_GUARD_BYTES;

    if (nearby < 2 * (SCRATCH_BYTES + SCRATCH_GUARD_BYTES) && !is_allocated(space, address, size))
        return raise_fault(space, FAULT_BAD_ADDRESS, address);
    return 0;
}

static __always_inline __u64 copy(struct workspace *space, __u64 from, __u64 to, __u64 size,
                                  bool is_user)
{
    if (size == 0)
        return 0;

    __u64 offset = scratch_offset(space, to, size);

    if (space->fault || !CONSTANT(USES_SCRATCH))
        return 0;

    void *bytes = workspace_bytes(space, offset, SCRATCH_BYTES);

    size = at_most(size, SCRATCH_BYTES);
    if (is_user ? user_read(bytes, size, from) : bpf_probe_read_kernel(bytes, size, (void *)from))
        return raise_fault(space, FAULT_BAD_ADDRESS, from);
    return 0;
}

ROUTINE scratch_copy(struct workspace *space, __u64 from, __u64 to, __u64 size)
{
    return space ? copy(space, from, to, size, false) : 0;
}

ROUTINE scratch_copy_into(struct workspace *space, __u64 from, __u64 size, __u64 to)
{
    return space ? copy(space, from, to, size, true) : 0;
}

ROUTINE scratch_copy_in(struct workspace *space, __u64 from, __u64 size)
{
    if (!space)
        return 0;

    __u64 to = scratch_allocate(space, size);

    if (!space->fault)
        scratch_copy_into(space, from, size, to);
    return to;
}

/* Copies the next piece of `end` bytes from `at` to the user address `detail`. */
static long copy_out_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);
    __u64 done = index * sizeof(work->bytes);
    __u64 size = at_most(work->end - done - 1, sizeof(work->bytes) - 1) + 1;

    if (bpf_probe_read_kernel(work->bytes, size, (void *)work->at + done))
        raise_fault(*space, FAULT_BAD_ADDRESS, work->at + done);
    else if (bpf_probe_write_user((void *)work->detail + done, work->bytes, size))
        raise_fault(*space, FAULT_BAD_ADDRESS, work->detail + done);
    return (*space)->fault ? LOOP_STOP : LOOP_ON;
}

ROUTINE user_copy_out(struct workspace *space, __u64 from, __u64 to, __u64 size)
{
    if (!space)
        return 0;
    if (size > CONSTANT(WORKSPACE_BYTES))
        return raise_fault(space, FAULT_BAD_SIZE, size);

    struct string_work *work = work_of(space);

    work->at = from;
    work->end = size;
    work->detail = to;
    FOR_STEPS((size + sizeof(work->bytes) - 1) / sizeof(work->bytes), copy_out_step, space);
    return 0;
}

ROUTINE user_copy_string_out(struct workspace *space, __u64 from, __u64 to, __u64 size)
{
    if (!space)
        return 0;

    __u64 length = load_string(space, FIRST, from);

    if (space->fault)
        return 0;
    return user_copy_out(space, buffer_address(space, FIRST, 0), to, at_most(size, length + 1));
}
