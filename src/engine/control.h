/* The memory that the runtime shares with its programs (abi/programs.h), and waiting for firings.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/programs.h"
#include "base/vector.h"

/* The maps own the shared memory. */
struct control {
    struct state *state;
    const struct claim *claims;
    uint32_t claim_count;
    const uint64_t *drops;
    uint32_t cpu_count;

    /* Called now and then during a wait, as a firing may itself be waiting for a provider. */
    void (*meanwhile)(void *context);
    /* Has the firings that providers have put off begin. */
    void (*catch_up)(void *context);
    void *context;
};

/* The firings that were under way at some time. A zeroed one has passed. */
struct fence {
    uint64_t time_ns;
    struct fence_waits {
        VECTOR_OF(struct fence_wait {
            uint32_t slot;
            uint64_t sequence;
        });
    } waits, abandoned;
};

void fence_set(struct fence *fence, const struct control *control);

/* Whether they have all finished, waiting for at most `patience_ns` from when it was set. */
bool fence_wait(struct fence *fence, const struct control *control, uint64_t patience_ns);

/* Stops waiting, now and in later uses, for firings that are stuck on a page that never comes. */
void fence_abandon(struct fence *fence);

void fence_close(struct fence *fence);

/* Waits for every firing that has begun. */
void control_settle(const struct control *control, struct fence *fence);

uint64_t control_firings(const struct control *control);
uint64_t control_drops(const struct control *control, uint32_t cpu, enum drop kind);
enum activity control_activity(const struct control *control);
