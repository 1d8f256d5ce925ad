/* Which clauses give the same result when they run a little after their probe has fired. */
#pragma once

#include "providers/host.h"

/* Whether the script leaves room for replaying at all. */
bool clauses_allow_replay(const struct script *script);

/* `provider` is a name without its pid. Its probes that are not replayed must flush first. */
bool clause_can_be_replayed(const struct script *script, const struct clause *clause,
                            const char *provider);
