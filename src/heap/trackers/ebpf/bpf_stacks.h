/* A session of the engine that runs a tracker's own programs, and the stacks that they take. */
#pragma once

#include "abi/heap/channel.h"
#include "heap/family.h"
#include "providers/host.h"

enum {
    BPF_STACKS_FIRST = HEAP_STACK_WORDS, /* above the agent's own numbers */
};

/* A zeroed one has no session. */
struct bpf_stacks {
    struct family *family;
    struct session *session;
    struct host *host;
    struct firing firings[2];
    size_t firing_count;

    /* Under the family's lock. */
    struct table numbers; /* by id */
    VECTOR(uint64_t) ids;
};

bool bpf_stacks_open(struct bpf_stacks *stacks, struct family *family, struct error *error);

/* Loads a uprobe program that does nothing but call a routine; -1 on failure. */
int bpf_stacks_load(struct bpf_stacks *stacks, const struct location *routine, struct error *error);

/* Once the programs are loaded. */
bool bpf_stacks_start(struct bpf_stacks *stacks, struct error *error);

/* How often the engine has had no room to run a program. */
uint64_t bpf_stacks_dropped_firings(struct bpf_stacks *stacks);

/* Loads the unwind tables of what the process has mapped now. */
void bpf_stacks_follow(struct bpf_stacks *stacks, pid_t pid);
void bpf_stacks_refresh(struct bpf_stacks *stacks);

/* With the lock: the number under which a live heap keeps one of the walker's ids. */
uint32_t bpf_stacks_number(struct bpf_stacks *stacks, uint64_t id);

void bpf_stacks_name(struct bpf_stacks *stacks, uint32_t number, struct stack_frames *out);
void bpf_stacks_close(struct bpf_stacks *stacks);
