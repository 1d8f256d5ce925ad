/* What a probe's clauses look at, which decides how far it can move. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct host;
struct probe;

struct needs {
    uint32_t registers;     /* a REGISTER_BIT for each that holds an argument that they use */
    bool result;            /* the return value */
    bool memory;            /* anything that the function might write, stack arguments too */
    bool stack_address;     /* they read memory at arg15 */
    bool may_share_entry;   /* an exit may go on the first instruction, which is stepped anyway */
    bool may_leave_by_call; /* an exit may go on a call that comes just before it */
    bool exact_place;       /* all registers, or the stack trace */
};

/* Sets all but `registers` and `result`. */
struct needs needs_of_clauses(struct host *host, const struct probe *probe);
uint32_t needs_arguments(struct host *host, const struct probe *probe); /* a bit for each */

void needs_merge(struct needs *into, const struct needs *other);
