/*
 * Diverts a module's code to trampolines. A thread, a signal's frame or a fiber may be parked at
 * any instruction, where nobody can find it. So a patch replaces one instruction and no more, and
 * every other stays what it was, while the patch is there and after it has been undone.
 *
 *     a jump      fits in the instruction, or in it and the dead padding after it
 *     a hop       is a jump in dead padding nearby, for an instruction that only holds a short one
 *
 * A context may be parked on a hop too. So undoing one points it back at its instruction, and from
 * then on it serves no other. Trampolines are never unmapped, for the same reason.
 *
 * Addresses are as linked, unless they are said to be in the process.
 */
#pragma once

#include "arch/trampoline.h"
#include "base/table.h"
#include "inject/patches.h"

struct patch_jump {
    uint64_t address;
    uint64_t hop;   /* or 0 */
    uint64_t entry; /* if not 0, the trampoline takes `prologue` back, and starts over from there */
    struct prologue prologue;
    uint64_t destination; /* in the process; set by patcher_assemble */
};

/* An instruction that has a copy in the trampolines. */
struct patch_copy {
    uint64_t address;
    bool starts_function;
    uint64_t destination; /* in the process; set by patcher_assemble */
};

/* A zeroed one with a module is empty. */
struct patcher {
    const struct module *module;
    struct table claims; /* each byte that may be written, to the address of its jump */
    VECTOR(struct patch_jump) jumps;
    VECTOR(struct patch_copy) copies;
};

/*
 * Reserves the bytes for a jump at an instruction, unless they are taken or are not as in the file.
 * `room_end` is where it ends, or the dead padding after it. Asking again gives the same answer.
 */
bool patcher_claim_jump(struct patcher *patcher, uint64_t address, uint64_t room_end);

/* The same for a short jump, with a hop in this run of dead padding. Returns the hop, or 0. */
uint64_t patcher_claim_hop(struct patcher *patcher, const struct instruction *instruction,
                           uint64_t padding_start, uint64_t padding_end);

/* Whether the process has the file's bytes there. */
bool patcher_matches_file(const struct module *module, uint64_t address, size_t size);

/* The same, apart from breakpoints, hops that have been undone, and the patches of `own`, if any.
 */
bool patcher_is_intact(const struct module *module, uint64_t address, size_t size,
                       const struct patcher *own);

/* Whether a patch in these bytes leads to a mapping with `name` in its path. */
bool patcher_leads_to(const struct module *module, uint64_t address, size_t size, const char *name);

/* Appends what runs in front of a copy, and returns where in the process that starts. */
typedef uint64_t patcher_hook(void *context, const struct patch_copy *copy,
                              const struct instruction *instruction, const void *bytes,
                              struct code *code);

/*
 * Writes the trampolines into `code`, in place of what it held. False if it is too far from the
 * module. The hook is called for the copies in order, in more than one pass.
 */
bool patcher_assemble(struct patcher *patcher, struct code *code, patcher_hook *hook,
                      void *context);

/* How many bytes that takes, at the start of any page. */
size_t patcher_measure(struct patcher *patcher, patcher_hook *hook, void *context);

/* Writes the jumps, once the trampolines are mapped. Any number of them may be left unwritten. */
bool patcher_apply(const struct patcher *patcher, struct stopped *stopped, struct patches *patches,
                   struct error *error);

void patcher_close(struct patcher *patcher);
