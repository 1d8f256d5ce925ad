/* One function for each class of instruction. */
#include "report/disassembly.h"

#include <inttypes.h>

#include <bpf/btf.h>

struct listing {
    const struct program_code *code;
    const struct strings *maps;
    struct text *out;
};

/* By the high four bits of the opcode. */
static const char *const arithmetic[16] = {
    "+=", "-=", "*=", "/=", "|=", "&=", "<<=", ">>=", "", "%=", "^=", "=", "s>>="};
static const char *const conditions[16] = {"",    "==", ">", ">=", "&",  "!=", "s>",
                                           "s>=", "",   "",  "<",  "<=", "s<", "s<="};

#define HELPER_NAME(name) #name
static const char *const helpers[] = {__BPF_FUNC_MAPPER(HELPER_NAME)};

static void append_source(struct text *out, const struct bpf_insn *insn, char width)
{
    if (BPF_SRC(insn->code) == BPF_X)
        text_printf(out, "%c%u", width, insn->src_reg);
    else
        text_printf(out, "%d", insn->imm);
}

static void append_arithmetic(struct text *out, const struct bpf_insn *insn)
{
    char width = BPF_CLASS(insn->code) == BPF_ALU64 ? 'r' : 'w';
    unsigned target = insn->dst_reg;

    if (BPF_OP(insn->code) == BPF_NEG) {
        text_printf(out, "%c%u = -%c%u", width, target, width, target);
    } else if (BPF_OP(insn->code) == BPF_END) {
        text_printf(out, "r%u = %s%d r%u", target, BPF_SRC(insn->code) == BPF_TO_BE ? "be" : "le",
                    insn->imm, target);
    } else {
        text_printf(out, "%c%u %s ", width, target, arithmetic[insn->code >> 4]);
        append_source(out, insn, width);
    }
}

static const char *function_at(const struct listing *listing, size_t index)
{
    const struct btf *btf = listing->code->btf;

    vector_for_each(function, &listing->code->functions)
        if (function->insn_off == index)
            return btf__name_by_offset(btf, btf__type_by_id(btf, function->type_id)->name_off);
    return "?";
}

static void append_jump(const struct listing *listing, const struct bpf_insn *insn, size_t at)
{
    char width = BPF_CLASS(insn->code) == BPF_JMP ? 'r' : 'w';
    struct text *out = listing->out;

    if (BPF_OP(insn->code) == BPF_EXIT) {
        text_append_string(out, "exit");
    } else if (BPF_OP(insn->code) == BPF_JA) {
        text_printf(out, "goto %zu", at + 1 + insn->off);
    } else if (BPF_OP(insn->code) != BPF_CALL) {
        text_printf(out, "if %c%u %s ", width, insn->dst_reg, conditions[insn->code >> 4]);
        append_source(out, insn, width);
        text_printf(out, " goto %zu", at + 1 + insn->off);
    } else if (insn->src_reg == BPF_PSEUDO_CALL) {
        text_printf(out, "call %s", function_at(listing, at + 1 + insn->imm));
    } else if ((size_t)insn->imm < COUNT_OF(helpers)) {
        text_printf(out, "call bpf_%s", helpers[insn->imm]);
    } else {
        text_printf(out, "call %d", insn->imm);
    }
}

static void append_wide_load(const struct listing *listing, const struct bpf_insn *insn, size_t at)
{
    struct text *out = listing->out;

    text_printf(out, "r%u = ", insn->dst_reg);
    if (insn->src_reg == BPF_PSEUDO_MAP_FD)
        text_printf(out, "map %s", listing->maps->items[insn->imm]);
    else if (insn->src_reg == BPF_PSEUDO_MAP_VALUE)
        text_printf(out, "&%s[%d]", listing->maps->items[insn->imm], insn[1].imm);
    else if (insn->src_reg == BPF_PSEUDO_FUNC)
        text_append_string(out, function_at(listing, at + 1 + insn->imm));
    else
        text_printf(out, "0x%" PRIx64, (uint64_t)(uint32_t)insn[1].imm << 32 | (uint32_t)insn->imm);
}

static void append_place(struct text *out, const struct bpf_insn *insn, unsigned base)
{
    static const unsigned bits[] = {32, 16, 8, 64};

    text_printf(out, "*(u%u *)(r%u %+d)", bits[BPF_SIZE(insn->code) >> 3], base, insn->off);
}

static void append_store(struct text *out, const struct bpf_insn *insn)
{
    bool is_atomic = BPF_MODE(insn->code) == BPF_ATOMIC;
    const char *operation = insn->imm == BPF_XCHG      ? "xchg"
                            : insn->imm == BPF_CMPXCHG ? "cmpxchg"
                                                       : arithmetic[insn->imm >> 4 & 0xf];

    text_append_string(out, is_atomic ? "lock " : "");
    append_place(out, insn, insn->dst_reg);
    if (BPF_CLASS(insn->code) == BPF_ST)
        text_printf(out, " = %d", insn->imm);
    else
        text_printf(out, " %s r%u", is_atomic ? operation : "=", insn->src_reg);
}

static void append_instruction(const struct listing *listing, const struct bpf_insn *insn,
                               size_t at)
{
    switch (BPF_CLASS(insn->code)) {
    case BPF_ALU:
    case BPF_ALU64:
        append_arithmetic(listing->out, insn);
        break;
    case BPF_JMP:
    case BPF_JMP32:
        append_jump(listing, insn, at);
        break;
    case BPF_LD:
        append_wide_load(listing, insn, at);
        break;
    case BPF_LDX:
        text_printf(listing->out, "r%u = ", insn->dst_reg);
        append_place(listing->out, insn, insn->src_reg);
        break;
    default:
        append_store(listing->out, insn);
    }
}

void disassemble_entry(const struct program_code *program, const struct strings *maps,
                       struct text *out)
{
    struct listing listing = {program, maps, out};
    const struct bpf_insn *code = program->instructions.items;
    size_t end = program->functions.count > 1 ? program->functions.items[1].insn_off
                                              : program->instructions.count;

    for (size_t at = 0; at < end; at++) {
        text_printf(out, "%6zu: (%02x) ", at, code[at].code);
        append_instruction(&listing, &code[at], at);
        text_append_char(out, '\n');
        at += BPF_CLASS(code[at].code) == BPF_LD;
    }
}
