/* Decodes x86-64 code with Zydis, and knows what the kernel's uprobes make of it. */
#include "arch/instruction.h"

#include <Zydis/Zydis.h>
#include <string.h>

#include "arch/x86_64/register_numbers.h"

struct decoded {
    ZydisDecodedInstruction in;
    ZydisDecoder decoder;
    ZydisDecoderContext context;
};

static bool decode(const void *bytes, size_t available, struct decoded *out)
{
    ZydisDecoderInit(&out->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(
        ZydisDecoderDecodeInstruction(&out->decoder, &out->context, bytes, available, &out->in));
}

static int register_number(ZydisRegister part)
{
    static const int numbers[] = {X86_RAX, X86_RCX, X86_RDX, X86_RBX,
                                  X86_RSP, X86_RBP, X86_RSI, X86_RDI};
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);

    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return REGISTER_NONE;
    if (whole >= ZYDIS_REGISTER_R8)
        return X86_R8 + (whole - ZYDIS_REGISTER_R8);
    return numbers[whole - ZYDIS_REGISTER_RAX];
}

static uint32_t register_bit(ZydisRegister part)
{
    int number = register_number(part);

    return number == REGISTER_NONE ? 0 : REGISTER_BIT(number);
}

static enum flow flow_of(const ZydisDecodedInstruction *in)
{
    bool is_direct = in->raw.imm[0].is_relative;

    switch (in->meta.category) {
    case ZYDIS_CATEGORY_UNCOND_BR:
        if (in->mnemonic == ZYDIS_MNEMONIC_XABORT)
            return FLOW_NEXT;
        return is_direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
    case ZYDIS_CATEGORY_COND_BR:
        return is_direct ? FLOW_BRANCH : FLOW_NEXT;
    case ZYDIS_CATEGORY_CALL:
        return is_direct ? FLOW_CALL : FLOW_INDIRECT_CALL;
    case ZYDIS_CATEGORY_RET:
        return FLOW_RETURN;
    case ZYDIS_CATEGORY_SYSCALL:
        return FLOW_SYSTEM_CALL;
    case ZYDIS_CATEGORY_INTERRUPT:
        return in->mnemonic == ZYDIS_MNEMONIC_INT ? FLOW_SYSTEM_CALL : FLOW_TRAP;
    default:
        return in->mnemonic == ZYDIS_MNEMONIC_UD2 || in->mnemonic == ZYDIS_MNEMONIC_UD1 ||
                       in->mnemonic == ZYDIS_MNEMONIC_UD0 || in->mnemonic == ZYDIS_MNEMONIC_HLT
                   ? FLOW_TRAP
                   : FLOW_NEXT;
    }
}

static enum operation operation_of(const ZydisDecodedInstruction *in)
{
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_ENDBR64:
        return OPERATION_NOP;
    case ZYDIS_MNEMONIC_MOV:
        return OPERATION_MOVE;
    case ZYDIS_MNEMONIC_LEA:
        return OPERATION_LOAD_ADDRESS;
    case ZYDIS_MNEMONIC_ADD:
        return OPERATION_ADD;
    case ZYDIS_MNEMONIC_SUB:
        return OPERATION_SUBTRACT;
    case ZYDIS_MNEMONIC_CMP:
        return OPERATION_COMPARE;
    case ZYDIS_MNEMONIC_PUSH:
        return OPERATION_PUSH;
    case ZYDIS_MNEMONIC_POP:
        return OPERATION_POP;
    case ZYDIS_MNEMONIC_LEAVE:
        return OPERATION_LEAVE;
    default:
        return OPERATION_OTHER;
    }
}

static void describe_memory(const ZydisDecodedOperand *operand, struct instruction *out)
{
    bool is_accessed = operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN;
    bool is_code_relative = operand->mem.base == ZYDIS_REGISTER_RIP;

    out->reads |= register_bit(operand->mem.base) | register_bit(operand->mem.index);
    out->writes_memory |= is_accessed && (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE);
    if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN)
        return;
    out->has_memory = true;
    out->memory = (struct memory_operand){
        .base = register_number(operand->mem.base),
        .index = register_number(operand->mem.index),
        .scale = operand->mem.scale,
        .displacement =
            operand->mem.disp.value + (is_code_relative ? out->address + out->length : 0),
        .size = operand->size / 8,
        .is_read = is_accessed && (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ),
        .is_written = is_accessed && (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE),
        .is_code_relative = is_code_relative,
        .is_thread_local =
            operand->mem.segment == ZYDIS_REGISTER_FS || operand->mem.segment == ZYDIS_REGISTER_GS,
    };
}

static void describe_register(const ZydisDecodedOperand *operand, unsigned position,
                              struct instruction *out)
{
    uint32_t bit = register_bit(operand->reg.value);
    bool only_reads = out->operation == OPERATION_PUSH || out->flow != FLOW_NEXT;

    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
        out->reads |= bit;
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        out->writes |= bit;
    if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN || position > 1)
        return;
    if (position == 0 && !only_reads)
        out->destination = register_number(operand->reg.value);
    else
        out->source = register_number(operand->reg.value);
}

static bool describe_operands(const struct decoded *decoded, struct instruction *out)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];

    if (!ZYAN_SUCCESS(ZydisDecoderDecodeOperands(&decoded->decoder, &decoded->context, &decoded->in,
                                                 operands, decoded->in.operand_count)))
        return false;
    for (unsigned i = 0; i < decoded->in.operand_count; i++) {
        const ZydisDecodedOperand *operand = &operands[i];

        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            describe_register(operand, i, out);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            describe_memory(operand, out);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !operand->imm.is_relative) {
            out->has_immediate = true;
            out->immediate = operand->imm.value.s;
        }
    }
    if (out->flow == FLOW_SYSTEM_CALL)
        out->writes |= REGISTER_BIT(X86_RAX);
    if (decoded->in.mnemonic == ZYDIS_MNEMONIC_XOR && out->destination != REGISTER_NONE &&
        operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operands[0].reg.value == operands[1].reg.value) {
        out->operation = OPERATION_MOVE; /* of the immediate 0 */
        out->source = REGISTER_NONE;
        out->has_immediate = true;
    }
    return true;
}

static bool has_any_prefix(const ZydisDecodedInstruction *in, const char *prefixes)
{
    for (unsigned i = 0; i < in->raw.prefix_count; i++)
        if (strchr(prefixes, in->raw.prefixes[i].value))
            return true;
    return false;
}

/* Each of these leaves user space. The step then ends an instruction late, in the kernel's copy. */
static const char *hazard_of_mnemonic(ZydisMnemonic mnemonic)
{
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_SGDT:
    case ZYDIS_MNEMONIC_SIDT:
    case ZYDIS_MNEMONIC_SLDT:
    case ZYDIS_MNEMONIC_SMSW:
    case ZYDIS_MNEMONIC_STR:
        return "an instruction that the kernel stands in for";
    case ZYDIS_MNEMONIC_CPUID:
    case ZYDIS_MNEMONIC_VMCALL:
    case ZYDIS_MNEMONIC_VMMCALL:
        return "an instruction that a hypervisor stands in for";
    case ZYDIS_MNEMONIC_ENCLU:
        return "the way into an enclave";
    default:
        return NULL;
    }
}

static bool is_privileged(const ZydisDecodedInstruction *in)
{
    return (in->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) ||
           in->meta.category == ZYDIS_CATEGORY_IO ||
           in->meta.category == ZYDIS_CATEGORY_IOSTRINGOP || in->mnemonic == ZYDIS_MNEMONIC_CLI ||
           in->mnemonic == ZYDIS_MNEMONIC_STI;
}

static const char *hazard_of_opcode(const ZydisDecodedInstruction *in)
{
    const unsigned stack_segment = 2;

    switch (in->opcode) {
    case 0x8e: /* it holds back the trap that ends a step */
        return in->raw.modrm.reg == stack_segment ? "a load of the stack segment" : NULL;
    case 0x90: /* the kernel would skip it, as a nop */
        return in->mnemonic == ZYDIS_MNEMONIC_XCHG ? "an exchange with the opcode of nop" : NULL;
    case 0x9c: /* the program would get the trap flag */
        return "a push of the flags";
    case 0xcf:
        return "a far jump, call or return";
    default:
        return NULL;
    }
}

/*
 * Going by arch/x86/kernel/uprobes.c. The kernel's own check passes every opcode that begins with
 * 0x0f, and is not made at all, or only in silence, for a file that is mapped later.
 */
static const char *hazard_of(const ZydisDecodedInstruction *in, const struct instruction *described)
{
    /* Its opcode byte is taken for a legacy one: vpbroadcastb is "emulated" as a branch. */
    if (in->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        return "a VEX, EVEX, XOP or 3DNow! instruction";
    if (described->flow == FLOW_SYSTEM_CALL)
        return "a system call";
    if (described->flow == FLOW_TRAP || is_privileged(in))
        return "an instruction that always traps";
    if (has_any_prefix(in, "\xf0"))
        return "an instruction with a lock prefix";
    if (has_any_prefix(in, "\x26\x2e\x36\x3e"))
        return "an instruction with a segment, hint or notrack prefix";
    /* A step does one round, and then the breakpoint is hit again. */
    if (described->may_take_long)
        return "a repeated string instruction";
    if (described->flow != FLOW_NEXT && has_any_prefix(in, "\x66") &&
        (in->raw.imm[0].is_relative || !in->raw.rex.W))
        return "a jump, call or return with an operand-size prefix";
    if (in->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR)
        return "a far jump, call or return";
    if (in->meta.isa_ext == ZYDIS_ISA_EXT_RTM && in->mnemonic != ZYDIS_MNEMONIC_XTEST)
        return "the start or end of a transaction";
    return in->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? hazard_of_opcode(in)
                                                      : hazard_of_mnemonic(in->mnemonic);
}

/* Whatever the kernel's insn_is_nop() may accept, at the length of a call. */
static bool may_become_call(const ZydisDecodedInstruction *in)
{
    const unsigned call_bytes = 5;
    const unsigned no_index = 4;

    if (in->length != call_bytes)
        return false;
    if (in->mnemonic == ZYDIS_MNEMONIC_JMP)
        return in->raw.imm[0].is_relative && in->raw.imm[0].value.s == 0;
    if (in->mnemonic == ZYDIS_MNEMONIC_LEA)
        return in->raw.disp.value == 0 && (in->raw.modrm.rm != 4 || in->raw.sib.index == no_index);
    if (in->mnemonic == ZYDIS_MNEMONIC_MOV)
        return in->raw.modrm.mod == 3 && in->raw.modrm.reg == in->raw.modrm.rm;
    return in->mnemonic == ZYDIS_MNEMONIC_NOP;
}

static bool is_conditional_jump(const ZydisDecodedInstruction *in)
{
    return (in->opcode & 0xf0) == (in->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80);
}

/* What every supported kernel emulates. Newer ones add the longer nops. */
static bool kernel_emulates(const ZydisDecodedInstruction *in, enum flow flow)
{
    if (flow == FLOW_JUMP || flow == FLOW_CALL)
        return true;
    if (flow == FLOW_BRANCH)
        return is_conditional_jump(in);
    if (in->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
        return false;
    return in->opcode == 0x90 ||
           ((in->opcode & 0xf8) == 0x50 &&
            (in->length == 1 || (in->length == 2 && in->raw.prefixes[0].value == 0x41)));
}

static void describe(const ZydisDecodedInstruction *in, uint64_t address, struct instruction *out)
{
    *out = (struct instruction){
        .address = address,
        .length = in->length,
        .flow = flow_of(in),
        .condition = CONDITION_ALWAYS,
        .operation = operation_of(in),
        .operand_size = in->operand_width / 8,
        .destination = REGISTER_NONE,
        .source = REGISTER_NONE,
        .may_take_long = in->attributes &
                         (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE),
    };
    if (in->raw.imm[0].is_relative)
        out->target = address + in->length + in->raw.imm[0].value.s;
    if (out->flow == FLOW_BRANCH && is_conditional_jump(in))
        out->condition = in->opcode & 0x0f;
    out->hazard = hazard_of(in, out);
    out->can_be_probed = !out->hazard;
    out->may_become_call = may_become_call(in);
    out->is_emulated = out->can_be_probed && kernel_emulates(in, out->flow);
}

bool instruction_skim(const void *bytes, size_t available, uint64_t address,
                      struct instruction *out)
{
    struct decoded decoded;

    if (!decode(bytes, available, &decoded))
        return false;
    describe(&decoded.in, address, out);
    return true;
}

bool instruction_decode(const void *bytes, size_t available, uint64_t address,
                        struct instruction *out)
{
    struct decoded decoded;

    if (!decode(bytes, available, &decoded))
        return false;
    describe(&decoded.in, address, out);
    return out->operation == OPERATION_NOP || decoded.in.operand_count == 0 ||
           describe_operands(&decoded, out);
}

/* Fills in the 32-bit distance at `field` of an instruction that ends at `end`. */
static bool put_distance(uint8_t *field, uint64_t end, uint64_t target)
{
    int64_t distance = target - end;
    int32_t narrow = distance;

    memcpy(field, &narrow, sizeof(narrow));
    return narrow == distance;
}

static size_t relocate_jump(uint8_t *out, size_t at, uint64_t new_address, uint64_t target)
{
    out[at] = 0xe9;
    return put_distance(out + at + 1, new_address + at + 5, target) ? at + 5 : 0;
}

/* push $low; movl $high, 4(%rsp). It changes no register and no flag. */
static size_t push_constant(uint8_t *out, uint64_t value)
{
    static const uint8_t code[] = {0x68, 0, 0, 0, 0, 0xc7, 0x44, 0x24, 0x04, 0, 0, 0, 0};

    memcpy(out, code, sizeof(code));
    memcpy(out + 1, &value, 4);
    memcpy(out + 9, (const uint8_t *)&value + 4, 4);
    return sizeof(code);
}

static size_t relocate_copy(const struct instruction *instruction,
                            const ZydisDecodedInstruction *in, const void *bytes,
                            uint64_t new_address, uint8_t *out, size_t at)
{
    size_t end = at + instruction->length;

    memcpy(out + at, bytes, instruction->length);
    if (instruction->has_memory && instruction->memory.is_code_relative &&
        !put_distance(out + at + in->raw.disp.offset, new_address + end,
                      instruction->memory.displacement))
        return 0;
    return end;
}

static bool goes_by_stack_pointer(const struct instruction *instruction)
{
    return instruction->source == X86_RSP ||
           (instruction->has_memory && instruction->memory.base == X86_RSP);
}

static size_t relocate_indirect_call(const struct instruction *instruction,
                                     const ZydisDecodedInstruction *in, const void *bytes,
                                     uint64_t new_address, uint8_t *out)
{
    size_t at = push_constant(out, instruction->address + instruction->length);
    size_t end;

    if (goes_by_stack_pointer(instruction) || in->raw.modrm.reg != 2)
        return 0;
    end = relocate_copy(instruction, in, bytes, new_address, out, at);
    out[at + in->raw.modrm.offset] ^= (2 ^ 4) << 3; /* call becomes jmp */
    return end;
}

size_t instruction_relocate(const struct instruction *instruction, const void *bytes,
                            uint64_t new_address, uint8_t out[INSTRUCTION_MAX_RELOCATED_BYTES])
{
    struct decoded decoded;

    if (!decode(bytes, instruction->length, &decoded))
        return 0;
    switch (instruction->flow) {
    case FLOW_JUMP:
        return relocate_jump(out, 0, new_address, instruction->target);
    case FLOW_BRANCH:
        if (!is_conditional_jump(&decoded.in))
            return 0;
        out[0] = 0x0f;
        out[1] = 0x80 | (decoded.in.opcode & 0x0f);
        return put_distance(out + 2, new_address + 6, instruction->target) ? 6 : 0;
    case FLOW_CALL:
        return relocate_jump(out, push_constant(out, instruction->address + instruction->length),
                             new_address, instruction->target);
    case FLOW_INDIRECT_CALL:
        return relocate_indirect_call(instruction, &decoded.in, bytes, new_address, out);
    default:
        return relocate_copy(instruction, &decoded.in, bytes, new_address, out, 0);
    }
}

size_t instruction_push_target(const struct instruction *instruction, const void *bytes,
                               uint64_t new_address, uint8_t out[INSTRUCTION_MAX_RELOCATED_BYTES])
{
    const uint8_t bound_prefix = 0xf2;
    struct decoded decoded;
    size_t size;

    if (instruction->flow != FLOW_INDIRECT_JUMP || goes_by_stack_pointer(instruction) ||
        !decode(bytes, instruction->length, &decoded) || decoded.in.raw.modrm.reg != 4 ||
        *(const uint8_t *)bytes == bound_prefix)
        return 0;
    size = relocate_copy(instruction, &decoded.in, bytes, new_address, out, 0);
    out[decoded.in.raw.modrm.offset] ^= (4 ^ 6) << 3; /* jmp becomes push */
    return size;
}
