/*
 * The heap agent reports a process's allocations, with their stacks, to `sonde leaks`.
 *
 *     patched function -> stub -> thunk -> hooks.c -> walk.c, sample.c -> send.c -> the ring
 *
 * It takes no lock and keeps nothing for a thread, so longjmp, signals and fork can't confuse it.
 * Nor does it make system calls, except in functions that sonde calls: see abi/heap/query.h.
 * A call is the allocator's own if the walk of its stack meets the allocator.
 */
#pragma once

#include "abi/arch/heap_call.h"
#include "abi/heap/setup.h"
#include "abi/unwind_rule.h"
#include "agents/common/agent.h"

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ADD(place, amount) __atomic_fetch_add(&(place), amount, __ATOMIC_RELAXED)
#define CLAIM(place, old, value) __sync_bool_compare_and_swap(&(place), old, value)
#define PAGE_ALIGNED __attribute__((aligned(HEAP_PAGE_BYTES)))

extern struct heap_setup heap_setup;

/* Zeroes page-aligned variables, and gives their memory back. It makes a system call. */
void heap_wipe(void *pages, size_t size);

/* Called by the thunks. heap_after is, if heap_before leaves a note. */
enum heap_way heap_before(struct heap_call *call);
void heap_after(const struct heap_call *call, uint64_t result);
void heap_observe(const struct heap_call *call);

/* An address of 0 asks for the pid and the seccomp mode. */
union heap_answer query_kernel(uint64_t address);

/* False if no answer came. The id is 0 for a stack that has only the frames that the agent sees. */
bool query_walker(const struct unwind_cursor *caller, bool is_small_block, uint64_t *id);
bool query_is_affordable(uint16_t site);

bool send_start(void);
bool send_has_room(uint64_t events);
bool send_stack_word(uint32_t index, uint64_t word);
bool send_event(enum heap_event_kind kind, uint64_t address, uint64_t size, uint32_t stack);
void send_loader_event(void);

/* The number of the stack that starts at this return address. */
uint32_t walk_stack(const struct unwind_cursor *start, uint64_t size);
void walk_forget_rules(void);
void walk_forget_rules_in(uint64_t start, uint64_t end);
void walk_reset(void);

/* In a file's number: another file may have been at its addresses before. */
enum {
    HEAP_FILE_IS_AMBIGUOUS = HEAP_FILES,
};

/* How to leave the frame that `pc` is in, and the number of its file. */
struct unwind_rule objects_find_rule(uint64_t pc, uint16_t *file);

/* For the dynamic linker's hook. False while its list is being changed. */
bool objects_update(void);

void sample_start(void);
void sample_stop(void);
void sample_reset(void);
bool sample_is_due(uint64_t size, uint64_t stack_pointer);
void sample_remember(uint64_t address);
bool sample_forget(uint64_t address); /* whether it may have been remembered */
