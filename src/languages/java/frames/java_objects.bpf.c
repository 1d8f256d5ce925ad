/*
 * Entries that put an object's class outside a stack: the lock that the thread waits for, with its
 * owner, or what it allocates. Both follow a walk.
 */
#include "languages/java/frames/walk.h"

enum {
    LOCK_STACK_SLOTS = 8,
};

/* From a thread's id to its JavaThread, to save a search. */
DEFINE_MAP(java_thread_hints, BPF_MAP_TYPE_LRU_HASH, sizeof(__u32), sizeof(__u64), 1 << 13);

static __always_inline __u64 read_root(const struct java_objects *objects, __u64 address)
{
    if (objects->has_handles)
        address = read_word(address);

    __u64 word = read_word(address);

    return objects->references == JAVA_REFERENCES_COLOURED ? java_uncolour(word) : word;
}

static __always_inline __u64 class_of(const struct java_objects *objects, __u64 object)
{
    bool is_compact = objects->header == JAVA_HEADER_COMPACT;

    return java_class_in_header(objects,
                                read_word(object + (is_compact ? 0 : JAVA_MARK_WORD_BYTES)));
}

/*
 * Whether `sign` is this JavaThread, an address on its stack or its owner id, or else `object`, if
 * given, is on its lock stack. Releases and kinds of locking differ in which marks an owner.
 */
ROUTINE java_thread_matches(struct workspace *space, __u64 thread, __u64 sign, __u64 object)
{
    struct context at;

    if (!find_context(space, &at))
        return false;

    const struct java_objects *objects = &at.jvm->objects;

    if (thread == sign ||
        read_word(thread + objects->thread_stack_base) - sign <
            read_word(thread + objects->thread_stack_size) ||
        (objects->thread_owner_id && sign && read_word(thread + objects->thread_owner_id) == sign))
        return true;
    if (!object || !objects->thread_locks)
        return false;

    __u64 top = thread + read_int(thread + objects->thread_locks_top);
    __u64 slot = thread + objects->thread_locks;

    for (unsigned i = 0; i < LOCK_STACK_SLOTS && slot < top; i++, slot += ARCH_WORD_BYTES)
        if (read_word(slot) == object)
            return true;
    return false;
}

/* `table` and `high` are the list and its length, `low` the thread, and `blob` the object. */
static long try_thread(__u32 index, struct workspace **space)
{
    struct context at;

    if (!find_context(*space, &at))
        return 1;

    struct java_walk *state = at.state;
    __u64 next = at.jvm->objects.thread_next;

    if (next)
        state->low = index == 0 ? state->table : read_word(state->low + next);
    else
        state->low =
            index < state->high ? read_word(state->table + (__u64)index * ARCH_WORD_BYTES) : 0;
    if (!state->low)
        return 1;
    return java_thread_matches(*space, state->low, state->wanted, state->blob) ? 1 : 0;
}

/* The JavaThread that java_thread_matches, or 0. */
ROUTINE java_find_thread(struct workspace *space, __u64 sign, __u64 object)
{
    struct workspace *context = space;
    struct context at;

    if (!find_context(space, &at))
        return 0;

    const struct java_objects *objects = &at.jvm->objects;
    __u64 list = read_word(objects->threads);

    at.state->table = objects->thread_next ? list : read_word(list + objects->list_threads);
    at.state->high = read_int(list + objects->list_length);
    at.state->wanted = sign;
    at.state->blob = object;
    bpf_loop(JAVA_MOST_THREADS, try_thread, &context, 0);
    return at.state->low;
}

static __always_inline __u64 current_thread(struct workspace *space, __u64 sp)
{
    __u32 tid = bpf_get_current_pid_tgid();
    const __u64 *hint = bpf_map_lookup_elem(&java_thread_hints, &tid);
    __u64 thread = hint ? *hint : 0;

    if (thread && java_thread_matches(space, thread, sp, 0))
        return thread;
    thread = java_find_thread(space, sp, 0);
    bpf_map_update_elem(&java_thread_hints, &tid, &thread, BPF_ANY);
    return thread;
}

/* In a stack that is as deep as can be, it takes the place of the outermost frame. */
static __always_inline void push_class(struct stack_walk *walk, __u64 class, __u32 tid,
                                       enum java_class_role role)
{
    walk->stack.count = at_most(walk->stack.count, STACK_MAX_DEPTH - 1);
    push_entry(walk, class, JAVA_MARK_CLASS | tid << JAVA_MARK_OWNER_SHIFT, role);
}

ROUTINE java_push_class(struct workspace *space, __u64 class)
{
    struct context at;

    if (find_context(space, &at))
        push_class(at.walk, class, 0, JAVA_CLASS_ALLOCATED);
    return 0;
}

static __always_inline void push_lock(const struct context *at, __u64 object, __u64 owner,
                                      enum java_class_role role)
{
    const struct java_objects *objects = &at->jvm->objects;
    __u32 tid = read_int(read_word(owner + objects->thread_system) + objects->system_tid);

    push_class(at->walk, class_of(objects, object), tid, role);
}

/* Whether a parked thread's blocker is a lock is left to sonde, which knows its class's name. */
ROUTINE java_push_lock(struct workspace *space)
{
    struct context at;

    if (!find_context(space, &at) || !at.walk->varies || !at.jvm->objects.park_blocker)
        return false;

    const struct java_objects *objects = &at.jvm->objects;
    __u64 thread = current_thread(
        space, kernel_word(at.walk->registers + arch_saved_register_offset(ARCH_DWARF_SP)));
    __u64 monitor = read_word(thread + objects->thread_monitor);

    if (monitor) {
        __u64 locked = read_root(objects, monitor + objects->monitor_object);
        __u64 sign = read_word(monitor + objects->monitor_owner);

        push_lock(&at, locked, java_find_thread(space, sign, locked), JAVA_CLASS_OF_MONITOR);
        return true;
    }

    __u64 own = read_root(objects, thread + at.jvm->layout.thread_platform_object);
    __u64 blocker = read_reference(objects, own + objects->park_blocker);

    if (!blocker)
        return false;

    __u64 owner = objects->lock_owner ? read_reference(objects, blocker + objects->lock_owner) : 0;

    push_lock(&at, blocker, read_word(owner + objects->native_thread), JAVA_CLASS_OF_BLOCKER);
    return true;
}
