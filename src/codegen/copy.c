/* Reading memory, with a fault for a bad address, and putting values into records and keys. */
#include <string.h>

#include "codegen/gen.h"

void gen_read(struct gen *g, uint32_t size, bool is_user)
{
    struct emitter *e = g->e;
    struct label done = emit_new_label(e);
    bool may_retry = is_user && g->p->is_sleepable;

    emit_move(e, R6, R0);
    emit_move(e, R7, R1);
    if (!is_user && g->generator->uses_scratch) {
        emit_move(e, R2, R6);
        emit_constant(e, R3, size);
        gen_faulting_routine(g, "scratch_check_read");
    }
    for (int attempt = 0; attempt <= may_retry; attempt++) {
        emit_move(e, R1, R7);
        emit_constant(e, R2, size);
        emit_move(e, R3, R6);
        emit_call_helper(e, attempt   ? BPF_FUNC_copy_from_user
                            : is_user ? BPF_FUNC_probe_read_user
                                      : BPF_FUNC_probe_read_kernel);
        if (attempt < may_retry)
            emit_jump_imm(e, BPF_JEQ, R0, 0, done);
    }
    gen_fault_if(g, BPF_JNE, R0, 0, FAULT_BAD_ADDRESS, R6);
    emit_bind(e, done);
}

void gen_read_string(struct gen *g, uint32_t size)
{
    emit_move(g->e, R6, R0);
    emit_constant(g->e, R2, size);
    emit_move(g->e, R3, R6);
    emit_call_helper(g->e, BPF_FUNC_probe_read_kernel_str);
    gen_fault_if(g, BPF_JSLT, R0, 0, FAULT_BAD_ADDRESS, R6);
}

/* Writes whole words, up to the one that holds the NUL. */
void gen_literal(struct gen *g, const char *string, enum reg base, int32_t offset, uint32_t size)
{
    size_t length = strnlen(string, size - 1);

    for (size_t at = 0; at <= length; at += 8) {
        int64_t word = 0;

        memcpy(&word, string + at, MIN(length - at, sizeof(word)));
        emit_constant(g->e, R0, word);
        emit_store(g->e, 8, base, offset + (int32_t)at, R0);
    }
}

void gen_field(struct gen *g, const struct node *value, int32_t offset, uint32_t size, bool is_key)
{
    struct mark mark = gen_mark(g);
    bool is_string = value->type->kind == TYPE_STRING;

    if (is_string && is_key)
        gen_zero(g->e, offset, size);
    else if (is_key && size % 8)
        emit_store_imm(g->e, 8, WORKSPACE, offset + (int32_t)(size / 8 * 8), 0);

    if (value->kind == NODE_STRING) {
        gen_literal(g, value->string, WORKSPACE, offset,
                    MIN(size, g->generator->options.string_size));
    } else if (type_is_by_reference(value->type)) {
        gen_value(g, value);
        emit_offset(g->e, R1, WORKSPACE, offset);
        if (is_string)
            gen_read_string(g, size);
        else
            gen_read(g, size, false);
    } else {
        gen_value(g, value);
        emit_store(g->e, 8, WORKSPACE, offset, R0);
    }
    gen_release(g, mark);
}

void gen_keys(struct gen *g, const struct node *use, const struct fields *keys, int32_t buffer,
              uint32_t size)
{
    if (keys->count > 0) {
        uint32_t used = ALIGN_UP(vector_last(keys).offset + vector_last(keys).size, 8);

        gen_zero(g->e, buffer + (int32_t)used, size - used);
    }
    for (size_t i = 0; i < keys->count; i++) {
        const struct field *key = &keys->items[i];
        int32_t offset = buffer + (int32_t)key->offset;

        if (!key->probe_part) {
            gen_field(g, node_operand(use, i), offset, key->size, true);
            continue;
        }
        /* The consumer merges an aggregation's keys by name. A variable's must match here. */
        if (use->kind == NODE_AGGREGATE) {
            emit_load(g->e, 4, R0, WORKSPACE, IN_WORKSPACE(probe_id));
        } else {
            g->p->uses_probe_names = true;
            emit_constant(g->e, R2, key->probe_part - 1);
            gen_routine(g, "probe_name_hash");
        }
        emit_store(g->e, 8, WORKSPACE, offset, R0);
    }
}
