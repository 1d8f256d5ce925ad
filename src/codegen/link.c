/*
 * Copies library functions into a program. Branches on link-time constants are decided here, so
 * that a program holds only the code, the routines and the maps that it can use.
 */
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "codegen/program.h"

#define CONSTANT_PREFIX "constant_"

enum verdict {
    UNDECIDED,
    ALWAYS_TAKEN,
    NEVER_TAKEN,
};

/* What is known of one instruction. */
struct note {
    bool is_jump_target;
    bool is_live;
    enum verdict verdict;
    bool has_constant;
    uint64_t constant;
    struct label label;
};

struct registers {
    bool is_known[STACK + 1];
    uint64_t value[STACK + 1];
};

static bool is_jump(const struct bpf_insn *instruction)
{
    unsigned class = BPF_CLASS(instruction->code);
    unsigned operation = BPF_OP(instruction->code);

    return (class == BPF_JMP || class == BPF_JMP32) && operation != BPF_CALL &&
           operation != BPF_EXIT;
}

static bool is_wide(const struct bpf_insn *instruction)
{
    return instruction->code == LOAD_WIDE;
}

/* The second operand of a jump or an ALU instruction, if it is known. */
static bool known_source(const struct bpf_insn *instruction, const struct registers *known,
                         uint64_t *value)
{
    bool is_register = BPF_SRC(instruction->code) == BPF_X;

    *value = is_register ? known->value[instruction->src_reg] : (uint64_t)instruction->imm;
    return !is_register || known->is_known[instruction->src_reg];
}

static enum verdict decide(const struct bpf_insn *jump, const struct registers *known)
{
    uint64_t mask = BPF_CLASS(jump->code) == BPF_JMP32 ? UINT32_MAX : UINT64_MAX;
    uint64_t right;

    if (BPF_OP(jump->code) == BPF_JA)
        return ALWAYS_TAKEN;
    if (!known->is_known[jump->dst_reg] || !known_source(jump, known, &right))
        return UNDECIDED;

    bool equal = ((known->value[jump->dst_reg] ^ right) & mask) == 0;

    if (BPF_OP(jump->code) == BPF_JEQ)
        return equal ? ALWAYS_TAKEN : NEVER_TAKEN;
    if (BPF_OP(jump->code) == BPF_JNE)
        return equal ? NEVER_TAKEN : ALWAYS_TAKEN;
    return UNDECIDED;
}

/* Follows constants through moves, and forgets whatever else is written. */
static void track(const struct bpf_insn *instruction, const struct note *note,
                  struct registers *known)
{
    unsigned class = BPF_CLASS(instruction->code);
    unsigned to = instruction->dst_reg;

    if (note->has_constant) {
        known->is_known[to] = true;
        known->value[to] = note->constant;
    } else if (class == BPF_ALU64 && BPF_OP(instruction->code) == BPF_MOV) {
        known->is_known[to] = known_source(instruction, known, &known->value[to]);
    } else if (instruction->code == (BPF_JMP | BPF_CALL) ||
               (class == BPF_STX && BPF_MODE(instruction->code) == BPF_ATOMIC)) {
        *known = (struct registers){0};
    } else if (class == BPF_ALU || class == BPF_ALU64 || class == BPF_LD || class == BPF_LDX) {
        known->is_known[to] = false;
    }
}

/* Marks what can run from `at` on. Knowledge lasts only until paths join. */
static void mark_live(struct program *p, const struct library_function *function,
                      struct note *notes, size_t at)
{
    struct registers known = {0};

    while (at < function->length && !notes[at].is_live) {
        const struct bpf_insn *instruction = &function->code[at];
        struct note *note = &notes[at];
        struct library_target target;

        note->is_live = true;
        if (note->is_jump_target)
            known = (struct registers){0};
        if (is_wide(instruction) && library_target(function, at, &target) &&
            string_starts_with(target.name, CONSTANT_PREFIX)) {
            note->has_constant = true;
            note->constant = constant_value(p, target.name + strlen(CONSTANT_PREFIX));
        }
        if (is_jump(instruction)) {
            note->verdict = decide(instruction, &known);
            if (note->verdict != NEVER_TAKEN)
                mark_live(p, function, notes, at + 1 + instruction->off);
        }
        if (note->verdict == ALWAYS_TAKEN || instruction->code == (BPF_JMP | BPF_EXIT))
            return;
        track(instruction, note, &known);
        at += is_wide(instruction) ? 2 : 1;
    }
}

static void copy_reference(struct program *p, struct bpf_insn instruction,
                           const struct library_target *target)
{
    if (!is_wide(&instruction) && target->function) {
        emit_call(&p->e, link_function(p, target->function));
    } else if (!is_wide(&instruction)) {
        program_call_routine(p, target->name);
    } else if (target->function) {
        instruction.src_reg = BPF_PSEUDO_FUNC;
        emit_aimed(&p->e, instruction, link_function(p, target->function));
        emit_instruction(&p->e, (struct bpf_insn){0});
    } else {
        emit_map(&p->e, instruction.dst_reg, program_map(p, target->name));
    }
}

static void copy_instruction(struct program *p, const struct library_function *function,
                             const struct note *notes, size_t at)
{
    const struct bpf_insn *instruction = &function->code[at];
    struct library_target target;

    if (notes[at].has_constant) {
        emit_constant(&p->e, instruction->dst_reg, (int64_t)notes[at].constant);
    } else if (library_target(function, at, &target)) {
        copy_reference(p, *instruction, &target);
    } else if (p->request->firing->stands_in && instruction->code == (BPF_JMP | BPF_CALL)) {
        stand_in_call_helper(p, (enum bpf_func_id)instruction->imm);
    } else if (!is_jump(instruction)) {
        emit_instruction(&p->e, instruction[0]);
        if (is_wide(instruction))
            emit_instruction(&p->e, instruction[1]);
    } else if (notes[at].verdict == ALWAYS_TAKEN) {
        emit_goto(&p->e, notes[at + 1 + instruction->off].label);
    } else if (notes[at].verdict == UNDECIDED) {
        emit_aimed(&p->e, *instruction, notes[at + 1 + instruction->off].label);
    }
}

static void copy_function(struct program *p, const struct library_function *function)
{
    struct note *notes = memory_alloc((function->length + 1) * sizeof(*notes));

    for (size_t at = 0; at < function->length; at++) {
        if (!is_jump(&function->code[at]))
            continue;

        struct note *target = &notes[at + 1 + function->code[at].off];

        target->is_jump_target = true;
        target->label = emit_new_label(&p->e);
    }
    mark_live(p, function, notes, 0);
    for (size_t at = 0; at < function->length; at++) {
        if (!notes[at].is_live)
            continue;
        if (notes[at].is_jump_target)
            emit_start_function(&p->e, notes[at].label);
        copy_instruction(p, function, notes, at);
    }
    free(notes);
}

struct label link_function(struct program *p, const struct library_function *function)
{
    vector_for_each(linked, &p->functions)
        if (linked->source == function)
            return linked->label;
    return program_add_function(p, (struct function){.name = function->name,
                                                     .is_global = function->is_global,
                                                     .source = function});
}

void link_routines(struct program *p)
{
    for (size_t i = 0; i < p->functions.count && !p->has_failed; i++) {
        struct function *function = &p->functions.items[i];

        if (!function->source)
            continue;
        if (function->is_global)
            function->signature = library_signature(function->source);
        emit_start_function(&p->e, function->label);
        copy_function(p, function->source);
    }
}
