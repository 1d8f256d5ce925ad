/*
 * Open calls are kept with the thread, or in a table by id for a virtual thread, which may leave a
 * call on another carrier than it entered it on.
 */
#include "languages/java/agent/threads.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "languages/java/agent/methods.h"
#include "languages/java/agent/shards.h"

enum {
    BUCKETS = 1 << 14,
    FIRST_CAPACITY = 8,
    BUCKET_LOCKED = 1,
};

struct thread threads_pool[THREADS_IN_POOL];
uint16_t threads_cache[1 << THREAD_CACHE_BITS];

static pthread_key_t threads_key;

/* These are reused and never freed, as BPF may read a thread's id after it has ended. */
static struct thread *threads;
static unsigned thread_count;
static pthread_mutex_t threads_lock;
static bool is_shard_owned[SHARDS_OWNED];

/* Lists of struct call_stack, with BUCKET_LOCKED in the pointer. */
static uintptr_t buckets[BUCKETS];

static void empty_stack(struct call_stack *stack)
{
    for (uint32_t i = 0; i < stack->capacity; i++)
        free(stack->calls[i].kept);
    if (stack->calls != &stack->first)
        free(stack->calls);
    stack->calls = NULL;
    stack->depth = stack->capacity = 0;
}

static void free_stack(struct call_stack *stack)
{
    if (stack)
        empty_stack(stack);
    free(stack);
}

void threads_claim_shard(struct thread *thread)
{
    for (unsigned shard_index = 0;
         shard_index < SHARDS_OWNED && thread->shard_index >= SHARDS_OWNED; shard_index++)
        if (!__atomic_exchange_n(&is_shard_owned[shard_index], true, __ATOMIC_ACQUIRE))
            thread->shard_index = shard_index;
}

static void give_up_shard(struct thread *thread)
{
    if (thread->shard_index < SHARDS_OWNED)
        __atomic_store_n(&is_shard_owned[thread->shard_index], false, __ATOMIC_RELEASE);
    thread->shard_index = shard_shared(thread->number);
}

static void end_thread(void *value)
{
    struct thread *thread = value;

    pthread_mutex_lock(&threads_lock);
    if (thread->owner)
        __atomic_store_n(threads_slot(thread->owner), 0, __ATOMIC_RELAXED);
    empty_stack(&thread->stack);
    free_stack(thread->spare);
    free(thread->reader);
    give_up_shard(thread);
    *thread = (struct thread){
        .shard_index = thread->shard_index, .number = thread->number, .next = thread->next};
    pthread_mutex_unlock(&threads_lock);
}

bool threads_start(void)
{
    static bool has_key;

    has_key = has_key || pthread_key_create(&threads_key, end_thread) == 0;
    return has_key;
}

static struct thread *new_thread(void)
{
    return thread_count + 1 < THREADS_IN_POOL ? &threads_pool[thread_count + 1]
                                              : calloc(1, sizeof(struct thread));
}

static struct thread *add_thread(void)
{
    struct thread *thread;

    pthread_mutex_lock(&threads_lock);
    for (thread = threads; thread && thread->is_in_use; thread = thread->next)
        continue;
    if (!thread && (thread = new_thread())) {
        thread->number = thread_count++;
        thread->shard_index = shard_shared(thread->number);
        thread->next = threads;
        threads = thread;
    }
    if (thread)
        thread->is_in_use = pthread_setspecific(threads_key, thread) == 0;
    pthread_mutex_unlock(&threads_lock);
    return thread && thread->is_in_use ? thread : NULL;
}

struct thread *threads_find(void)
{
    struct thread *thread = pthread_getspecific(threads_key);
    uint16_t *slot = threads_slot(__builtin_thread_pointer());
    uint16_t none = 0;

    if (!thread)
        thread = add_thread();
    if (thread && thread->number + 1 < THREADS_IN_POOL &&
        !__atomic_load_n(slot, __ATOMIC_RELAXED) &&
        __atomic_compare_exchange_n(slot, &none, thread->number + 1, false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED))
        thread->owner = __builtin_thread_pointer();
    return thread;
}

bool threads_grow_stack(struct call_stack *stack)
{
    bool has_block = stack->capacity > 1;
    uint32_t capacity = has_block ? stack->capacity * 2 : stack->capacity ? FIRST_CAPACITY : 1;
    struct open_call *calls =
        capacity == 1 ? &stack->first
                      : realloc(has_block ? stack->calls : NULL, capacity * sizeof(*calls));

    if (!calls)
        return false;
    if (stack->capacity == 1)
        calls[0] = stack->first;
    memset(calls + stack->capacity, 0, (capacity - stack->capacity) * sizeof(*calls));
    stack->calls = calls;
    stack->capacity = capacity;
    return true;
}

/* Ids are consecutive. The odd factor keeps neighbours off each other's cache line. */
static uintptr_t *bucket_of(uint64_t id)
{
    return &buckets[id * 9 % BUCKETS];
}

static struct call_stack *lock_bucket(uint64_t id)
{
    for (;; sched_yield()) {
        uintptr_t first = __atomic_exchange_n(bucket_of(id), BUCKET_LOCKED, __ATOMIC_ACQUIRE);

        if (first != BUCKET_LOCKED)
            return (struct call_stack *)first;
    }
}

static void unlock_bucket(uint64_t id, const struct call_stack *first)
{
    __atomic_store_n(bucket_of(id), (uintptr_t)first, __ATOMIC_RELEASE);
}

struct call_stack *threads_find_virtual(struct thread *carrier, bool creates)
{
    uint64_t id = carrier->virtual_id;

    if (creates && !carrier->spare)
        carrier->spare = calloc(1, sizeof(*carrier->spare));

    struct call_stack *first = lock_bucket(id);
    struct call_stack *stack = first;

    while (stack && stack->virtual_id != id)
        stack = stack->next;
    if (!stack && creates && carrier->spare) {
        stack = carrier->spare;
        carrier->spare = NULL;
        stack->virtual_id = id;
        stack->next = first;
        first = stack;
    }
    unlock_bucket(id, first);
    return stack;
}

void threads_release_virtual(struct thread *carrier, struct call_stack *stack)
{
    struct call_stack *first = lock_bucket(stack->virtual_id);
    struct call_stack **link = &first;

    while (*link != stack)
        link = &(*link)->next;
    *link = stack->next;
    unlock_bucket(stack->virtual_id, first);
    if (carrier->spare)
        free_stack(stack);
    else
        carrier->spare = stack;
}

/* Native code can't tell which virtual thread it runs in, so it sees only the carrier's calls. */
bool threads_begin_outermost(struct thread *thread, const struct open_call *call, unsigned session,
                             bool is_native)
{
    const struct call_stack *stack =
        thread->virtual_id && !is_native ? threads_find_virtual(thread, false) : &thread->stack;
    unsigned bit = 1U << session;

    if (thread->in_natives & bit)
        return false;
    for (uint32_t i = stack->depth; i-- > 0;)
        if (stack->calls[i].sessions & bit && &stack->calls[i] != call &&
            methods.traced[stack->calls[i].index].interests[session].uses & JAVA_USE_KEY)
            return false;
    thread->in_natives |= is_native ? bit : 0;
    return true;
}

void threads_end_native(const struct open_call *call)
{
    struct thread *thread = threads_current();

    for_each_session(number, thread ? call->sessions & thread->in_natives : 0)
        if (call->timings[number] != JAVA_NESTED_TIMING)
            thread->in_natives &= ~(1U << number);
}

static void forget_in_stack(struct call_stack *stack, unsigned sessions)
{
    uint32_t kept = 0;

    for (uint32_t i = 0; i < stack->depth; i++) {
        struct open_call call = stack->calls[i];

        call.sessions &= ~sessions;
        stack->calls[i] = stack->calls[kept]; /* each place has a block of values of its own */
        stack->calls[kept] = call;
        kept += call.sessions != 0;
    }
    stack->depth = kept;
    if (kept == 0)
        empty_stack(stack);
}

static void forget_in_bucket(uintptr_t *bucket, unsigned sessions)
{
    for (struct call_stack **link = (struct call_stack **)bucket; *link;) {
        struct call_stack *stack = *link;

        forget_in_stack(stack, sessions);
        if (stack->depth > 0) {
            link = &stack->next;
        } else {
            *link = stack->next;
            free_stack(stack);
        }
    }
}

void threads_forget_sessions(unsigned sessions)
{
    pthread_mutex_lock(&threads_lock);
    for (struct thread *thread = threads; thread; thread = thread->next) {
        forget_in_stack(&thread->stack, sessions);
        thread->announced &= ~sessions;
        thread->in_natives &= ~sessions;
        for_each_session(number, sessions)
            thread->deferring[number] = (struct deferring_thread){0};
        free(thread->reader);
        thread->reader = NULL;
    }
    pthread_mutex_unlock(&threads_lock);
    for (unsigned i = 0; i < BUCKETS; i++)
        forget_in_bucket(&buckets[i], sessions);
}
