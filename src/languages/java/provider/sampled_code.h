/*
 * `profile --exact`. While the agent is in a JVM, the JIT describes every instruction that it
 * makes. Older code describes only its safepoints, and is discarded as samples come upon it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A description with this name asks for it, and matches no probe. */
#define JAVA_EXACT_NAME "exact-samples"

struct jvm;

struct sampled_code {
    bool is_wanted;
    bool has_begun;
    bool is_preparing;
    int32_t last_vague_id; /* of the compilations */
    uint64_t began_ns;
    uint64_t next_ns;
    uint64_t since_ns; /* for the next two */
    uint64_t samples;
    uint64_t vague_samples;
};

/* Call it often. */
bool sampled_code_turn(struct jvm *jvm, struct error *error);

/* Says how many samples were not exact, unless there were hardly any. */
void sampled_code_end(struct jvm *jvm);
