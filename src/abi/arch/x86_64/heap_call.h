/* A hooked call, as heap_thunks.S lays it out on the stack. */
#pragma once

#include "abi/heap/setup.h"
#include "abi/unwind_rule.h"

enum {
    HEAP_PRESERVED_REGISTERS = 6,
    HEAP_COPIED_BYTES = 64, /* the most that a thunk copies of the arguments on the stack */
};

struct heap_call {
    uint64_t arguments[HEAP_ARGUMENT_COUNT];
    uint64_t scratch[3];                          /* rax, r10 and r11 */
    uint64_t preserved[HEAP_PRESERVED_REGISTERS]; /* r12 to r15 (if observed), rbx and rbp */
    uint64_t note; /* from heap_before to heap_after. An observer's is where its stub goes on */
    const struct heap_hook *hook;
    uint64_t return_address;
};

static inline struct unwind_cursor heap_call_caller(const struct heap_call *call)
{
    return (struct unwind_cursor){.pc = call->return_address,
                                  .sp = (uintptr_t)(call + 1),
                                  .anchor = call->preserved[4],
                                  .fp = call->preserved[5]};
}

/* Without one, this instruction does nothing. */
static inline bool heap_has_shadow_stack(void)
{
    uint64_t pointer = 0;

    __asm__ volatile("rdsspq %0" : "+r"(pointer));
    return pointer != 0;
}

void heap_query_site(const struct heap_query *query);
void heap_walk_site(const struct heap_query *query);

/* Calls a function of the target, which may want an aligned stack and use vector registers. */
void heap_call_foreign(uint64_t function, uint64_t first, uint64_t second);
