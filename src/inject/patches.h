/*
 * Changes to a process's code or data that can be undone. Each is first noted in a journal that
 * the process maps (src/abi/journal.h), so that a later sonde can undo what a
 * killed sonde left, also in children of fork.
 */
#pragma once

#include "inject/hops.h"
#include "inject/shared.h"

/* The patches of one process, and of its later children. A zeroed one is empty. */
struct patches {
    struct shared journal;
    uint64_t journal_address; /* in the process, from the first patch on */
};

/* Before the first patch, if there may be more than a page of journal holds. */
bool patches_reserve(struct patches *patches, size_t count, struct error *error);

/* Replaces up to JOURNAL_PATCH_BYTES in one write. For code, use inject/patcher.h. */
bool patches_apply(struct patches *patches, struct stopped *stopped, uint64_t address,
                   const void *bytes, size_t size, struct error *error);

/*
 * Undoes them, newest first, in the process or in a child of it. Bytes that have changed since,
 * or are no longer mapped, are left alone. The journal is unmapped, so agents must not read it.
 */
bool patches_undo(struct patches *patches, struct stopped *stopped, struct error *error);

/* Undoes the patches of every sonde that has gone. Call it before reading what to patch. */
bool patches_undo_abandoned(struct stopped *stopped, struct error *error);

/* Undoes what the journal at this address lists, and leaves the journal where it is. */
bool patches_undo_listed(const struct stopped *stopped, uint64_t journal, struct hops *undone_hops,
                         struct error *error);

void patches_close(struct patches *patches);
