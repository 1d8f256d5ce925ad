/*
 * The eBPF tracker's routines. They send the same events as the agent. A call that returns a block
 * is noted at its entry, with its stack, and reported at its return. While a thread has such a call
 * open, those below it on the stack are the allocator's own.
 */
#include "arch/heap_registers.h"
#include "heap/trackers/ebpf/abi.h"
#include "providers/uprobe/request.h"
#include "stacks/walk.h"

enum {
    SEATS = 1 << 12,
    MAP_FAILED = -1,
    MREMAP_DONTUNMAP = 4,
};

struct call {
    __u64 sp; /* at its entry; 0 if there is no call */
    __u64 return_address;
    __u64 first_argument;
    __u64 size;
    __u64 stack;
    union heap_site site;
};

struct thread {
    struct call outer;
    struct call inner; /* a mapping that the allocator is making for itself */
};

struct seat {
    __u64 owner; /* a thread's key, or 0 */
    struct thread thread;
};

DEFINE_MAP(heap_records, BPF_MAP_TYPE_RINGBUF, 0, 0, HEAP_RECORD_RING_BYTES);
DEFINE_MAP(heap_drops, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct heap_drops), 1,
           BPF_F_MMAPABLE);
DEFINE_MAP(heap_seats, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct seat), SEATS);
DEFINE_MAP(heap_threads, BPF_MAP_TYPE_LRU_HASH, sizeof(__u64), sizeof(struct thread), 1 << 15);

static __always_inline __u64 *registers(void)
{
    return (__u64 *)bpf_task_pt_regs(bpf_get_current_task_btf());
}

static __always_inline __u64 saved(__u64 number)
{
    return registers()[arch_saved_register_offset(number) / ARCH_WORD_BYTES];
}

ROUTINE heap_later_argument(__u64 index)
{
    return kernel_word(uprobe_registers_address() +
                       arch_saved_register_offset(arch_argument_register(index)));
}

/* What the generated code has read from the probe's context, which takes no call. */
struct entry {
    __u64 arguments[2];
    __u64 sp;
    __u64 fp;
};

static __always_inline __u64 argument(const struct entry *entry, __u64 index)
{
    if (index < 2)
        return index == 0 ? entry->arguments[0] : entry->arguments[1];
    return heap_later_argument(index);
}

static __always_inline __u64 user_word(__u64 address)
{
    __u64 word;

    bpf_probe_read_user(&word, sizeof(word), (const void *)address);
    return word;
}

ROUTINE heap_drop(__u64 kind, __u64 address)
{
    __u32 only = 0;
    struct heap_drops *drops = bpf_map_lookup_elem(&heap_drops, &only);

    if (drops)
        heap_count_drop(drops, kind, address);
    return 0;
}

static __always_inline void send(union heap_site site, __u64 kind, __u64 address, __u64 size,
                                 __u64 stack)
{
    bool is_full = CONSTANT(HEAP_RING_LIMIT) &&
                   bpf_ringbuf_query(&heap_records, BPF_RB_AVAIL_DATA) >= CONSTANT(HEAP_RING_LIMIT);
    struct heap_record *record =
        is_full ? NULL : bpf_ringbuf_reserve(&heap_records, sizeof(*record), 0);

    if (!record) {
        heap_drop(kind, address);
        return;
    }
    *record = (struct heap_record){site.tag, kind, address, size, stack};
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}

/* For all but the commonest events, which save the call. */
ROUTINE heap_send(struct workspace *space, __u64 kind, __u64 address, __u64 size, __u64 stack)
{
    send((union heap_site){space ? space->site_data : 0}, kind, address, size, stack);
    return 0;
}

static __always_inline __u64 key_of_thread(union heap_site site)
{
    return bpf_get_current_pid_tgid() << 32 | site.tag;
}

static __always_inline struct seat *seat_for(__u64 key)
{
    __u32 index = (key >> 32) % SEATS;

    return bpf_map_lookup_elem(&heap_seats, &index);
}

/* The first thread to ask for a seat keeps it, and is spared the hash map. */
static __always_inline struct thread *find_thread(__u64 key)
{
    struct seat *seat = seat_for(key);

    if (seat && seat->owner == key)
        return &seat->thread;
    return bpf_map_lookup_elem(&heap_threads, &key);
}

ROUTINE heap_add_thread(__u64 key)
{
    struct seat *seat = seat_for(key);
    struct thread idle = {0};

    if (!seat || __sync_val_compare_and_swap(&seat->owner, 0, key) != 0)
        bpf_map_update_elem(&heap_threads, &key, &idle, BPF_NOEXIST);
    return 0;
}

/*
 * A tail call has the stack pointer of the call that it goes on with. A call that was left by an
 * exception or a longjmp stays noted, but then its return address has most likely been overwritten.
 */
static __always_inline bool is_inside(const struct call *call, union heap_site site, __u64 sp)
{
    if (sp > call->sp)
        return false;
    if (!call->site.may_throw)
        return true;
    return !(sp == call->sp && site.data == call->site.data) &&
           user_word(call->sp) == call->return_address;
}

static __always_inline __u64 requested_size(union heap_site site, const struct entry *entry)
{
    __u64 size = site.size_argument == HEAP_NO_ARGUMENT ? 0 : argument(entry, site.size_argument);

    if (site.count_argument == HEAP_NO_ARGUMENT)
        return size;

    __u64 count = argument(entry, site.count_argument);

    return count >> 32 && size >> 32 ? ~0ULL : size * count;
}

static __always_inline void unmap(struct workspace *space, enum heap_event_kind kind,
                                  const struct entry *entry)
{
    if (heap_can_unmap(entry->arguments[0], entry->arguments[1]))
        heap_send(space, kind, entry->arguments[0], heap_pages(entry->arguments[1]), 0);
}

ROUTINE heap_known_stack(struct workspace *space, __u64 sp, __u64 fp, __u64 is_small);
ROUTINE heap_remember_stack(struct workspace *space, __u64 id);
ROUTINE heap_forget_stacks(__u64 tag);

static __always_inline __u64 take_stack(struct workspace *space, const struct entry *entry,
                                        __u64 size)
{
    __u64 sp = entry->sp + ARCH_ENTRY_CFA_OFFSET;
    bool is_small = size < HEAP_LARGE_BLOCK_BYTES;
    __u64 id = heap_known_stack(space, sp, entry->fp, is_small);

    if (id)
        return id;

    bool varies = stack_walk_caller(space, sp, entry->fp, saved(ARCH_DWARF_ANCHOR), is_small);

    id = stack_intern(space);
    if (!varies)
        heap_remember_stack(space, id);
    return id;
}

static __always_inline __u64 begin_call(struct workspace *space, union heap_site site,
                                        const struct entry *entry)
{
    __u64 key = key_of_thread(site);
    struct thread *thread = find_thread(key);
    __u64 first_argument = entry->arguments[0];
    __u64 sp = entry->sp;

    if (site.role == ROLE_REALLOCATE && first_argument)
        heap_send(space, EVENT_RESIZE, first_argument, 0, 0);
    if (site.role == ROLE_REMAP && !(argument(entry, 3) & MREMAP_DONTUNMAP))
        unmap(space, EVENT_REMAP, entry);
    if (!thread) {
        heap_add_thread(key);
        if (!(thread = find_thread(key)))
            return heap_drop(EVENT_ALLOCATE, 0);
    }

    bool is_nested = is_inside(&thread->outer, site, sp);
    struct call *call = is_nested ? &thread->inner : &thread->outer;

    if (is_nested && (sp == thread->outer.sp || (site.role != ROLE_MAP && site.role != ROLE_REMAP)))
        return 0;
    call->sp = sp;
    call->return_address = site.may_throw ? user_word(sp) : 0;
    call->first_argument = first_argument;
    call->size = requested_size(site, entry);
    call->site = site;
    call->stack = is_nested ? HEAP_RECORD_NESTED : take_stack(space, entry, call->size);
    return 0;
}

static __always_inline void report_exit(struct workspace *space)
{
    heap_send(space, EVENT_EXIT, saved(ARCH_DWARF_SP) + ARCH_ENTRY_CFA_OFFSET, 0, 0);
#pragma unroll
    for (unsigned i = 0; i < ARCH_PRESERVED_REGISTERS; i++)
        heap_send(space, EVENT_ROOT, saved(arch_preserved_register(i)), 0, 0);
}

ROUTINE heap_enter(struct workspace *space, __u64 first_argument, __u64 second_argument, __u64 sp,
                   __u64 fp)
{
    union heap_site site = {space ? space->site_data : 0};
    struct entry entry = {{first_argument, second_argument}, sp, fp};

    if (heap_role_returns_block(site.role))
        return begin_call(space, site, &entry);
    if (site.role == ROLE_RELEASE) {
        __u64 block = argument(&entry, site.block_argument);

        if (block)
            send(site, site.is_pool ? EVENT_POOL_RELEASE : EVENT_RELEASE, block, 0, 0);
    } else if (site.role == ROLE_UNMAP) {
        unmap(space, EVENT_UNMAP, &entry);
    } else if (site.role == ROLE_EXIT) {
        report_exit(space);
    } else {
        heap_forget_stacks(site.tag);
        uprobe_ask(space, REQUEST_PROBES, 0, site.tag, 0);
    }
    return 0;
}

static __always_inline void report_result(struct workspace *space, const struct call *call,
                                          __u64 result)
{
    enum heap_role role = call->site.role;

    if (role == ROLE_MAP || role == ROLE_REMAP) {
        if (result != (__u64)MAP_FAILED)
            heap_send(space, EVENT_MAP, result, heap_pages(call->size), call->stack);
        else if (role == ROLE_REMAP)
            heap_send(space, EVENT_REMAP_FAILED, call->first_argument, 0, 0);
        return;
    }
    if (role == ROLE_ALLOCATE_INTO)
        result = (__u32)result == 0 ? user_word(call->first_argument) : 0;
    if (result)
        send(call->site, call->site.is_pool ? EVENT_POOL_ALLOCATE : EVENT_ALLOCATE, result,
             call->size, call->stack);
    else if (role == ROLE_REALLOCATE && call->size != 0)
        heap_send(space, EVENT_RESIZE_FAILED, call->first_argument, 0, 0);
}

ROUTINE heap_leave(struct workspace *space, __u64 result, __u64 sp_now)
{
    union heap_site site = {space ? space->site_data : 0};
    struct thread *thread = find_thread(key_of_thread(site));
    __u64 sp = sp_now - (site.has_returned ? ARCH_ENTRY_CFA_OFFSET : 0);

    if (!thread)
        return 0;

    struct call *call = thread->outer.sp == sp ? &thread->outer : &thread->inner;

    if (call->sp == sp) {
        report_result(space, call, result);
        call->sp = 0;
    }
    return 0;
}
