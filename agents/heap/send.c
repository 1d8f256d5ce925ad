/* Writes events to the ring without ever waiting for room, and accounts for those that find none.
 */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "agents/heap/heap.h"

enum {
    LOADER_NAP_NS = 50000,
    PAUSES_IN_A_NAP = 2000,
};

/* The kernel zeroes this page in a child of fork, however the child was made. */
static struct identity {
    uint64_t tag_and_pid;
    uint32_t loads;
} * identity;

bool send_start(void)
{
    if (!identity) {
        long page = AGENT_SYSTEM_CALL(SYS_mmap, 0, HEAP_PAGE_BYTES, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

        if (agent_call_failed(page) || agent_call_failed(AGENT_SYSTEM_CALL(
                                           SYS_madvise, page, HEAP_PAGE_BYTES, MADV_WIPEONFORK)))
            return false;
        identity = (struct identity *)page;
    }
    *identity = (struct identity){0};
    return true;
}

static inline bool put(union heap_slot event)
{
    return heap_ring_put(heap_ring_of(heap_setup.channel, heap_setup.ring_bits), event);
}

/* Threads that race here get a tag each, and sonde takes both for the same process. */
static __attribute__((noinline, cold)) uint64_t announce(void)
{
    uint32_t *owners = heap_setup.channel->owners;
    uint32_t pid = query_kernel(0).pid;

    for (uint32_t i = 0; pid && i < HEAP_TAGS; i++) {
        uint32_t tag = (pid + i) % HEAP_TAGS;

        if (LOAD(owners[tag]) || !CLAIM(owners[tag], 0, pid))
            continue;
        STORE(heap_setup.channel->loads_seen[tag], identity->loads);
        if (!put(heap_slot_of(tag, EVENT_ANNOUNCE, pid, 0, 0))) {
            STORE(owners[tag], 0);
            return 0;
        }
        STORE(identity->tag_and_pid, (uint64_t)tag << 32 | pid);
        return (uint64_t)tag << 32 | pid;
    }
    return 0;
}

static __attribute__((noinline, cold)) bool drop(enum heap_event_kind kind, uint64_t address)
{
    heap_count_drop(&heap_setup.channel->drops, kind, address);
    return false;
}

__attribute__((flatten)) bool send_event(enum heap_event_kind kind, uint64_t address, uint64_t size,
                                         uint32_t stack)
{
    uint64_t who = LOAD(identity->tag_and_pid);

    if (!who || LOAD(heap_setup.channel->owners[who >> 32]) != (uint32_t)who)
        who = announce();
    return (who && put(heap_slot_of(who >> 32, kind, address, stack, size))) || drop(kind, address);
}

bool send_has_room(uint64_t events)
{
    const struct heap_channel *channel = heap_setup.channel;

    return LOAD(channel->ends.head) + events <=
           LOAD(channel->ends.tail) + (UINT64_C(1) << heap_setup.ring_bits);
}

bool send_stack_word(uint32_t index, uint64_t word)
{
    return put(heap_slot_of(0, EVENT_STACK_WORD, word, index, word >> HEAP_ADDRESS_BITS));
}

static void nap(void)
{
    const struct timespec length = {.tv_nsec = LOADER_NAP_NS};
    union heap_answer thread = query_kernel(0);

    if (thread.is_given && !thread.has_seccomp)
        AGENT_SYSTEM_CALL(SYS_nanosleep, (long)&length);
    else
        for (unsigned i = 0; i < PAUSES_IN_A_NAP; i++)
            machine_pause();
}

/* Only a command that sonde started waits here, so that a new allocator's first call is seen. */
void send_loader_event(void)
{
    const struct heap_channel *channel = heap_setup.channel;
    uint32_t load = identity->loads + 1;

    if (!send_event(EVENT_LOADER, 0, load, 0))
        return;
    identity->loads = load;
    for (uint64_t waited_ns = 0; waited_ns < heap_setup.loader_wait_ns;
         waited_ns += LOADER_NAP_NS) {
        if (LOAD(channel->loads_seen[LOAD(identity->tag_and_pid) >> 32]) == load ||
            sonde_has_gone(&channel->liveness))
            return;
        nap();
    }
}
