/*
 *     data:      the struct heap_hook, its address, and the thunk's
 *     slow:      push hook; jmp thunk          or  push hook; call thunk; jmp original
 *     fast:      if sampled, jump to slow
 *     original:  the patcher's copy of the function's first instructions
 */
#include "arch/heap_stub.h"

#include <string.h>

#include "abi/heap/setup.h"

#define EMIT(code, ...)                                         \
    text_append(&(code)->bytes, (const uint8_t[]){__VA_ARGS__}, \
                sizeof((const uint8_t[]){__VA_ARGS__}))

enum {
    CACHE_LINE_BYTES = 64,
    STRIPE_SIZE_BITS = 6,
    /* Puts its jumps in one half of the line: Skylake is slow at those that cross 32 bytes. */
    FAST_PATH_OFFSET = 12,
};

struct stub_data {
    struct heap_hook hook;
    uint64_t hook_address;
    uint64_t thunk;
};

_Static_assert(sizeof(struct heap_stripe) == 1 << STRIPE_SIZE_BITS,
               "emit_count_down relies on this");

static void emit_word(struct code *code, uint64_t value, size_t size)
{
    text_append(&code->bytes, &value, size);
}

/* Ends an instruction with the distance to `address`. */
static void emit_distance(struct code *code, uint64_t address)
{
    emit_word(code, address - (code_here(code) + sizeof(int32_t)), sizeof(int32_t));
}

static void align(struct code *code, size_t alignment)
{
    while (code_here(code) % alignment)
        EMIT(code, 0xcc); /* int3 */
}

/* sample_is_due() for the size in rdi, with heap_stripe_of(). */
static void emit_count_down(struct code *code, uint64_t stripes, uint64_t slow)
{
    EMIT(code, 0x89, 0xe0); /* mov eax, esp */
    EMIT(code, 0xc1, 0xe8,
         HEAP_STRIPE_SHIFT - STRIPE_SIZE_BITS); /* shr eax, to the stripe's offset */
    EMIT(code, 0x25);                           /* and eax, its mask */
    emit_word(code, ((1 << HEAP_STRIPE_BITS) - 1) << STRIPE_SIZE_BITS, sizeof(int32_t));
    EMIT(code, 0x49, 0xbb); /* mov r11, stripes */
    emit_word(code, stripes, sizeof(stripes));
    EMIT(code, 0x4d, 0x8b, 0x14, 0x03); /* mov r10, [r11 + rax] */
    EMIT(code, 0x49, 0x29, 0xfa);       /* sub r10, rdi */
    EMIT(code, 0x0f, 0x82);             /* jb slow */
    emit_distance(code, slow);
    EMIT(code, 0x4d, 0x89, 0x14, 0x03); /* mov [r11 + rax], r10 */
}

/* heap_filter_index() of the block in rdi. */
static void emit_filter(struct code *code, uint64_t filter, uint64_t slow)
{
    EMIT(code, 0x89, 0xf8);                    /* mov eax, edi */
    EMIT(code, 0xc1, 0xe8, HEAP_FILTER_SHIFT); /* shr eax, SHIFT */
    EMIT(code, 0x0f, 0xb7, 0xc0);              /* movzx eax, ax */
    EMIT(code, 0x49, 0xbb);                    /* mov r11, filter */
    emit_word(code, filter, sizeof(filter));
    EMIT(code, 0x41, 0x80, 0x3c, 0x03, 0); /* cmp byte [r11 + rax], 0 */
    EMIT(code, 0x0f, 0x85);                /* jne slow */
    emit_distance(code, slow);
}

static bool has_fast_path(struct heap_function function)
{
    if (function.is_pool)
        return false;
    if (function.role == ROLE_RELEASE)
        return function.block_argument == 0;
    return function.role == ROLE_ALLOCATE && function.size_argument == 0 &&
           function.count_argument == HEAP_NO_ARGUMENT;
}

uint64_t heap_stub_emit(struct code *code, struct heap_function function,
                        const struct heap_stub_agent *agent, bool skips_unsampled)
{
    bool wraps = heap_role_returns_block(function.role);
    struct stub_data data;

    align(code, CACHE_LINE_BYTES);

    size_t data_offset = code->bytes.length;
    uint64_t data_address = code_here(code);
    uint64_t slow = data_address + sizeof(data);

    memset(&data, 0, sizeof(data));
    data.hook.function = function;
    data.hook_address = data_address;
    data.thunk = wraps ? agent->wrap_thunk : agent->observe_thunk;
    text_append(&code->bytes, &data, sizeof(data));

    EMIT(code, 0xff, 0x35); /* push [hook_address] */
    emit_distance(code, data_address + offsetof(struct stub_data, hook_address));
    EMIT(code, 0xff, wraps ? 0x25 : 0x15); /* jmp or call [thunk] */
    emit_distance(code, data_address + offsetof(struct stub_data, thunk));

    uint64_t start = slow;

    if (skips_unsampled && has_fast_path(function)) {
        uint64_t way_on = code_here(code);

        text_repeat(&code->bytes, 0, TRAMPOLINE_JUMP_BYTES);
        align(code, CACHE_LINE_BYTES);
        text_repeat(&code->bytes, (char)0xcc, FAST_PATH_OFFSET);
        start = code_here(code);
        if (wraps)
            emit_count_down(code, agent->stripes, slow);
        else
            emit_filter(code, agent->filter, slow);
        trampoline_encode_jump((uint8_t *)code->bytes.bytes + (way_on - code->address), way_on,
                               code_here(code));
    }
    data.hook.original = code_here(code);
    memcpy(code->bytes.bytes + data_offset, &data, sizeof(data));
    return start;
}
