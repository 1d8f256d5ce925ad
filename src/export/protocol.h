/* All that the process that parses requests can ask of the one that traces, and the answer. */
#pragma once

#include <stdint.h>

enum {
    EXPORT_MOST_WAITING = 32, /* requests that have been asked and not answered */
    EXPORT_LONGEST_PROFILE_S = 300,
};

enum export_page {
    PAGE_REPORT,
    PAGE_FLAME_GRAPH,
    PAGE_METRICS,
    PAGE_HEAP,
    PAGE_PROFILE,
    EXPORT_PAGES,
};

struct export_request {
    uint32_t ticket;
    uint32_t page;
    uint32_t seconds; /* of PAGE_PROFILE */
};

enum export_outcome {
    EXPORT_DONE,   /* a file with the page comes along */
    EXPORT_ABSENT, /* this command has no such page */
    EXPORT_BUSY,
};

struct export_answer {
    uint32_t ticket;
    uint32_t outcome;
};
