/* Turns calls of an allocator into events, and starts and ends the agent's work. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "agents/heap/pages.h"

#define APART __attribute__((noinline))

enum note {
    NOTE_WAS_TRACKED = 1,  /* the block that is being resized */
    NOTE_IS_DUE = 2,       /* the new block is to be reported */
    NOTE_COPIED_SHIFT = 8, /* of how many bytes of arguments the thunk is to copy */
};

/* What libgcc keeps for a registered table. It needs 7 words. */
struct registration {
    uint64_t unwinder;
    uint64_t storage[15];
};

_Static_assert(sizeof(struct heap_call) == 144, "heap_thunks.S relies on this");
_Static_assert(offsetof(struct heap_setup, borrowed) == 16, "heap_thunks.S relies on this");

AGENT_EXPORT struct heap_setup heap_setup;

static bool is_active;
static struct registration registrations[4 * HEAP_UNWINDERS];

void heap_wipe(void *pages, size_t size)
{
    /* Locked memory can't be given back. */
    if (agent_call_failed(AGENT_SYSTEM_CALL(SYS_madvise, (long)pages, size, MADV_DONTNEED)))
        __builtin_memset(pages, 0, size);
}

/* Makes the hooks pass calls straight on, as patched code can't safely be changed from inside. */
static APART void switch_off(void)
{
    if (__atomic_exchange_n(&is_active, false, __ATOMIC_RELAXED))
        sample_stop();
}

/* For sonde, which knows whether the process may call madvise now. */
AGENT_EXPORT void heap_stop(bool frees_memory)
{
    switch_off();
    if (frees_memory) {
        sample_reset();
        walk_reset();
    }
}

/* sonde calls it with every thread stopped outside the agent, once it has written heap_setup. */
AGENT_EXPORT bool heap_start(void)
{
    heap_stop(true);
    sample_start();
    is_active = query_kernel(0).is_given && send_start();
    return is_active;
}

static inline bool is_tracking(void)
{
    if (!LOAD(is_active))
        return false;
    if (!sonde_has_gone(&heap_setup.channel->liveness))
        return true;
    switch_off();
    return false;
}

static void register_with(uint64_t unwinder)
{
    for (size_t i = 0; i < sizeof(registrations) / sizeof(*registrations); i++) {
        struct registration *registration = &registrations[i];

        if (!LOAD(registration->unwinder) && CLAIM(registration->unwinder, 0, unwinder))
            heap_call_foreign(unwinder, heap_setup.own_frames, (uintptr_t)registration->storage);
        if (LOAD(registration->unwinder) == unwinder)
            return;
    }
}

/*
 * An exception must get past the thunk, of which the dynamic linker knows nothing. Where no frame
 * can be borrowed, libgcc at least can be told.
 */
static enum heap_way way_past_exceptions(void)
{
    if (heap_setup.borrowed.return_address && !heap_has_shadow_stack())
        return heap_setup.borrowed.way;
    for (size_t i = 0; i < HEAP_UNWINDERS && heap_setup.allocators.unwinders[i]; i++)
        register_with(heap_setup.allocators.unwinders[i]);
    return WAY_CALL_WITH_STACK_ARGUMENTS;
}

/* A pool's function may take more arguments than fit in registers, unless the stack ends there. */
static bool note_stack_arguments(struct heap_call *call)
{
    uint64_t start = heap_call_caller(call).sp;
    uint64_t bytes = -start % HEAP_PAGE_BYTES;

    if (bytes < HEAP_COPIED_BYTES) {
        union heap_answer next_page = query_kernel(start + bytes);

        if (!next_page.is_given)
            return false;
        if (next_page.is_readable)
            bytes = HEAP_COPIED_BYTES;
    }
    call->note |= (bytes < HEAP_COPIED_BYTES ? bytes : HEAP_COPIED_BYTES) << NOTE_COPIED_SHIFT;
    return true;
}

static inline uint64_t requested_size(const struct heap_call *call)
{
    struct heap_function function = call->hook->function;
    uint64_t size = 0;

    if (function.size_argument != HEAP_NO_ARGUMENT)
        size = call->arguments[function.size_argument];
    if (function.count_argument != HEAP_NO_ARGUMENT &&
        __builtin_mul_overflow(size, call->arguments[function.count_argument], &size))
        return UINT64_MAX;
    return size;
}

static inline bool release(enum heap_event_kind kind, uint64_t address)
{
    if (!address || (heap_setup.sample_bytes && !sample_forget(address)))
        return false;
    send_event(kind, address, 0, 0);
    return true;
}

static inline uint32_t stack_of(const struct heap_call *call, uint64_t size)
{
    struct unwind_cursor caller = heap_call_caller(call);

    return walk_stack(&caller, size);
}

static inline __attribute__((always_inline)) void allocate(const struct heap_call *call,
                                                           uint64_t address)
{
    uint64_t size = requested_size(call);
    uint32_t stack = stack_of(call, size);

    if (stack == HEAP_STACK_NESTED)
        return;
    if (heap_setup.sample_bytes)
        sample_remember(address);
    send_event(call->hook->function.is_pool ? EVENT_POOL_ALLOCATE : EVENT_ALLOCATE, address, size,
               stack);
}

static void unmap(enum heap_event_kind kind, uint64_t address, uint64_t size)
{
    if (!heap_can_unmap(address, size))
        return;
    pages_forget(address, size);
    send_event(kind, address, heap_pages(size), 0);
}

static APART enum heap_way prepare(struct heap_call *call)
{
    struct heap_function function = call->hook->function;

    if (function.role == ROLE_REMAP && !(call->arguments[3] & MREMAP_DONTUNMAP))
        unmap(EVENT_REMAP, call->arguments[0], call->arguments[1]);
    if (function.role == ROLE_MAP || function.role == ROLE_REMAP) {
        call->note = NOTE_IS_DUE;
        return WAY_CALL;
    }

    call->note = 0;
    if (function.role == ROLE_REALLOCATE && release(EVENT_RESIZE, call->arguments[0]))
        call->note = NOTE_WAS_TRACKED;
    if (!heap_setup.sample_bytes || sample_is_due(requested_size(call), heap_call_caller(call).sp))
        call->note |= NOTE_IS_DUE;
    if (!function.may_throw)
        return WAY_CALL;
    if (!function.is_pool || note_stack_arguments(call))
        return way_past_exceptions();
    heap_count_drop(&heap_setup.channel->drops, EVENT_POOL_ALLOCATE, 0);
    return WAY_JUMP;
}

/* Most calls are of malloc or the like, while every block is tracked. */
static inline bool is_plain(struct heap_function function)
{
    return function.role == ROLE_ALLOCATE && !function.may_throw && !heap_setup.sample_bytes;
}

enum heap_way heap_before(struct heap_call *call)
{
    if (!is_tracking())
        return WAY_JUMP;
    if (!is_plain(call->hook->function))
        return prepare(call);
    call->note = NOTE_IS_DUE;
    return WAY_CALL;
}

static void finish_mapping(const struct heap_call *call, uint64_t result)
{
    if (result != (uintptr_t)MAP_FAILED)
        send_event(EVENT_MAP, result, heap_pages(requested_size(call)),
                   stack_of(call, requested_size(call)));
    else if (call->hook->function.role == ROLE_REMAP)
        send_event(EVENT_REMAP_FAILED, call->arguments[0], 0, 0);
}

static APART void finish(const struct heap_call *call, uint64_t result)
{
    enum heap_role role = call->hook->function.role;

    if (role == ROLE_MAP || role == ROLE_REMAP) {
        finish_mapping(call, result);
        return;
    }
    if (role == ROLE_ALLOCATE_INTO)
        result = (int)result == 0 ? *(const uint64_t *)call->arguments[0] : 0;

    if (result && (call->note & NOTE_IS_DUE)) {
        allocate(call, result);
    } else if (!result && (call->note & NOTE_WAS_TRACKED) && requested_size(call) != 0) {
        if (heap_setup.sample_bytes)
            sample_remember(call->arguments[0]);
        send_event(EVENT_RESIZE_FAILED, call->arguments[0], 0, 0);
    }
}

void heap_after(const struct heap_call *call, uint64_t result)
{
    if (!is_tracking())
        return;
    if (result && call->hook->function.role == ROLE_ALLOCATE && call->note & NOTE_IS_DUE)
        allocate(call, result);
    else
        finish(call, result);
}

static void report_exit(const struct heap_call *call)
{
    send_event(EVENT_EXIT, heap_call_caller(call).sp, 0, 0);
    for (size_t i = 0; i < HEAP_PRESERVED_REGISTERS; i++)
        if (call->preserved[i] <= HEAP_ADDRESS_MASK)
            send_event(EVENT_ROOT, call->preserved[i], 0, 0);
}

static APART void observe(const struct heap_call *call)
{
    struct heap_function function = call->hook->function;

    if (function.role == ROLE_RELEASE)
        release(function.is_pool ? EVENT_POOL_RELEASE : EVENT_RELEASE,
                call->arguments[function.block_argument]);
    else if (function.role == ROLE_UNMAP)
        unmap(EVENT_UNMAP, call->arguments[0], call->arguments[1]);
    else if (function.role == ROLE_EXIT)
        report_exit(call);
    else if (objects_update())
        send_loader_event();
}

void heap_observe(const struct heap_call *call)
{
    struct heap_function function = call->hook->function;

    if (!is_tracking())
        return;
    if (function.role == ROLE_RELEASE && !function.is_pool && !heap_setup.sample_bytes)
        release(EVENT_RELEASE, call->arguments[function.block_argument]);
    else
        observe(call);
}
