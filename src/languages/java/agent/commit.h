/* Brings the JVM in line with the table of methods. For the control thread, without the lock. */
#pragma once

#include "languages/java/agent/jvm.h"

/* Whether the JVM has finished starting, and has not begun to end. Commits need that. */
bool commit_is_possible(void);

/* For a JVM that has compiled nothing yet. */
void commit_note_fresh_start(void);

/*
 * `ended_sessions` are forgotten by every open call. With `suspects_all`, even methods that count
 * as installed may have code without probes. False if the JVM won't take this thread.
 */
bool commit_changes(unsigned ended_sessions, bool suspects_all);

/* Whether the last commit has left code that may hold one of its methods without probes. */
bool commit_may_have_missed(void);

/* Discards a little of the code that does not list what it inlines. False once none is left. */
bool commit_renew_some_code(void);

/* Discards as many of these as the same pace allows. */
void commit_renew_compilations(const int32_t *ids, unsigned count);

void commit_hook_mark_all(void);
void commit_hook_safepoint(void *operation);
void commit_hook_mark(void *compiled, bool counts);
void commit_hook_mark_in_scope(void *scope, void *compiled, bool counts);
