/*
 * Samples allocations, and watches the objects until they are collected (abi/sampling.h). These are
 * for the control thread, without the lock, as they wait for the JVM.
 */
#pragma once

#include "languages/java/agent/jvm.h"

/* Takes over the mapping. Sampling begins at the first survey that finds the JVM running. */
void sampling_open(unsigned session, struct java_samples *samples,
                   const struct java_sampling_plan *given);

/* Of the distances between samples that the sessions want, the shortest holds. */
void sampling_survey(unsigned session, uint32_t sample_bytes);

/* Does nothing for a session that does not sample. */
void sampling_close(unsigned session);
