/* Firing probes without entering the kernel, where a session has rings. */
#pragma once

#include "languages/java/agent/threads.h"

/* Takes over the mapping, or does nothing for NULL. */
void batches_begin(unsigned session, struct recorder_rings *rings,
                   const struct recorder_clock *clock);

/* False if the probe has to be fired at its site, which is then next in order. */
bool batches_fire(unsigned session, enum java_site kind, uint32_t method_number);

/* Before a virtual thread can go on in another carrier, whose ring might be replayed first. */
void batches_flush(struct thread *carrier, unsigned sessions);
