/* x86-64 code for trampolines. */
#include "arch/trampoline.h"

#include <asm/hwcap2.h>
#include <string.h>
#include <sys/auxv.h>

#include "abi/arch/x86_64/hook_frame.h"

#define APPEND(code, ...) \
    text_append(code, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

enum {
    OPCODE_PUSH = 0x50,
    OPCODE_POP = 0x58,
    OPCODE_MOVE = 0x8b,
    OPCODE_LOAD_ADDRESS = 0x8d,
    OPCODE_JUMP = 0xe9,
    OPCODE_SHORT_JUMP = 0xeb,
};

bool trampoline_encode_jump(uint8_t *out, uint64_t from, uint64_t to)
{
    int32_t distance = (int32_t)(to - (from + TRAMPOLINE_JUMP_BYTES));

    out[0] = OPCODE_JUMP;
    memcpy(out + 1, &distance, sizeof(distance));
    return from + TRAMPOLINE_JUMP_BYTES + distance == to;
}

bool trampoline_encode_short_jump(uint8_t *out, uint64_t from, uint64_t to)
{
    out[0] = OPCODE_SHORT_JUMP;
    out[1] = to - (from + TRAMPOLINE_SHORT_JUMP_BYTES);
    return from + TRAMPOLINE_SHORT_JUMP_BYTES + (int8_t)out[1] == to;
}

bool trampoline_append_jump(struct code *code, uint64_t to)
{
    uint8_t bytes[TRAMPOLINE_JUMP_BYTES];
    bool reaches = trampoline_encode_jump(bytes, code_here(code), to);

    text_append(&code->bytes, bytes, sizeof(bytes));
    return reaches;
}

uint64_t trampoline_jump_target(const uint8_t bytes[TRAMPOLINE_JUMP_BYTES], uint64_t from)
{
    int32_t distance;

    if (bytes[0] == OPCODE_SHORT_JUMP)
        return from + TRAMPOLINE_SHORT_JUMP_BYTES + (int8_t)bytes[1];
    memcpy(&distance, bytes + 1, sizeof(distance));
    return trampoline_is_jump(bytes) ? from + TRAMPOLINE_JUMP_BYTES + distance : 0;
}

bool trampoline_is_jump(const uint8_t *bytes)
{
    return bytes[0] == OPCODE_JUMP;
}

bool trampoline_is_branch_mark(const uint8_t *bytes, size_t size)
{
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};

    return size >= sizeof(endbr64) && memcmp(bytes, endbr64, sizeof(endbr64)) == 0;
}

static uint8_t encoding_of(size_t dwarf_number)
{
    return dwarf_number < 8 ? (const uint8_t[]){0, 2, 1, 3, 6, 7, 5, 4}[dwarf_number]
                            : dwarf_number;
}

/* mov or lea offset(%rsp), register */
static void append_from_stack(struct text *code, uint8_t opcode, uint8_t to, int32_t offset)
{
    APPEND(code, 0x48 | to / 8 << 2, opcode, 0x84 | to % 8 << 3, 0x24);
    text_append(code, &offset, sizeof(offset));
}

/* The stack pointer moves last, as a signal may overwrite what lies well below it. */
void trampoline_append_rewind(struct code *code, const struct prologue *prologue)
{
    for (size_t number = 0; number < REGISTER_LIMIT; number++) {
        if (!prologue->copied_to[number] || !(prologue->written & REGISTER_BIT(number)))
            continue;

        uint8_t from = encoding_of(prologue->copied_to[number] - 1);
        uint8_t to = encoding_of(number);

        APPEND(&code->bytes, 0x48 | to / 8 << 2 | from / 8, OPCODE_MOVE,
               0xc0 | to % 8 << 3 | from % 8);
    }
    for (size_t number = 0; number < REGISTER_LIMIT; number++)
        if (prologue->saved_at[number] && (prologue->written & REGISTER_BIT(number)))
            append_from_stack(&code->bytes, OPCODE_MOVE, encoding_of(number),
                              prologue->stack_depth - prologue->saved_at[number]);
    if (prologue->stack_depth > 0)
        append_from_stack(&code->bytes, OPCODE_LOAD_ADDRESS, encoding_of(register_stack_pointer()),
                          prologue->stack_depth);
}

static void skip_red_zone(struct text *code)
{
    APPEND(code, 0x48, 0x8d, 0x64, 0x24, 0x80); /* lea -128(%rsp), %rsp */
}

static void return_to_red_zone(struct text *code)
{
    APPEND(code, 0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0); /* lea 128(%rsp), %rsp */
}

static void append_push_or_pop(struct text *code, uint8_t opcode, int number)
{
    APPEND(code, 0x40 | encoding_of(number) / 8, opcode | encoding_of(number) % 8);
}

/* They go by way of the stack, as one may be in the register that another is bound for. */
static void open_captures(struct text *code, const struct captures *captures)
{
    int32_t depth = TRAMPOLINE_RED_ZONE_BYTES + captures->count * sizeof(uint64_t);

    skip_red_zone(code);
    for (size_t i = 0; i < captures->count; i++)
        append_push_or_pop(code, OPCODE_PUSH, register_of_argument(i));
    for (size_t i = 0; i < captures->count; i++, depth += sizeof(uint64_t)) {
        const struct capture *capture = &captures->items[i];
        int32_t offset = capture->offset + (capture->base == register_stack_pointer() ? depth : 0);
        uint8_t base = encoding_of(capture->base);

        if (capture->is_loaded) {
            APPEND(code, 0x40 | base / 8, 0xff, 0xb4, 0x20 | base % 8); /* push offset(base) */
            text_append(code, &offset, sizeof(offset));
        } else {
            append_push_or_pop(code, OPCODE_PUSH, capture->base);
        }
    }
    for (size_t i = captures->count; i-- > 0;)
        append_push_or_pop(code, OPCODE_POP, register_of_argument(i));
}

static void close_captures(struct text *code, const struct captures *captures)
{
    for (size_t i = captures->count; i-- > 0;)
        append_push_or_pop(code, OPCODE_POP, register_of_argument(i));
    return_to_red_zone(code);
}

static void open_hook_frame(struct text *code, uint64_t from, const struct instruction *instruction,
                            const void *bytes)
{
    uint8_t push[INSTRUCTION_MAX_RELOCATED_BYTES];
    size_t start = code->length;
    size_t size;

    skip_red_zone(code);
    APPEND(code, 0x9c); /* pushf */
    size = instruction
               ? instruction_push_target(instruction, bytes, from + code->length - start, push)
               : 0;
    if (size > 0)
        text_append(code, push, size);
    else
        APPEND(code, 0x6a, 0); /* push $0 */
}

static void close_hook_frame(struct text *code)
{
    APPEND(code, 0x48, 0x8d, 0x64, 0x24, 0x08); /* lea 8(%rsp), %rsp */
    APPEND(code, 0x9d);                         /* popf */
    return_to_red_zone(code);
}

/* It saves even what a call may clobber, as compilers know which registers a callee really uses. */
void trampoline_append_call(struct text *code, uint64_t from, const struct trampoline_call *call,
                            const struct instruction *instruction, const void *bytes)
{
    uint32_t saved_bytes =
        call->saves_hook_frame ? sizeof(struct hook_frame) : sizeof(struct hook_registers);

    if (call->captures)
        open_captures(code, call->captures);
    if (call->saves_hook_frame)
        open_hook_frame(code, from, call->captures ? NULL : instruction, bytes);
    APPEND(code, 0x57, 0x56, 0x52, 0x50); /* push %rdi, %rsi, %rdx, %rax */
    APPEND(code, 0x48, 0x8d, 0x94, 0x24); /* lea saved_bytes(%rsp), %rdx */
    text_append(code, &saved_bytes, sizeof(saved_bytes));
    APPEND(code, 0x48, 0xbf); /* movabs $first, %rdi */
    text_append(code, &call->first, sizeof(call->first));
    APPEND(code, 0xbe); /* mov $second, %esi */
    text_append(code, &call->second, sizeof(call->second));
    APPEND(code, 0x48, 0xb8); /* movabs $hook, %rax */
    text_append(code, &call->hook, sizeof(call->hook));
    APPEND(code, 0xff, 0xd0);             /* call *%rax */
    APPEND(code, 0x58, 0x5a, 0x5e, 0x5f); /* pop %rax, %rdx, %rsi, %rdi */
    if (call->saves_hook_frame)
        close_hook_frame(code);
    if (call->captures)
        close_captures(code, call->captures);
}

bool trampoline_can_read_thread_pointer(void)
{
    return getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
}

void trampoline_append_nop(struct text *code)
{
    APPEND(code, 0x90);
}
