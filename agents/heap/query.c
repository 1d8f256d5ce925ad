/* See abi/heap/query.h. */
#include <errno.h>
#include <sys/syscall.h>

#include "agents/heap/heap.h"

enum {
    ATTEMPTS = 3, /* while a thread is preempted, others may come round to its slot */
};

/* For a sonde that may not use BPF. The kernel reads the mask before it rejects the request. */
static union heap_answer query_by_system_call(uint64_t address)
{
    union heap_answer answer = {.is_given = true};

    if (address)
        answer.is_readable =
            AGENT_SYSTEM_CALL(SYS_rt_sigprocmask, -1, address - address % HEAP_PAGE_BYTES, 0,
                              sizeof(uint64_t)) == -EINVAL &&
            address >= HEAP_PAGE_BYTES;
    else
        answer.pid = AGENT_SYSTEM_CALL(SYS_getpid);
    return answer;
}

static struct heap_answer_slot ask(void (*site)(const struct heap_query *),
                                   struct heap_query *query)
{
    struct heap_answers *answers = heap_setup.answers;

    query->key = LOAD(answers->key);
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        query->ticket = ADD(answers->tickets, 1);
        site(query);

        const struct heap_answer_slot *slot = &answers->slots[query->ticket % HEAP_ANSWER_SLOTS];
        struct heap_answer_slot found = {{LOAD(slot->answer.word)}, LOAD(slot->stack)};

        if (found.answer.is_given && found.answer.ticket == (uint32_t)query->ticket)
            return found;
    }
    return (struct heap_answer_slot){0};
}

union heap_answer query_kernel(uint64_t address)
{
    if (!heap_setup.answers)
        return query_by_system_call(address);
    return ask(heap_query_site, &(struct heap_query){.address = address}).answer;
}

bool query_walker(const struct unwind_cursor *caller, bool is_small_block, uint64_t *id)
{
    struct heap_answer_slot found = ask(
        heap_walk_site, &(struct heap_query){.caller = *caller, .is_small_block = is_small_block});
    struct heap_walk_budget *budget = &heap_setup.channel->walk_budget;
    uint32_t depth = found.answer.pid % (1 << HEAP_DEPTH_BITS);

    if (found.stack) {
        ADD(budget->walks, 1);
        ADD(budget->spent_ns, HEAP_WALK_COST_NS + depth * HEAP_FRAME_COST_NS);
    }
    *id = found.stack;
    return found.answer.is_given && found.answer.pid - depth == heap_seal_of(found.stack);
}

/* The count of events is a random number that costs nothing. */
bool query_is_affordable(uint16_t site)
{
    const struct heap_walk_budget *budget = &heap_setup.channel->walk_budget;
    uint64_t random = heap_mix(LOAD(heap_setup.channel->ends.head));

    return heap_mix(random ^ random >> 32) <= UINT64_MAX >> LOAD(budget->thinning[site]) % 64 &&
           LOAD(budget->spent_ns) < LOAD(budget->allowed_ns);
}
