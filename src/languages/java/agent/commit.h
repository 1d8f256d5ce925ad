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

void commit_hook_safepoint(void *operation);
void commit_hook_mark(void *compiled, bool counts);
void commit_hook_mark_in_scope(void *scope, void *compiled, bool counts);
