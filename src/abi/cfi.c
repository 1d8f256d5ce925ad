/*
 * Finds the entries of .eh_frame, and runs their instructions. Only the frame address, the return
 * address and the two registers that a frame address can depend on are followed, which makes this
 * many times quicker than a general interpreter.
 */
#include "abi/cfi.h"

#include "abi/arch/frames.h"
#include "abi/cfi_reader.h"

/* DWARF 5, 7.24 and 7.7.1. <dwarf.h> is not at hand where agents are built. */
enum {
    CFA_NOP = 0x00,
    CFA_SET_LOC,
    CFA_ADVANCE_LOC1,
    CFA_ADVANCE_LOC2,
    CFA_ADVANCE_LOC4,
    CFA_OFFSET_EXTENDED,
    CFA_RESTORE_EXTENDED,
    CFA_UNDEFINED,
    CFA_SAME_VALUE,
    CFA_REGISTER,
    CFA_REMEMBER_STATE,
    CFA_RESTORE_STATE,
    CFA_DEF_CFA,
    CFA_DEF_CFA_REGISTER,
    CFA_DEF_CFA_OFFSET,
    CFA_DEF_CFA_EXPRESSION,
    CFA_EXPRESSION,
    CFA_OFFSET_EXTENDED_SF,
    CFA_DEF_CFA_SF,
    CFA_DEF_CFA_OFFSET_SF,
    CFA_VAL_OFFSET,
    CFA_VAL_OFFSET_SF,
    CFA_VAL_EXPRESSION,
    CFA_GNU_ARGS_SIZE = 0x2e,
    CFA_ADVANCE_LOC = 0x40, /* these three carry an operand in their low bits */
    CFA_OFFSET = 0x80,
    CFA_RESTORE = 0xc0,
    CFA_OPERAND_MASK = 0x3f,

    OP_DEREF = 0x06,
    OP_AND = 0x1a,
    OP_PLUS_UCONST = 0x23,
    OP_LIT0 = 0x30,
    OP_BREG0 = 0x70,
};

enum {
    REMEMBERED_STATES = 8,
};

enum return_place {
    RETURN_ON_STACK,
    RETURN_NOWHERE,
    RETURN_IN_REGISTER,
};

struct row {
    struct unwind_rule rule; /* its kind is UNWIND_REGISTER unless an expression gave the CFA */
    uint8_t return_place;
    uint8_t return_register;
};

struct machine {
    const struct cfi_entry *entry;
    struct row row;
    struct row initial;
    struct row remembered[REMEMBERED_STATES];
    unsigned remembered_count;
};

/* The body of the record at `offset`, after its length. The terminator fails. */
static struct reader open_record(const struct cfi_region *region, uint64_t offset)
{
    struct reader reader = reader_of(region, offset, region->size);
    uint64_t size = reader_fixed(&reader, 4);

    if (size == UINT32_MAX)
        size = reader_fixed(&reader, 8);
    if (size == 0 || size > reader.end - reader.at)
        return reader_of(region, 1, 0);
    return reader_of(region, reader.at, reader.at + size);
}

struct augmentation {
    bool has_data;
    uint8_t lsda_encoding;
};

static bool read_cie(struct reader cie, struct cfi_entry *entry, struct augmentation *augmentation)
{
    if (reader_fixed(&cie, 4) != (cie.region->is_debug_frame ? UINT32_MAX : 0))
        return false;

    uint8_t version = reader_byte(&cie);
    struct reader letters = cie;

    for (unsigned length = 0; reader_byte(&cie) != 0; length++)
        if (length > 8)
            return false;
    if (version >= 4)
        reader_skip(&cie, 2); /* the sizes of an address and a segment */
    entry->code_alignment = reader_uleb(&cie);
    entry->data_alignment = (int64_t)reader_sleb(&cie);
    if ((version == 1 ? reader_byte(&cie) : reader_uleb(&cie)) != ARCH_DWARF_PC)
        return false;
    entry->pointer_encoding = POINTER_ABSOLUTE;
    entry->is_signal_frame = false;
    *augmentation = (struct augmentation){reader_byte(&letters) == 'z', POINTER_OMITTED};

    if (augmentation->has_data) {
        struct reader data = reader_block(&cie);

        for (uint8_t letter; (letter = reader_byte(&letters)) != 0;) {
            if (letter == 'R')
                entry->pointer_encoding = reader_byte(&data);
            else if (letter == 'L')
                augmentation->lsda_encoding = reader_byte(&data);
            else if (letter == 'P')
                reader_pointer(&data, reader_byte(&data));
            else if (letter == 'S')
                entry->is_signal_frame = true;
        }
    }
    entry->initial_instructions[0] = cie.at;
    entry->initial_instructions[1] = cie.end;
    return !cie.failed;
}

__attribute__((flatten)) static bool read_entry(const struct cfi_region *region, uint64_t offset,
                                                struct cfi_entry *entry)
{
    struct reader fde = open_record(region, offset);
    uint64_t here = fde.at;
    uint64_t link = reader_fixed(&fde, 4);
    struct augmentation augmentation;

    if (link == (region->is_debug_frame ? UINT32_MAX : 0) ||
        !read_cie(open_record(region, region->is_debug_frame ? link : here - link), entry,
                  &augmentation))
        return false;
    entry->offset = offset;
    entry->start = reader_pointer(&fde, entry->pointer_encoding);
    entry->end = entry->start + reader_number(&fde, entry->pointer_encoding);
    entry->lsda = 0;
    if (augmentation.has_data) {
        struct reader data = reader_block(&fde);

        entry->lsda = reader_pointer(&data, augmentation.lsda_encoding);
    }
    entry->instructions[0] = fde.at;
    entry->instructions[1] = fde.end;
    return !fde.failed && entry->start < entry->end;
}

bool cfi_next_entry(const struct cfi_region *region, uint64_t *offset, struct cfi_entry *out)
{
    for (;;) {
        uint64_t start = *offset;
        struct reader record = open_record(region, start);

        if (record.failed)
            return false;
        *offset = record.end;
        if (read_entry(region, start, out))
            return true;
    }
}

struct header {
    uint64_t frames_address;
    uint64_t count; /* 0 if there is no table that can be searched */
    uint64_t table;
};

static struct header read_header(const struct cfi_region *region, uint64_t address)
{
    struct reader reader = reader_of(region, address - region->address, region->size);
    uint8_t version = reader_byte(&reader);
    uint8_t frames_encoding = reader_byte(&reader);
    uint8_t count_encoding = reader_byte(&reader);
    uint8_t table_encoding = reader_byte(&reader);
    struct header header;

    header.frames_address = reader_pointer(&reader, frames_encoding);
    header.count = reader_pointer(&reader, count_encoding);
    header.table = reader.at;
    if (version != 1 || reader.failed)
        return (struct header){0};
    if (table_encoding != (POINTER_FROM_HEADER | POINTER_S32) ||
        header.count > (reader.end - reader.at) / 8)
        header.count = 0;
    return header;
}

uint64_t cfi_frames_address(const struct cfi_region *region, uint64_t header_address)
{
    return read_header(region, header_address).frames_address;
}

uint64_t cfi_index_count(const struct cfi_region *region, uint64_t header_address)
{
    return read_header(region, header_address).count;
}

bool cfi_indexed_entry(const struct cfi_region *region, uint64_t header_address, uint64_t index,
                       struct cfi_entry *out)
{
    struct reader place =
        reader_of(region, read_header(region, header_address).table + index * 8 + 4, region->size);

    return read_entry(region, header_address + reader_number(&place, POINTER_S32) - region->address,
                      out);
}

bool cfi_find_entry(const struct cfi_region *region, uint64_t header_address, uint64_t pc,
                    struct cfi_entry *out)
{
    struct header header = read_header(region, header_address);
    uint64_t found = 0;

    for (uint64_t low = 0, high = header.count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        struct reader pair = reader_of(region, header.table + middle * 8, region->size);

        if (header_address + reader_number(&pair, POINTER_S32) <= pc) {
            found = header_address + reader_number(&pair, POINTER_S32);
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found != 0 && read_entry(region, found - region->address, out) && out->start <= pc &&
           pc < out->end;
}

static void set_cfa_offset(struct unwind_rule *rule, uint64_t offset)
{
    rule->offset = (int32_t)offset;
    if ((uint64_t)(int64_t)rule->offset != offset)
        rule->kind = UNWIND_UNSUPPORTED;
}

static void set_cfa_register(struct unwind_rule *rule, uint64_t number)
{
    rule->kind = number < ARCH_DWARF_PC ? UNWIND_REGISTER : UNWIND_UNSUPPORTED;
    rule->extra = (uint8_t)number;
}

/* Knows what compilers, linkers and OpenSSL's assembly write: a load, or the PLT's arithmetic. */
static void set_cfa_expression(struct unwind_rule *rule, struct reader code)
{
    uint8_t base = reader_byte(&code) - OP_BREG0;
    uint64_t offset = reader_sleb(&code);
    uint8_t operation = reader_byte(&code);
    uint64_t extra = 0;

    rule->kind = UNWIND_UNSUPPORTED;
    if (operation == OP_DEREF && (base == ARCH_DWARF_SP || base == ARCH_DWARF_FP)) {
        if (code.at < code.end && reader_byte(&code) == OP_PLUS_UCONST)
            extra = reader_uleb(&code);
        if (code.at == code.end && extra <= UINT8_MAX)
            rule->kind = base == ARCH_DWARF_SP ? UNWIND_AT_SP : UNWIND_AT_FP;
    } else if (operation == OP_BREG0 + ARCH_DWARF_PC && base == ARCH_DWARF_SP &&
               reader_sleb(&code) == 0 &&
               reader_byte(&code) == OP_LIT0 + ARCH_PLT_ENTRY_BYTES - 1 &&
               reader_byte(&code) == OP_AND) {
        extra = reader_byte(&code) - OP_LIT0;
        rule->kind = UNWIND_PLT;
    }
    rule->extra = (uint8_t)extra;
    set_cfa_offset(rule, offset);
}

/* `offset` is from the CFA. 0, and any place that a rule can't express, read as unchanged. */
static void set_saved(struct row *row, uint64_t number, uint64_t offset)
{
    uint64_t words = -offset / ARCH_WORD_BYTES;
    uint8_t slot = words <= UINT8_MAX ? (uint8_t)words : 0;

    if (number == ARCH_DWARF_FP)
        row->rule.fp_slot = slot;
    else if (number == ARCH_DWARF_ANCHOR)
        row->rule.anchor_slot = slot;
    else if (number == ARCH_DWARF_PC)
        row->return_place = RETURN_ON_STACK;
}

static void restore(struct machine *machine, uint64_t number)
{
    if (number == ARCH_DWARF_FP)
        machine->row.rule.fp_slot = machine->initial.rule.fp_slot;
    else if (number == ARCH_DWARF_ANCHOR)
        machine->row.rule.anchor_slot = machine->initial.rule.anchor_slot;
    else if (number == ARCH_DWARF_PC)
        machine->row.return_place = machine->initial.return_place;
}

/* The instructions whose first operand is a register that is being described. */
static void run_register_instruction(struct machine *machine, uint8_t operation,
                                     struct reader *code)
{
    struct row *row = &machine->row;
    uint64_t number = reader_uleb(code);

    set_saved(row, number, 0);
    if (operation == CFA_OFFSET_EXTENDED || operation == CFA_OFFSET_EXTENDED_SF) {
        uint64_t factored = reader_leb(code, operation == CFA_OFFSET_EXTENDED_SF);

        set_saved(row, number, factored * (uint64_t)machine->entry->data_alignment);
    } else if (operation == CFA_RESTORE_EXTENDED) {
        restore(machine, number);
    } else if (operation == CFA_EXPRESSION || operation == CFA_VAL_EXPRESSION) {
        reader_block(code);
    } else if (operation == CFA_VAL_OFFSET || operation == CFA_VAL_OFFSET_SF) {
        reader_uleb(code);
    } else if (operation == CFA_UNDEFINED && number == ARCH_DWARF_PC) {
        row->return_place = RETURN_NOWHERE;
    } else if (operation == CFA_REGISTER) {
        uint64_t holder = reader_uleb(code);

        if (number == ARCH_DWARF_PC) {
            row->return_place = RETURN_IN_REGISTER;
            row->return_register = (uint8_t)holder;
        }
    }
}

/* Returns how many bytes of code the instruction moves past. */
static uint64_t run_instruction(struct machine *machine, struct reader *code, uint64_t location)
{
    const struct cfi_entry *entry = machine->entry;
    uint64_t factor = (uint64_t)entry->data_alignment;
    struct unwind_rule *rule = &machine->row.rule;
    uint8_t operation = reader_byte(code);
    uint8_t operand = operation & CFA_OPERAND_MASK;

    switch (operation == operand ? operation : operation - operand) {
    case CFA_NOP:
        break;
    case CFA_ADVANCE_LOC:
        return operand * entry->code_alignment;
    case CFA_ADVANCE_LOC1:
    case CFA_ADVANCE_LOC2:
    case CFA_ADVANCE_LOC4:
        return reader_fixed(code, 1U << (operation - CFA_ADVANCE_LOC1)) * entry->code_alignment;
    case CFA_SET_LOC:
        return reader_pointer(code, entry->pointer_encoding) - location;
    case CFA_OFFSET:
        set_saved(&machine->row, operand, reader_uleb(code) * factor);
        break;
    case CFA_RESTORE:
        restore(machine, operand);
        break;
    case CFA_REMEMBER_STATE:
        if (machine->remembered_count == REMEMBERED_STATES)
            code->failed = true;
        else
            machine->remembered[machine->remembered_count++] = machine->row;
        break;
    case CFA_RESTORE_STATE:
        if (machine->remembered_count == 0)
            code->failed = true;
        else
            machine->row = machine->remembered[--machine->remembered_count];
        break;
    case CFA_DEF_CFA:
    case CFA_DEF_CFA_SF:
        set_cfa_register(rule, reader_uleb(code));
        set_cfa_offset(rule,
                       operation == CFA_DEF_CFA ? reader_uleb(code) : reader_sleb(code) * factor);
        break;
    case CFA_DEF_CFA_REGISTER:
        set_cfa_register(rule, reader_uleb(code));
        break;
    case CFA_DEF_CFA_OFFSET:
        set_cfa_offset(rule, reader_uleb(code));
        break;
    case CFA_DEF_CFA_OFFSET_SF:
        set_cfa_offset(rule, reader_sleb(code) * factor);
        break;
    case CFA_DEF_CFA_EXPRESSION:
        set_cfa_expression(rule, reader_block(code));
        break;
    case CFA_GNU_ARGS_SIZE:
        reader_uleb(code);
        break;
    default:
        if (operation <= CFA_VAL_EXPRESSION)
            run_register_instruction(machine, operation, code);
        else
            code->failed = true;
    }
    return 0;
}

static struct unwind_rule rule_of(const struct machine *machine)
{
    const struct row *row = &machine->row;
    struct unwind_rule rule = row->rule;

    if (machine->entry->is_signal_frame)
        return (struct unwind_rule){.kind = UNWIND_SIGNAL};
    if (row->return_place == RETURN_NOWHERE)
        return (struct unwind_rule){.kind = UNWIND_END};
    if (rule.kind == UNWIND_REGISTER) {
        rule.kind = rule.extra == ARCH_DWARF_SP       ? UNWIND_SP
                    : rule.extra == ARCH_DWARF_FP     ? UNWIND_FP
                    : rule.extra == ARCH_DWARF_ANCHOR ? UNWIND_ANCHOR
                                                      : UNWIND_REGISTER;
        if (rule.kind != UNWIND_REGISTER)
            rule.extra = 0;
    }
    if (row->return_place == RETURN_IN_REGISTER) {
        rule.kind = rule.kind == UNWIND_SP ? UNWIND_LINKED : UNWIND_UNSUPPORTED;
        rule.extra = row->return_register;
    }
    return rule;
}

/* Flattened, so that the reader stays in registers. */
__attribute__((flatten)) void cfi_visit_rows(const struct cfi_region *region,
                                             const struct cfi_entry *entry, cfi_row_visitor *visit,
                                             void *context)
{
    struct reader code =
        reader_of(region, entry->initial_instructions[0], entry->initial_instructions[1]);
    uint64_t location = entry->start;
    struct machine machine;

    /* Set one by one: an initialiser would have the compiler call memset. */
    machine.entry = entry;
    machine.row = machine.initial = (struct row){.rule.kind = UNWIND_UNSUPPORTED};
    machine.remembered_count = 0;
    while (code.at < code.end && !code.failed)
        run_instruction(&machine, &code, location);
    machine.initial = machine.row;

    if (!code.failed)
        code = reader_of(region, entry->instructions[0], entry->instructions[1]);
    while (code.at < code.end && !code.failed) {
        uint64_t advance = run_instruction(&machine, &code, location);

        if (advance == 0)
            continue;
        if (!visit(context, location, rule_of(&machine)) || advance >= entry->end - location)
            return;
        location += advance;
    }
    visit(context, location,
          code.failed ? (struct unwind_rule){.kind = UNWIND_UNSUPPORTED} : rule_of(&machine));
}

struct search {
    uint64_t pc;
    struct unwind_rule rule;
};

static bool keep_if_reached(void *context, uint64_t start, struct unwind_rule rule)
{
    struct search *search = context;

    if (start <= search->pc)
        search->rule = rule;
    return start < search->pc;
}

struct unwind_rule cfi_rule_at(const struct cfi_region *region, const struct cfi_entry *entry,
                               uint64_t pc)
{
    struct search search = {.pc = pc};

    cfi_visit_rows(region, entry, keep_if_reached, &search);
    return search.rule;
}
