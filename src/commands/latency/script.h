/* What the files that write the script share. */
#pragma once

#include "commands/latency/latency.h"

enum group {
    NATIVE = 1,
    MANAGED = 2, /* a runtime's, whose every entry has its return */
    BOTH = NATIVE | MANAGED,
};

struct writer {
    struct latency *latency;
    struct text *out;
    const char *key;        /* of a call's row */
    const char *first_key;  /* of the row that it is in while it runs */
    const char *whole_key;  /* the same for a native call, which may never return */
    const char *is_slow;    /* a condition */
    const char *uri;        /* an expression */
    const char *row_uri;    /* the same, as rows have it */
    const char *view;       /* where the address of a struct deferring_thread is kept, or NULL */
    const char *is_in_call; /* a condition, in any probe */
};

/* script.c */
bool script_has_any(const struct writer *w, enum group group);
void script_begin(struct writer *w, const char *probes, const char *predicate, enum clause_role);
void script_begin_on(struct writer *w, enum group, const char *name, const char *predicate,
                     enum clause_role);
PRINTF_LIKE(2, 3) void script_line(struct writer *w, const char *format, ...);
void script_end(struct writer *w);

/*
 * script_values.c. At both ends of a call, these set this->is_wanted and this->key. At its return,
 * this->was_wanted and this->first_key are what those were at its entry.
 */
void script_values_at_entry(struct writer *w);
void script_values_at_return(struct writer *w);

/* Records a call's URI and key as its row has them, its question's text, and those of --show. */
void script_values_record(struct writer *w);
