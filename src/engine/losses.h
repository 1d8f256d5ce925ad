/* Telling the user of every drop and fault, in DTrace's words. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/programs.h"

struct session;

/* A zeroed one has seen none. */
struct losses {
    uint64_t *reported; /* as the map `drops` */
    uint64_t fault_count;
    uint64_t speculative_drops; /* by the consumer, and not yet reported */
};

/* Reports what is new since the last call. */
void losses_report(struct session *session, bool is_last);

void losses_fault(struct session *session, const struct record_header *record);

/* "error on enabled probe ID 1 (ID 1: dtrace:::BEGIN): " and then the message. */
void losses_clause_error(struct session *session, const struct record_header *record,
                         const char *message);

uint64_t losses_skipped_firings(const struct session *session); /* by the kernel, so far */
void losses_close(struct losses *losses);
