/* Answers the heap agent (abi/heap/query.h). Each routine gets the address of a query. */
#include "abi/heap/query.h"
#include "stacks/walk.h"

DEFINE_MAP(heap_answers, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct heap_answers), 1,
           BPF_F_MMAPABLE);

/* NULL if the query is for another sonde. */
static __always_inline struct heap_answer_slot *read_query(struct heap_query *query, __u64 address)
{
    struct heap_answers *answers = bpf_map_lookup_elem(&heap_answers, &(__u32){0});

    if (!answers || user_read(query, sizeof(*query), address) != 0 || query->key != answers->key)
        return NULL;
    return &answers->slots[at_most(query->ticket % HEAP_ANSWER_SLOTS, HEAP_ANSWER_SLOTS - 1)];
}

static __always_inline __u32 own_pid(__u64 task)
{
    __u64 leader = kernel_word(task + KERNEL_OFFSET(task_struct, group_leader));
    __u64 pid = kernel_word(leader + KERNEL_OFFSET(task_struct, thread_pid));
    __u32 innermost = kernel_word(pid + KERNEL_OFFSET(pid, level));

    return kernel_word(pid + KERNEL_OFFSET(pid, numbers) + innermost * KERNEL_SIZE(upid) +
                       KERNEL_OFFSET(upid, nr));
}

/* It can sleep, so a page that only has to be fetched counts as readable. */
ROUTINE heap_answer_query(struct workspace *space, __u64 address)
{
    struct heap_query query;
    struct heap_answer_slot *slot = read_query(&query, address);
    __u64 task = bpf_get_current_task();
    char byte;

    if (!space || !slot)
        return 0;

    union heap_answer answer = {.ticket = query.ticket, .is_given = 1};

    if (query.address)
        answer.is_readable = user_read(&byte, 1, query.address) == 0;
    else
        answer.pid = own_pid(task);
    if (!query.address && KERNEL_HAS(task_struct, seccomp))
        answer.has_seccomp = (__u32)kernel_word(task + KERNEL_OFFSET(task_struct, seccomp) +
                                                KERNEL_OFFSET(seccomp, mode)) != 0;
    *(volatile __u64 *)&slot->answer.word = answer.word;
    return 0;
}

ROUTINE heap_answer_walk(struct workspace *space, __u64 address)
{
    struct heap_query query;
    struct heap_answer_slot *slot = read_query(&query, address);
    __u64 id = 0;

    if (!slot || (stack_walk_caller(space, query.caller.sp, query.caller.fp, query.caller.anchor,
                                    query.is_small_block) &&
                  !(id = stack_intern(space))))
        return 0;

    const struct stack_walk *walk = space ? stack_walk_of(space) : NULL;
    union heap_answer answer = {.ticket = query.ticket,
                                .pid = heap_seal_of(id) | (walk ? walk->stack.count : 0),
                                .is_given = 1};

    *(volatile __u64 *)&slot->stack = id;
    *(volatile __u64 *)&slot->answer.word = answer.word;
    return 0;
}
