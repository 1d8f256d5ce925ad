/* See query.h. */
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

union heap_answer query_kernel(uint64_t address)
{
    struct heap_answers *answers = heap_setup.answers;

    if (!answers)
        return query_by_system_call(address);
    for (unsigned attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct heap_query query = {LOAD(answers->key), ADD(answers->tickets, 1), address};

        heap_query_site(&query);

        union heap_answer answer = {LOAD(answers->slots[query.ticket % HEAP_ANSWER_SLOTS].word)};

        if (answer.is_given && answer.ticket == (uint32_t)query.ticket)
            return answer;
    }
    return (union heap_answer){0};
}
