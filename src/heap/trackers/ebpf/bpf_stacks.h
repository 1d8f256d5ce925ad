/* A tracker's own programs, and the stacks that they take. */
#pragma once

#include "abi/heap/channel.h"
#include "heap/trackers/native/family.h"
#include "providers/host.h"

enum {
    BPF_STACKS_FIRST = HEAP_STACK_WORDS, /* above the agent's own numbers */
};

/* A zeroed one has no programs. */
struct bpf_stacks {
    struct family *family;
    struct host *host;

    /* Under the family's lock. */
    struct table numbers; /* by id */
    VECTOR(uint64_t) ids;
};

void bpf_stacks_open(struct bpf_stacks *stacks, struct family *family);

/* Loads a uprobe program that does nothing but call a routine; -1 on failure. */
int bpf_stacks_load(struct bpf_stacks *stacks, const struct location *routine, struct error *error);

/* With the lock: the number under which a live heap keeps one of the walker's ids. */
uint32_t bpf_stacks_number(struct bpf_stacks *stacks, uint64_t id);

void bpf_stacks_name(struct bpf_stacks *stacks, uint32_t number, struct stack_frames *out);
void bpf_stacks_close(struct bpf_stacks *stacks);
