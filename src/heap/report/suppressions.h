/* Leaks that the user has accepted, from files of ours, of LeakSanitizer or of valgrind. */
#pragma once

#include "base/notice.h"
#include "heap/report/findings.h"

struct frame_pattern;

struct suppression {
    const char *name; /* escaped */
    unsigned reaches; /* the REACH_BITs that it applies to */
    VECTOR(struct frame_pattern) frames;
};

/* A zeroed one is empty. */
struct suppressions {
    VECTOR(struct suppression) rules;
    struct arena arena;
};

bool suppressions_read(struct suppressions *suppressions, const char *path,
                       const struct notifier *notifier, struct error *error);
bool suppression_matches(const struct suppression *rule, const struct origin *origin);
void suppressions_close(struct suppressions *suppressions);
