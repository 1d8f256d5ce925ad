/* The leaks of an earlier report, so that a run fails only on those that are new. */
#pragma once

#include "heap/report/findings.h"

/* A zeroed one is empty. */
struct baseline {
    struct table heaps; /* the names of those that it has */
    struct table leaks; /* by the functions of their stacks */
    struct arena arena;
};

bool baseline_read(struct baseline *baseline, const struct leaks_options *options,
                   struct error *error);

/* Sets `is_known` in the report's findings, and clears its `baseline` if that lacks its heap. */
void baseline_compare(const struct baseline *baseline, struct report *report);

void baseline_close(struct baseline *baseline);
