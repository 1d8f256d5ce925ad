/* Built-in variables and subroutines: a row for each, most of them naming a library routine. */
#include <inttypes.h>

#include "codegen/gen.h"

enum {
    DEEPEST_KERNEL_STACK = 127,
};

struct row {
    void (*generate)(struct gen *, const struct node *, const struct row *);
    const char *routine;
    int64_t number; /* the last argument, if the call leaves it out or has none to give */
    bool has_number;
};

#define WITH(value) .number = (value), .has_number = true

/*
 * routine(workspace, [result,] operands..., [number]). A routine that makes a string is given the
 * offset of a buffer for it, and returns its address or 0.
 */
static void gen_call(struct gen *g, const struct node *node, const struct row *row)
{
    bool makes_string = node->type->kind == TYPE_STRING;
    int32_t result = makes_string ? gen_new_buffer(g, survey_field_size(g->generator, node)) : 0;
    struct mark mark = gen_mark(g);
    int32_t words[4];
    enum reg next = R2;

    if (node->operands.count + makes_string > COUNT_OF(words)) {
        gen_refuse(g, node, "this call has too many arguments", "A routine takes at most four.");
        return;
    }
    for (size_t i = 0; i < node->operands.count; i++)
        words[i] = gen_saved_value(g, node_operand(node, i));
    if (makes_string)
        emit_constant(g->e, next++, result);
    for (size_t i = 0; i < node->operands.count; i++)
        gen_restore(g, next++, words[i]);
    if (row->has_number && next <= R5)
        emit_constant(g->e, next, row->number);
    gen_faulting_routine(g, row->routine);
    gen_wrap(g, R0, node->type);
    gen_release(g, mark);
}

/* The last operand is a size in scratch memory. */
static void gen_allocation(struct gen *g, const struct node *node, const struct row *row)
{
    const struct node *size = vector_last(&node->operands);
    uint32_t most = g->generator->options.scratch_size;

    if (size->kind == NODE_INTEGER && (uint64_t)size->value > most)
        gen_refuse(g, size,
                   arena_format(&g->generator->arena,
                                "%" PRIu64 " bytes can never fit in the %u of scratch memory",
                                (uint64_t)size->value, most),
                   "Ask for less, or raise -x scratchsize.");
    gen_call(g, node, row);
}

/* For a routine that can't fault and takes only the workspace. */
static void gen_query(struct gen *g, const struct node *node, const struct row *row)
{
    gen_routine(g, row->routine);
    gen_wrap(g, R0, node->type);
}

static void gen_extra(struct gen *g, const struct node *node, const struct row *row)
{
    (void)row;
    gen_call(g, node, &(struct row){.routine = node->string});
}

static void gen_with_constant(struct gen *g, const struct node *node, const struct row *row)
{
    gen_call(g, node, &(struct row){.routine = row->routine, WITH(node->constants[0])});
}

static void gen_from_workspace(struct gen *g, const struct node *node, const struct row *row)
{
    (void)node;
    emit_load(g->e, 4, R0, WORKSPACE, (int32_t)row->number);
}

static void gen_from_helper(struct gen *g, const struct node *node, const struct row *row)
{
    emit_call_helper(g->e, (enum bpf_func_id)row->number);
    if (node->builtin == BUILTIN_GID)
        emit_alu_imm(g->e, BPF_RSH, R0, 32);
    if (node->builtin == BUILTIN_RAND)
        emit_alu_imm(g->e, BPF_AND, R0, INT32_MAX);
    gen_wrap(g, R0, node->type);
}

static void gen_timestamp(struct gen *g, const struct node *node, const struct row *row)
{
    struct label known = emit_new_label(g->e);

    (void)node;
    (void)row;
    emit_load(g->e, 8, R0, WORKSPACE, IN_WORKSPACE(timestamp));
    emit_jump_imm(g->e, BPF_JNE, R0, 0, known);
    emit_call_helper(g->e, BPF_FUNC_ktime_get_ns);
    emit_store(g->e, 8, WORKSPACE, IN_WORKSPACE(timestamp), R0);
    emit_bind(g->e, known);
}

static void gen_fixed(struct gen *g, const struct node *node, const struct row *row)
{
    (void)row;
    emit_constant(g->e, R0, node->builtin == BUILTIN_EPID ? g->clause->index + 1 : 0);
}

static void gen_probe_name(struct gen *g, const struct node *node, const struct row *row)
{
    (void)node;
    g->p->uses_probe_names = true;
    emit_constant(g->e, R2, row->number);
    gen_routine(g, "probe_name");
}

static void gen_swapped(struct gen *g, const struct node *node, const struct row *row)
{
    (void)row;
    gen_value(g, node_operand(node, 0));
    emit_swap_bytes(g->e, R0, type_size(node->type));
}

/* The kernel's dev_t has 20 bits of minor number, and the major above them. */
static void gen_device_part(struct gen *g, const struct node *node, const struct row *row)
{
    (void)row;
    gen_value(g, node_operand(node, 0));
    if (node->builtin == BUILTIN_GETMAJOR)
        emit_alu_imm(g->e, BPF_RSH, R0, 20);
    else
        emit_alu_imm(g->e, BPF_AND, R0, (1 << 20) - 1);
}

static void gen_operand(struct gen *g, const struct node *node, const struct row *row)
{
    (void)row;
    gen_value(g, node_operand(node, 0));
}

static void gen_user_symbol(struct gen *g, const struct node *node, const struct row *row)
{
    int32_t pair = gen_new_buffer(g, 16);

    gen_value(g, node_operand(node, 0));
    emit_store(g->e, 8, WORKSPACE, pair + 8, R0);
    gen_routine(g, row->routine);
    emit_store(g->e, 8, WORKSPACE, pair, R0);
    gen_workspace_address(g, R0, pair);
}

static void gen_user_stack(struct gen *g, const struct node *node, const struct row *row)
{
    emit_constant(g->e, R2,
                  node->constants[0] ? node->constants[0] : g->generator->options.ustack_frames);
    gen_routine(g, row->routine);
}

/* Returns a buffer of return addresses, and leaves how many bytes of it are filled in R0. */
static int32_t gen_capture_kernel_stack(struct gen *g, int64_t frames)
{
    const struct firing *firing = g->p->request->firing;
    struct emitter *e = g->e;
    struct label done = emit_new_label(e);
    uint32_t size = 8 * MIN(frames, DEEPEST_KERNEL_STACK);
    /* The routine that reads the buffer may bound it by the deepest stack. */
    int32_t buffer = gen_new_buffer(g, 8 * (DEEPEST_KERNEL_STACK + 1));
    unsigned skipped = firing->own_kernel_frames;

    if (firing->in_user_code) {
        emit_store_imm(e, 8, WORKSPACE, buffer + 8, 0);
    } else {
        if (firing->in_kernel) {
            emit_store_imm(e, 8, WORKSPACE, buffer + 8, 0);
            gen_fetch(g->p, firing->in_kernel, NULL);
            emit_jump_imm(e, BPF_JEQ, R0, 0, done);
        }
        emit_move(e, R1, CONTEXT);
        emit_offset(e, R2, WORKSPACE, buffer);
        emit_constant(e, R3, size);
        emit_constant(e, R4, skipped ? skipped + g->around->call_depth : 0);
        emit_call_helper(e, BPF_FUNC_get_stack);
        emit_jump_imm(e, BPF_JSGE, R0, 0, done);
    }
    emit_constant(e, R0, 0);
    emit_bind(e, done);
    return buffer;
}

static void gen_kernel_stack(struct gen *g, const struct node *node, const struct row *row)
{
    int64_t frames = node->constants[0] ? node->constants[0] : g->generator->options.stack_frames;

    emit_constant(g->e, R2, gen_capture_kernel_stack(g, frames));
    emit_move(g->e, R3, R0);
    gen_routine(g, row->routine);
}

static void gen_kernel_stack_fact(struct gen *g, const struct node *node, const struct row *row)
{
    int32_t buffer = gen_capture_kernel_stack(g, row->number);

    if (node->builtin == BUILTIN_CALLER)
        gen_restore(g, R0, buffer + 8);
    else
        emit_alu_imm(g->e, BPF_RSH, R0, 3);
}

static const struct row rows[BUILTIN_ID_COUNT] = {
    [BUILTIN_CALLER] = {gen_kernel_stack_fact, .number = 2},
    [BUILTIN_CPU] = {gen_from_workspace, .number = IN_WORKSPACE(cpu)},
    [BUILTIN_CURTHREAD] = {gen_from_helper, .number = BPF_FUNC_get_current_task},
    [BUILTIN_EPID] = {gen_fixed},
    [BUILTIN_ERRNO] = {gen_from_workspace, .number = IN_WORKSPACE(error_number)},
    [BUILTIN_EXECNAME] = {gen_call, "task_process_name"},
    [BUILTIN_GID] = {gen_from_helper, .number = BPF_FUNC_get_current_uid_gid},
    [BUILTIN_ID] = {gen_from_workspace, .number = IN_WORKSPACE(probe_id)},
    [BUILTIN_IPL] = {gen_fixed},
    [BUILTIN_PID] = {gen_query, "task_current_pid"},
    [BUILTIN_PPID] = {gen_query, "task_parent_pid"},
    [BUILTIN_PROBEPROV] = {gen_probe_name, .number = 0},
    [BUILTIN_PROBEMOD] = {gen_probe_name, .number = 1},
    [BUILTIN_PROBEFUNC] = {gen_probe_name, .number = 2},
    [BUILTIN_PROBENAME] = {gen_probe_name, .number = 3},
    [BUILTIN_STACKDEPTH] = {gen_kernel_stack_fact, .number = DEEPEST_KERNEL_STACK},
    [BUILTIN_TID] = {gen_query, "task_current_tid"},
    [BUILTIN_TIMESTAMP] = {gen_timestamp},
    [BUILTIN_UCALLER] = {gen_query, "stack_user_caller"},
    [BUILTIN_UID] = {gen_from_helper, .number = BPF_FUNC_get_current_uid_gid},
    [BUILTIN_UREGS] = {gen_with_constant, "task_user_register"},
    [BUILTIN_USTACKDEPTH] = {gen_query, "stack_user_depth"},
    [BUILTIN_VTIMESTAMP] = {gen_query, "vtime_now"},
    [BUILTIN_WALLTIMESTAMP] = {gen_query, "time_wall"},

    [BUILTIN_ALLOCA] = {gen_allocation, "scratch_allocate"},
    [BUILTIN_BASENAME] = {gen_call, "path_basename"},
    [BUILTIN_BCOPY] = {gen_call, "scratch_copy"},
    [BUILTIN_CLEANPATH] = {gen_call, "path_clean"},
    [BUILTIN_COPYIN] = {gen_allocation, "scratch_copy_in"},
    [BUILTIN_COPYINSTR] = {gen_call, "string_copy_in", WITH(-1)},
    [BUILTIN_COPYINTO] = {gen_call, "scratch_copy_into"},
    [BUILTIN_COPYOUT] = {gen_call, "user_copy_out"},
    [BUILTIN_COPYOUTSTR] = {gen_call, "user_copy_string_out"},
    [BUILTIN_DIRNAME] = {gen_call, "path_dirname"},
    [BUILTIN_FOLDPATH] = {gen_call, "fold_path"},
    [BUILTIN_FOLDSQL] = {gen_call, "fold_sql"},
    [BUILTIN_FOLDURL] = {gen_call, "fold_url"},
    [BUILTIN_GETMAJOR] = {gen_device_part},
    [BUILTIN_GETMINOR] = {gen_device_part},
    [BUILTIN_HTONL] = {gen_swapped},
    [BUILTIN_HTONLL] = {gen_swapped},
    [BUILTIN_HTONS] = {gen_swapped},
    [BUILTIN_INDEX] = {gen_call, "string_index", WITH(0)},
    [BUILTIN_INET_NTOA] = {gen_call, "address_ipv4"},
    [BUILTIN_INET_NTOA6] = {gen_with_constant, "address_ipv6"},
    [BUILTIN_INET_NTOP] = {gen_call, "address_internet"},
    [BUILTIN_LINK_NTOP] = {gen_call, "address_link"},
    [BUILTIN_LLTOSTR] = {gen_call, "number_format", WITH(10)},
    [BUILTIN_PROGENYOF] = {gen_call, "task_is_progeny"},
    [BUILTIN_RAND] = {gen_from_helper, .number = BPF_FUNC_get_prandom_u32},
    [BUILTIN_RINDEX] = {gen_call, "string_last_index", WITH(INT32_MAX)},
    [BUILTIN_SPECULATION] = {gen_query, "speculation_begin"},
    [BUILTIN_STRCHR] = {gen_call, "string_from_character", WITH(false)},
    [BUILTIN_STRJOIN] = {gen_call, "string_join"},
    [BUILTIN_STRLEN] = {gen_call, "string_length"},
    [BUILTIN_STRRCHR] = {gen_call, "string_from_character", WITH(true)},
    [BUILTIN_STRSTR] = {gen_call, "string_from_substring"},
    [BUILTIN_STRTOK] = {gen_call, "string_token"},
    [BUILTIN_STRTOLL] = {gen_call, "number_parse", WITH(10)},
    [BUILTIN_SUBSTR] = {gen_call, "string_slice", WITH(INT32_MAX)},
    [BUILTIN_TOLOWER] = {gen_call, "string_change_case", WITH('A')},
    [BUILTIN_TOUPPER] = {gen_call, "string_change_case", WITH('a')},
    [BUILTIN_EXTRA] = {gen_extra},

    [BUILTIN_STACK] = {gen_kernel_stack, "stack_intern_kernel"},
    [BUILTIN_USTACK] = {gen_user_stack, "stack_user"},
    [BUILTIN_SYM] = {gen_operand},
    [BUILTIN_MOD] = {gen_operand},
    [BUILTIN_USYM] = {gen_user_symbol, "task_current_pid"},
    [BUILTIN_UMOD] = {gen_user_symbol, "task_current_pid"},
    [BUILTIN_UADDR] = {gen_user_symbol, "task_current_pid"},
};

void gen_builtin(struct gen *g, const struct node *node)
{
    const struct row *row = &rows[node->builtin];

    if (row->generate)
        row->generate(g, node, row);
    else
        gen_refuse(g, node, "internal error: this built-in has no generator", "Please report it.");
}
