/*
 * Follows each thread through a call that locks. The guards leave a probe's arguments in the
 * workspace. The layouts of the locks are glibc's.
 */
#include "providers/plockstat/calls.h"

#include "bpf/routine.h"

enum {
    MUTEX_DEPTH = 4,
    MUTEX_KIND = 16,
    KIND_MASK = 3,
    KIND_ADAPTIVE = 3,
    RWLOCK_WRITER = 24,
    FUTEX_WORDS_END = 16, /* in either kind of lock */
    FUTEX_COMMAND = 0x7f,
    FUTEX_WAITS = 1 << 0 | 1 << 6 | 1 << 9 | 1 << 13, /* WAIT, LOCK_PI, WAIT_BITSET, LOCK_PI2 */
    ERROR_BUSY = 16,
    ERROR_TIMED_OUT = 110,
    ERROR_OWNER_DIED = 130,
};

struct call {
    __u64 lock;
    __u64 stack_pointer; /* at the entry, and so at the return */
    __u32 kind;
    __u32 spins;
    __u64 futex_waits;
};

DEFINE_MAP(lock_calls, BPF_MAP_TYPE_LRU_HASH, sizeof(__u64), sizeof(struct call), 1 << 15);

static __always_inline struct call *current_call(void)
{
    __u64 thread = bpf_get_current_pid_tgid();

    return bpf_map_lookup_elem(&lock_calls, &thread);
}

static __always_inline __u32 lock_word(__u64 address)
{
    __u32 word;

    bpf_probe_read_user(&word, sizeof(word), (const void *)address);
    return word;
}

static __always_inline bool will_spin(__u64 kind, __u64 lock)
{
    return (__u8)kind == (CALL_OF_MUTEX | CALL_TAKES) &&
           (lock_word(lock + MUTEX_KIND) & KIND_MASK) == KIND_ADAPTIVE && lock_word(lock);
}

ROUTINE lock_note_entry(struct workspace *space, __u64 lock, __u64 stack_pointer)
{
    if (!space)
        return 0;

    __u64 thread = bpf_get_current_pid_tgid();
    struct call call = {lock, stack_pointer, space->site_data, will_spin(space->site_data, lock)};
    struct call *known = current_call();

    /* The links of the library before an exec take a while to close. */
    if (known && known->lock == lock && known->stack_pointer == stack_pointer &&
        known->kind >> CALL_LIBRARY_SHIFT > call.kind >> CALL_LIBRARY_SHIFT)
        return 0;
    if (known)
        *known = call;
    else if (bpf_map_update_elem(&lock_calls, &thread, &call, BPF_ANY) != 0)
        count_drop(space, DROP_FIRING);
    return 0;
}

static __always_inline struct call *waiting_call(__u64 address, __u64 operation)
{
    struct call *call = current_call();

    operation &= FUTEX_COMMAND;
    if (!call || operation >= 32 || !(FUTEX_WAITS >> operation & 1))
        return NULL;
    return address - call->lock < FUTEX_WORDS_END ? call : NULL;
}

ROUTINE lock_note_futex(struct workspace *space, __u64 address, __u64 operation)
{
    struct call *call = waiting_call(address, operation);

    (void)space;
    if (call)
        call->futex_waits++;
    return 0;
}

/* A thread that is woken and loses the lock again is still in one wait. `family` has a library. */
ROUTINE lock_blocks(struct workspace *space, __u64 family, __u64 address, __u64 operation)
{
    struct call *call = waiting_call(address, operation);

    if (!space || !call || !(__u8)(call->kind & family) || call->futex_waits != 1 ||
        (call->kind ^ family) >> CALL_LIBRARY_SHIFT)
        return false;
    space->arguments[0] = call->lock;
    space->arguments[1] = (call->kind & CALL_WRITES) != 0;
    space->arguments[2] = 0;
    return true;
}

ROUTINE lock_enters(struct workspace *space, __u64 event, __u64 lock)
{
    if (!space)
        return false;
    space->arguments[0] = lock;
    space->arguments[1] = space->arguments[2] = 0;
    if (event == EVENT_SPIN)
        return will_spin(space->site_data, lock);
    if (space->site_data & CALL_OF_MUTEX)
        space->arguments[1] = lock_word(lock + MUTEX_DEPTH) > 1;
    else
        space->arguments[1] = lock_word(lock + RWLOCK_WRITER) != 0;
    return true;
}

ROUTINE lock_returns(struct workspace *space, __u64 event, __u64 stack_pointer, __u64 result)
{
    struct call *call = current_call();
    __u32 error = result;

    /* A function that these end in may have other callers. */
    if (!space || !call || call->stack_pointer != stack_pointer)
        return false;

    bool is_mutex = call->kind & CALL_OF_MUTEX;
    bool is_held = (!error || error == ERROR_OWNER_DIED ||
                    (call->kind & CALL_WAITS && error == ERROR_TIMED_OUT)) &&
                   call->kind & CALL_TAKES;
    __u64 *detail = is_mutex ? &space->arguments[1] : &space->arguments[2];

    space->arguments[0] = call->lock;
    space->arguments[1] = (call->kind & CALL_WRITES) != 0;
    space->arguments[2] = 0;
    switch (event) {
    case EVENT_ACQUIRE:
        *detail = is_mutex && lock_word(call->lock + MUTEX_DEPTH) > 1;
        return is_held;
    case EVENT_ERROR:
        *detail = error;
        return error && !(call->kind & CALL_WAITS) &&
               !(call->kind & CALL_TRIES && error == ERROR_BUSY);
    case EVENT_BLOCKED:
        *detail = is_held;
        return call->futex_waits != 0;
    default:
        *detail = is_held && !call->futex_waits;
        return call->spins != 0;
    }
}
