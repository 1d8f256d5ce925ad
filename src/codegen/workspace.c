/* Hands out a clause's temporaries, and turns places in the workspace into D's addresses. */
#include "codegen/gen.h"

enum {
    LARGEST_INLINE_ZEROING = 96,
};

struct mark gen_mark(const struct gen *g)
{
    return (struct mark){g->words_used, g->buffers_used};
}

void gen_release(struct gen *g, struct mark mark)
{
    g->words_used = mark.words;
    g->buffers_used = MAX(mark.buffers, g->buffers_pinned);
}

static int32_t take(uint64_t *used, uint64_t *demand, uint32_t start, uint32_t size)
{
    uint64_t offset = start + *used;

    *used += ALIGN_UP((uint64_t)size, 8);
    *demand = MAX(*demand, *used);
    return (int32_t)offset;
}

int32_t gen_new_word(struct gen *g)
{
    /* Words come right after the header, so even a dry run knows that none is at offset 0. */
    return take(&g->words_used, &g->generator->demand.words, sizeof(struct workspace), 8);
}

int32_t gen_new_buffer(struct gen *g, uint32_t size)
{
    return take(&g->buffers_used, &g->generator->demand.buffers, g->generator->space.buffers, size);
}

int32_t gen_save(struct gen *g, enum reg reg)
{
    int32_t word = gen_new_word(g);

    emit_store(g->e, 8, WORKSPACE, word, reg);
    return word;
}

int32_t gen_saved_value(struct gen *g, const struct node *node)
{
    gen_value(g, node);
    return gen_save(g, R0);
}

void gen_restore(struct gen *g, enum reg reg, int32_t word)
{
    emit_load(g->e, 8, reg, WORKSPACE, word);
}

void gen_workspace_address(struct gen *g, enum reg to, int32_t offset)
{
    emit_load(g->e, 8, to, WORKSPACE, IN_WORKSPACE(address));
    emit_offset(g->e, to, to, offset);
}

/* The verifier forgets that a value was a pointer once it has been in a map. */
void gen_address_of_pointer(struct gen *g, enum reg reg)
{
    struct mark mark = gen_mark(g);

    gen_restore(g, reg, gen_save(g, reg));
    gen_release(g, mark);
}

/* `size` is rounded up to whole words, as every place in the workspace is. */
void gen_zero(struct emitter *e, int32_t offset, uint32_t size)
{
    size = ALIGN_UP(size, 8);
    if (size <= LARGEST_INLINE_ZEROING) {
        for (uint32_t at = 0; at < size; at += 8)
            emit_store_imm(e, 8, WORKSPACE, offset + (int32_t)at, 0);
        return;
    }
    /* A read that fails clears its destination, and one from address 0 fails at once. */
    emit_offset(e, R1, WORKSPACE, offset);
    emit_constant(e, R2, size);
    emit_constant(e, R3, 0);
    emit_call_helper(e, BPF_FUNC_probe_read_kernel);
}
