/* sonde's end of the sampling of one JVM (abi/sampling.h). */
#pragma once

#include "languages/java/attach/agent.h"
#include "languages/java/heap/samples.h"

/* Set `fixed_bytes` and samples.last_number, and zero the rest. */
struct sampler {
    uint64_t fixed_bytes; /* between samples; 0 to keep their cost down instead */
    struct hotspot vm;
    struct jvm_agent agent;
    struct samples samples;
    bool is_running;
    bool counts_collections;
    bool times_markings;
    uint32_t false_collections;
    uint64_t heap_start; /* of its addresses */
    uint64_t heap_end;
    uint64_t drops;
    bool is_biased; /* by short-lived threads */

    uint32_t surveys_asked;
    bool is_surveying;
    uint64_t survey_ns; /* when the last was asked for */

    uint32_t sample_bytes; /* as wanted */
    uint32_t actual_bytes; /* another sonde may want less */
    uint64_t cost_ns;      /* of the samples since the next two were read */
    uint64_t paced_ns;
    uint64_t paced_processor_ns;
};

/* For a JVM that is running. It returns once allocations are being sampled. */
bool sampler_attach(struct sampler *sampler, struct process *process,
                    const struct notifier *notifier, struct error *error);

/* For a held `java` child. Sampling begins in a later turn. */
bool sampler_launch(struct sampler *sampler, struct launch *launch, struct process *process,
                    struct error *error);

/* Never waits for the agent. False if it turns out that the JVM can't be sampled. */
bool sampler_turn(struct sampler *sampler, struct error *error);

/* Waits a little for one more survey. If it came, each sample's handle lasts until sampler_leave.
 */
bool sampler_settle(struct sampler *sampler);

/* Ends the session, which may be none, and keeps the samples. */
void sampler_leave(struct sampler *sampler);
void sampler_close(struct sampler *sampler);
