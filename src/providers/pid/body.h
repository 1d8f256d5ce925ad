/* A function's machine code as a graph: its instructions, who jumps where, and the ways out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "arch/instruction.h"
#include "base/vector.h"
#include "elf/elf.h"

#define STEP_NONE UINT32_MAX

struct entrances;

/* One instruction. Steps are named by their index. */
struct step {
    uint64_t address;
    uint64_t target;
    uint32_t target_step;  /* STEP_NONE unless it jumps within the function */
    uint32_t first_jumper; /* the steps that jump here are a list */
    uint32_t next_jumper;
    uint8_t length;
    uint8_t flow; /* enum flow */
    uint8_t condition;
    bool can_be_probed : 1; /* on any kernel. hazard_check may allow more */
    bool is_emulated : 1;
    bool is_nop : 1;
    bool is_in_rseq : 1; /* the thread may leave from here for an abort handler */
    bool starts_part : 1;
    bool is_reachable : 1;
    bool is_entrance : 1; /* reached in a way that no step shows: a call, a switch, an exception */
    bool is_switch : 1;
    bool is_undecodable : 1;
    bool never_returns : 1; /* a call; see callees_mark_endless */
};

static inline bool step_is_direct_jump(const struct step *step)
{
    return step->flow == FLOW_JUMP || step->flow == FLOW_BRANCH;
}

/* Other probes keep clear of such a step, so that they fire before and after it as they should. */
static inline bool step_may_be_usdt(const struct step *step)
{
    return step->is_nop && step->is_emulated;
}

enum exit_kind {
    EXIT_RETURN,
    EXIT_TAIL_CALL,     /* of `target` */
    EXIT_TAIL_SLOT,     /* of the function whose address is kept at `target` */
    EXIT_TAIL_COMPUTED, /* through a register or other memory; may turn out to stay inside */
};

struct body_exit {
    enum exit_kind kind;
    uint32_t step;
    unsigned condition;
    uint64_t target;
    int32_t frame_bytes; /* how far the stack pointer is below where it was at the entry */
};

struct code_range {
    uint64_t start;
    uint64_t end;
};

/* Addresses are as linked. */
struct body {
    struct elf_file *elf;
    VECTOR(struct code_range) parts; /* the first is the function's own, the rest were split off */
    VECTOR(struct step) steps;       /* by address */
    VECTOR(struct body_exit) exits;
    uint32_t entry;
    struct entrances *entrances; /* which have told it of jumps from other functions, or NULL */
    bool lacks_far_entrances;    /* so is_entrance may yet turn true: see entrances_include */
    bool is_wild;                /* it jumps to places that are not known */
    int32_t least_wild_frame;    /* no such jump starts from, or so lands in, a smaller frame */
    bool knows_endless_calls;
    bool is_broken; /* it runs into bytes that are no instruction, so exits may be missing */
};

/* The extent of the function at or around an address, from its symbol or its unwind entry. */
bool body_find_range(struct elf_file *elf, uint64_t address, struct code_range *out);

/* The range must begin in the file's code. */
void body_read(struct body *body, struct elf_file *elf, struct code_range range);
void body_close(struct body *body);

/* Notes that other code jumps to this step, unless it is STEP_NONE. */
void body_add_entrance(struct body *body, uint32_t entrance);

/* For a process in which no call may be probed. */
void body_avoid_calls(struct body *body);

bool body_holds(const struct body *body, uint64_t address);
uint32_t body_step_at(const struct body *body, uint64_t address); /* or STEP_NONE */
bool body_decode(struct elf_file *elf, uint64_t address, struct instruction *out);

/* Decodes from `start` on, up to the instruction that covers `address`. */
bool body_decode_around(struct elf_file *elf, uint64_t start, uint64_t address,
                        struct instruction *out);

/* The step that runs into this one without jumping, or STEP_NONE. */
uint32_t body_step_before(const struct body *body, uint32_t step);

/* Whether a jump to a place that is not known might land on the step. */
bool body_may_land_on(const struct body *body, uint32_t step);

/* Whether one call may pass the step more than once. */
bool body_step_repeats(const struct body *body, uint32_t step);

/* If the code at the address only jumps through a slot, as a PLT entry does: the slot. Else 0. */
uint64_t body_stub_slot(struct elf_file *elf, uint64_t address);
