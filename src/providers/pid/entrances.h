/*
 * Finds where other functions jump into the middle of one, as hand-written mempcpy does into
 * memmove. No probe may move, and no patch reach, across such a place.
 */
#pragma once

#include "base/table.h"
#include "providers/pid/body.h"

/* What is known of each file. A zeroed one is empty. */
struct entrances {
    struct table files;
};

/* Finding long jumps means reading all of the file's code, so that waits for one of the next two.
 */
void entrances_add_foreign(struct entrances *entrances, struct body *body);
bool entrances_include(const struct body *body, uint32_t step);
bool entrances_complete(const struct body *body); /* whether that has added any */

void entrances_close(struct entrances *entrances);
