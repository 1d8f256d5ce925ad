/*
 * Walks HotSpot's frames. Compiled code is turned into methods and bytecode indexes here, while it
 * is on the stack and so can't be freed or replaced. That also gives a call the same stack however
 * it is compiled.
 *
 * Native code below Java code is unwound by its own tables, which lead to the last Java frame.
 */
#include "languages/java/frames/walk.h"

enum {
    MOST_HOPS = 4096,
    MOST_HALVINGS = 32,
    FREE_SEGMENT = 0xff,
    POSITION_BYTES = 16,
    LARGEST_STUB_FRAME = 1 << 16,
    MOST_STUB_WORDS = 256,
    MOST_PUSHED_WORDS = 6,
    MOST_SCOPES_SEARCHED = 512,
};

#define NAME_COMPILED 0x00646f6874656d6eULL /* "nmethod" */
#define NAME_WRAPPER 0x6e2065766974616eULL  /* "native n" */

DEFINE_MAP(java_processes, BPF_MAP_TYPE_HASH, sizeof(__u32), sizeof(struct java_process), 1024,
           BPF_F_NO_PREALLOC);

DEFINE_MAP(java_sampled, BPF_MAP_TYPE_LRU_HASH, sizeof(struct java_sampled_code), sizeof(__u32),
           8192, 0);

struct position {
    __s32 pc_offset;
    __u32 scope;
};

static __always_inline bool is_top(const struct stack_walk *walk)
{
    return walk->level == 0;
}

static __always_inline __u64 top_register(const struct stack_walk *walk, unsigned number)
{
    return kernel_word(walk->registers + arch_saved_register_offset(number));
}

/* It is a routine so that the verifier checks its four cases once. */
ROUTINE java_section_address(__u64 blob, __u64 base, __u64 distance)
{
    return (base == JAVA_ABSENT ? blob : read_number(blob + base, sizeof(__u64))) +
           (distance == JAVA_ABSENT ? 0 : (__s32)read_number(blob + distance, sizeof(__s32)));
}

static __always_inline __u64 section(__u64 blob, struct java_section place)
{
    return java_section_address(blob, place.base, place.distance);
}

static __always_inline __u64 go_to_caller(struct stack_walk *walk, __u64 pc, __u64 sp, __u64 fp)
{
    if (pc == 0 || sp < walk->sp)
        return STACK_STEP_LOST;
    walk->pc = pc;
    walk->sp = sp;
    walk->fp = fp;
    return STACK_STEP_UNWOUND;
}

static __always_inline __u64 leave_by_frame_pointer(struct stack_walk *walk)
{
    return go_to_caller(walk, read_slot(walk->fp, JAVA_FRAME_RETURN_PC),
                        walk->fp + 2ULL * ARCH_WORD_BYTES,
                        read_slot(walk->fp, JAVA_FRAME_CALLER_FP));
}

/* It is as deep as calls may go, and so makes none. */
ROUTINE java_push_method(struct workspace *space, __u64 method, __u64 index)
{
    struct context at;
    __u32 mark = JAVA_MARK_ARCHIVED;

    if (!find_context(space, &at))
        return 0;
    if (!is_in(at.jvm->archive, method)) {
        const struct java_layout *layout = &at.jvm->layout;
        __u64 constants = read_number(method + layout->method_constants, sizeof(__u64));
        __u64 pool = read_number(constants + layout->constants_pool, sizeof(__u64));
        __u64 class = read_number(pool + layout->pool_holder, sizeof(__u64));
        __u64 name = read_number(class + layout->class_name, sizeof(__u64));

        mark = java_method_mark(layout, name, read_number(name, sizeof(__u64)),
                                read_number(constants + layout->constants_name, sizeof(__u32)));
    }
    push_entry(at.walk, method, mark, at_most(index, JAVA_NO_BYTECODE));
    return 0;
}

/* At a Java probe the agent says where to start, which leaves its own frames out. */
ROUTINE java_leave_site(struct workspace *space)
{
    struct java_caller caller;
    struct context at;

    if (!find_context(space, &at) ||
        user_read(&caller, sizeof(caller), top_register(at.walk, JAVA_REGISTER_SITE_CALLER)) != 0)
        return STACK_STEP_LOST;
    at.state->entry_pc = caller.method ? 0 : caller.entry_pc;
    at.state->probed = caller.method ? 0 : caller.probed;
    if (caller.method)
        java_push_method(space, caller.method,
                         caller.bytecode ? caller.bytecode - bytecodes_of(at.jvm, caller.method)
                                         : 0);
    return go_to_caller(at.walk, caller.pc, caller.sp, caller.fp);
}

ROUTINE java_leave_interpreted(struct workspace *space)
{
    struct context at;

    if (!find_context(space, &at))
        return STACK_STEP_LOST;

    struct stack_walk *walk = at.walk;
    __u64 method = read_slot(walk->fp, JAVA_FRAME_METHOD);
    __u64 caller_pc = read_slot(walk->fp, JAVA_FRAME_RETURN_PC);
    __u64 bytecodes = bytecodes_of(at.jvm, method);
    __u64 index = read_slot(walk->fp, at.jvm->bytecode_slot) - bytecodes;

    /* While a frame is being built, fp may still be a compiled caller's, and hold anything. */
    if (walk->fp < walk->sp || !bytecodes || !is_in(at.jvm->code, caller_pc))
        return STACK_STEP_LOST;
    if (is_top(walk)) {
        __u64 live_index = top_register(walk, JAVA_REGISTER_BYTECODE) - bytecodes;

        index = live_index < LARGEST_METHOD ? live_index : index;
    }
    java_push_method(space, method, index);
    return go_to_caller(walk, caller_pc, read_slot(walk->fp, JAVA_FRAME_CALLER_SP),
                        read_slot(walk->fp, JAVA_FRAME_CALLER_FP));
}

static long hop_back(__u32 turn, struct java_walk **context)
{
    struct java_walk *state = *context;
    __u64 hop = read_number(state->table + state->low, sizeof(__u8));

    (void)turn;
    state->wanted = hop == 0;
    if (hop == 0 || hop == FREE_SEGMENT || hop > state->low)
        return 1;
    state->low -= hop;
    return 0;
}

/* The CodeBlob that holds the pc, or 0. */
ROUTINE java_find_blob(struct workspace *space)
{
    struct context at;

    if (!find_context(space, &at))
        return 0;

    const struct java_code_heap *heap = at.jvm->heaps;
    struct java_walk *state = at.state;

    for (unsigned i = 1; i < JAVA_MOST_CODE_HEAPS; i++)
        if (is_in(at.jvm->heaps[i].range, at.walk->pc))
            heap = &at.jvm->heaps[i];
    state->table = heap->segment_map;
    state->low = (at.walk->pc - heap->range.start) >> (heap->segment_bits & 63);
    bpf_loop(MOST_HOPS, hop_back, (void *)&state, 0);
    if (!at.state->wanted)
        return 0;
    return heap->range.start + (at.state->low << (heap->segment_bits & 63)) +
           at.jvm->block_header_bytes;
}

static long halve(__u32 turn, struct java_walk **context)
{
    struct java_walk *state = *context;
    __u64 middle = (state->low + state->high) / 2;
    struct position position = {0};

    (void)turn;
    if (state->low >= state->high)
        return 1;
    user_read(&position, sizeof(position), state->table + middle * POSITION_BYTES);
    if (position.pc_offset < (__s64)state->wanted) {
        state->low = middle + 1;
    } else {
        state->high = middle;
        state->next_scope = position.scope;
    }
    return 0;
}

/* A position describes the code that ends at it. Sets next_scope, to 0 if there is none. */
ROUTINE java_find_scope(struct workspace *space, __u64 pc_offset)
{
    struct context at;

    if (!find_context(space, &at))
        return 0;

    const struct java_layout *layout = &at.jvm->layout;
    struct java_walk *state = at.state;

    state->scopes = section(state->blob, layout->scopes);
    state->metadata = section(state->blob, layout->metadata);
    state->table = section(state->blob, layout->positions);
    state->low = 0;
    state->high = (section(state->blob, layout->positions_end) - state->table) / POSITION_BYTES;
    state->wanted = pc_offset;
    bpf_loop(MOST_HALVINGS, halve, (void *)&state, 0);
    return 0;
}

static __always_inline __u32 next_number(const struct java_process *jvm, __u64 *address)
{
    uint64_t length;
    __u32 number = java_decode_number(read_word(*address), jvm->number_bias, &length);

    *address += length;
    return number;
}

struct scope {
    __u64 caller; /* the offset of its scope, or 0 */
    __u64 method;
    __u64 bytecode;
};

/* A scope holds its caller's offset, its method's index and its bytecode's, each counted from 1. */
static __always_inline struct scope read_scope(const struct context *at, __u64 offset)
{
    __u64 address = at->state->scopes + offset;
    __u64 caller = next_number(at->jvm, &address);
    __u64 method_index = next_number(at->jvm, &address);
    __u64 bytecode = next_number(at->jvm, &address);

    return (struct scope){caller < offset ? caller : 0,
                          read_word(at->state->metadata + (method_index - 1) * ARCH_WORD_BYTES),
                          bytecode > 0 ? bytecode - 1 : 0};
}

ROUTINE java_push_scope(struct workspace *space)
{
    struct context at;

    if (!find_context(space, &at))
        return 0;

    struct scope scope = read_scope(&at, at.state->next_scope);

    java_push_method(space, scope.method, scope.bytecode);
    at.state->next_scope = scope.caller;
    return 0;
}

/* `low` is the next position, and `high` the next scope of the one before it. */
static long try_scope(__u32 turn, struct context *at)
{
    struct java_walk *state = at->state;
    struct position position = {0};

    (void)turn;
    if (!state->high) {
        user_read(&position, sizeof(position), state->table + state->low++ * POSITION_BYTES);
        state->high = position.scope;
        return !position.scope; /* the table's end */
    }

    struct scope scope = read_scope(at, state->high);

    state->high = scope.caller;
    state->wanted = scope.method == state->probed;
    return state->wanted;
}

/*
 * C2 gives a probe's position to any instruction without bytes that follows it. The method's own
 * code comes next, and tells where it is inlined. Leaves next_scope at its caller, if it can.
 */
ROUTINE java_find_probed_scope(struct workspace *space)
{
    struct context at;

    if (!find_context(space, &at))
        return 0;
    at.state->high = at.state->wanted = 0;
    if (at.state->next_scope)
        bpf_loop(MOST_SCOPES_SEARCHED, try_scope, &at, 0);
    if (!find_context(space, &at) || !at.state->wanted)
        return false;
    at.state->next_scope = at.state->high;
    return true;
}

/* How much of the blob's frame exists. Only an interrupted one can be partly built. */
ROUTINE java_find_frame_part(struct workspace *space)
{
    struct context at;

    if (!find_context(space, &at) || !at.walk->is_exact)
        return JAVA_PART_WHOLE;

    __u64 pc = at.walk->pc;
    __s64 complete = (__s16)read_int(at.state->blob + at.jvm->layout.blob_frame_complete);
    __s64 offset = pc - section(at.state->blob, at.jvm->layout.code);
    enum java_frame_part part = java_frame_part(read_word(pc), read_int(pc - 1), offset < complete);

    if (part != JAVA_PART_UNSURE)
        return part;
    return is_in(at.jvm->code, read_word(at.walk->sp)) ? JAVA_PART_RETURN : JAVA_PART_WHOLE;
}

/*
 * Leaves a frame whose size its blob records. An intrinsic may have pushed a few more words, for
 * its own use or as the arguments of a stub.
 */
ROUTINE java_leave_sized(struct workspace *space, __u64 part)
{
    struct context at;

    if (!find_context(space, &at))
        return STACK_STEP_LOST;

    struct stack_walk *walk = at.walk;
    __u64 words = part == JAVA_PART_RETURN ? 1
                  : part == JAVA_PART_FP
                      ? 2
                      : read_int(at.state->blob + at.jvm->layout.blob_frame_words);
    __u64 sp = walk->sp + words * ARCH_WORD_BYTES;
    __u64 pc = read_word(sp - ARCH_WORD_BYTES);
    bool has_fp = part == JAVA_PART_WHOLE || part == JAVA_PART_FP;

    for (unsigned pushed = 0; !is_in(at.jvm->code, pc); pushed++) {
        if (pushed == MOST_PUSHED_WORDS || !(walk->is_exact || walk->level == 1))
            return STACK_STEP_LOST;
        pc = read_word(sp);
        sp += ARCH_WORD_BYTES;
    }
    return go_to_caller(walk, pc, sp, has_fp ? read_word(sp - 2ULL * ARCH_WORD_BYTES) : walk->fp);
}

/* Whether the word at this address was pushed by a call of the stub that is running. */
static __always_inline bool returns_from_stub(const struct stack_walk *walk, __u64 blob, __u64 slot)
{
    __u64 pc = read_number(slot, sizeof(pc));
    uint64_t before[2];

    return bpf_probe_read_user(before, sizeof(before), (const void *)pc - sizeof(before)) == 0 &&
           java_call_target(pc, before) - blob <= walk->pc - blob;
}

static long try_slot(__u32 turn, struct stack_walk **context)
{
    struct java_walk *state = (struct java_walk *)(*context)->java.words;

    state->low = turn == 0 ? (*context)->fp + ARCH_WORD_BYTES
                           : (*context)->sp + (turn - 1ULL) * ARCH_WORD_BYTES;
    state->wanted = state->low - (*context)->sp <= LARGEST_STUB_FRAME &&
                    returns_from_stub(*context, state->blob, state->low);
    return state->wanted ? 1 : 0;
}

/*
 * Most stubs record no size. They push nothing, or keep a frame pointer, or else only the call that
 * led to them tells their return address from what they have pushed.
 */
ROUTINE java_leave_unsized(struct workspace *space)
{
    struct context at;

    if (!find_context(space, &at))
        return STACK_STEP_LOST;

    struct stack_walk *walk = at.walk;
    __u64 top = read_word(walk->sp);

    /* An adapter or a dispatcher is reached through others, and has pushed nothing. */
    if (walk->is_exact && is_in(at.jvm->code, top) &&
        !returns_from_stub(walk, at.state->blob, walk->fp + ARCH_WORD_BYTES))
        return go_to_caller(walk, top, walk->sp + ARCH_WORD_BYTES, walk->fp);
    bpf_loop(MOST_STUB_WORDS, try_slot, (void *)&walk, 0);
    walk = at.walk;
    if (at.state->wanted) {
        __u64 sp = at.state->low + ARCH_WORD_BYTES;
        bool is_callers_fp = walk->fp - sp <= LARGEST_STUB_FRAME || at.state->low == walk->sp;

        return go_to_caller(walk, read_word(at.state->low), sp,
                            is_callers_fp ? walk->fp : read_word(at.state->low - ARCH_WORD_BYTES));
    }
    if (walk->fp - walk->sp > LARGEST_STUB_FRAME)
        return STACK_STEP_LOST;
    return leave_by_frame_pointer(walk);
}

/* The pc of a frame that is to be deoptimised has been replaced, and is kept in the frame. */
ROUTINE java_compiled_offset(struct workspace *space)
{
    struct context at;

    if (!find_context(space, &at))
        return 0;

    const struct java_layout *layout = &at.jvm->layout;
    __u64 blob = at.state->blob;
    __u64 pc = at.walk->level == 1 && at.state->entry_pc ? at.state->entry_pc : at.walk->pc;

    if (pc == section(blob, layout->deoptimizer) ||
        pc == section(blob, layout->method_handle_deoptimizer))
        pc = read_word(at.walk->sp + read_int(blob + layout->compiled_original_pc));
    return pc + at.walk->is_exact - section(blob, layout->code);
}

static __always_inline __u64 leave_blob(struct workspace *space, const struct context *at,
                                        __u64 part)
{
    return at->state->chunk ? java_leave_frozen(space, false) : java_leave_sized(space, part);
}

static __always_inline __u64 step_scopes(struct workspace *space, const struct context *at)
{
    java_push_scope(space);
    return at->state->next_scope ? STACK_STEP_AGAIN : leave_blob(space, at, JAVA_PART_WHOLE);
}

ROUTINE java_note_sampled_code(struct workspace *space)
{
    struct context at;

    if (!find_context(space, &at))
        return 0;

    struct java_sampled_code code = {at.walk->stack.pid,
                                     (__s32)read_int(at.state->blob + at.jvm->layout.compiled_id)};
    __u32 *samples = bpf_map_lookup_elem(&java_sampled, &code);

    if (samples)
        __sync_fetch_and_add(samples, 1);
    else
        bpf_map_update_elem(&java_sampled, &code, &(__u32){1}, BPF_ANY);
    return 0;
}

static __always_inline __u64 step_blob(struct workspace *space, const struct context *at)
{
    const struct java_layout *layout = &at->jvm->layout;
    __u64 blob = at->state->blob = java_find_blob(space);

    if (!blob)
        return STACK_STEP_LOST;

    __u64 name = read_word(blob + layout->blob_name);
    __u64 name_start = read_word(name);
    __u64 part = java_find_frame_part(space);

    if (name_start != NAME_COMPILED && name_start != NAME_WRAPPER) {
        push_entry(at->walk, name, JAVA_MARK_STUB, 0);
        if (read_int(blob + layout->blob_frame_words) <= 0)
            return java_leave_unsized(space);

        __u64 step = leave_blob(space, at, part);

        return step == STACK_STEP_LOST && at->walk->is_exact ? java_leave_unsized(space) : step;
    }
    if (OPTIONAL_CONSTANT(EXACT_SAMPLES) && name_start == NAME_COMPILED && at->walk->is_exact)
        java_note_sampled_code(space);
    if (name_start == NAME_COMPILED && part == JAVA_PART_WHOLE)
        java_find_scope(space, java_compiled_offset(space));

    __u64 method = read_word(blob + layout->compiled_method);
    __u64 probed = name_start == NAME_COMPILED && at->walk->level == 1 ? at->state->probed : 0;
    bool has_probed_scope = probed && java_find_probed_scope(space);

    if (has_probed_scope || (probed && probed != method))
        java_push_method(space, probed, 0);
    if (at->state->next_scope)
        return STACK_STEP_AGAIN;
    if (!has_probed_scope)
        java_push_method(space, method, JAVA_NO_BYTECODE);
    return leave_blob(space, at, part);
}

ROUTINE java_stack_step(struct workspace *space)
{
    struct context at;

    if (!find_context(space, &at) || at.walk->is_over)
        return STACK_STEP_PASS;

    __u64 pc = at.walk->pc;

    if (at.state->next_scope)
        return step_scopes(space, &at);
    if (is_top(at.walk) && is_in(at.jvm->sites, pc))
        return java_leave_site(space);
    if (!is_in(at.jvm->code, pc))
        return STACK_STEP_PASS;
    if (is_in(at.jvm->interpreter, pc))
        return at.state->chunk ? java_leave_frozen(space, true) : java_leave_interpreted(space);
    if (pc == at.jvm->call_stub_return)
        return leave_by_frame_pointer(at.walk);
    return pc == at.jvm->return_barrier ? java_enter_chunk(space) : step_blob(space, &at);
}
