/* What one process has allocated and not released, kept up to date from a tracker's events. */
#pragma once

#include "abi/heap/event.h"
#include "base/vector.h"
#include "heap/blocks/blocks.h"
#include "heap/blocks/snapshot.h"

enum {
    LEDGER_RESIZES = 64,
    LEDGER_ROOTS = 8,
    LEDGER_TICK_SHIFT = 22, /* 4 ms, so that an age can reach 104 days */
    /* Counting goes in parts, so that the thread that reads events need not wait for it. */
    LEDGER_PARTS = BLOCKS_SHARDS + 1,
};

struct ledger_event {
    enum heap_event_kind kind;
    uint32_t stack;
    uint64_t address;
    uint64_t size;
};

/* A zeroed one is empty. */
struct ledger {
    struct blocks blocks;
    VECTOR(struct block) mappings; /* apart, and highest first, as the kernel hands them out */
    bool has_pool_blocks;

    /* The latest blocks to be resized, by address, in case that fails. */
    struct block resized[LEDGER_RESIZES];

    /* What the caller of exit() could still use. */
    uint64_t exit_stack_pointer;
    uint64_t exit_roots[LEDGER_ROOTS];
    size_t exit_root_count;
};

struct ledger_owner {
    pid_t pid;
    uint64_t stack_base; /* added to the blocks' stack numbers */
    uint64_t sample_bytes;
};

static inline uint32_t ledger_tick(uint64_t time_ns)
{
    return time_ns >> LEDGER_TICK_SHIFT;
}

void ledger_apply(struct ledger *ledger, const struct ledger_event *event, uint32_t tick);

/* Starts the ledger of a child of fork. */
void ledger_inherit(struct ledger *child, const struct ledger *parent);
void ledger_drop_inherited(struct ledger *ledger);

bool ledger_is_empty(const struct ledger *ledger);

void ledger_count(const struct ledger *ledger, size_t part, const struct ledger_owner *owner,
                  struct census *census);

void ledger_close(struct ledger *ledger);
