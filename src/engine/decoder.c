/* Decoding fields (codegen/layout.h). */
#include "engine/decoder.h"

#include <inttypes.h>
#include <string.h>

static uint64_t word_at(const char *bytes)
{
    uint64_t word;

    memcpy(&word, bytes, sizeof(word));
    return word;
}

struct value decoder_blank(const struct type *type)
{
    switch (type ? type->kind : TYPE_VOID) {
    case TYPE_INTEGER:
    case TYPE_POINTER:
        return (struct value){VALUE_INTEGER, type->kind == TYPE_INTEGER && type->is_signed,
                              type_size(type)};
    case TYPE_STRING:
        return (struct value){VALUE_STRING};
    case TYPE_STACK:
    case TYPE_USTACK:
        return (struct value){VALUE_STACK};
    case TYPE_SYM:
    case TYPE_MOD:
    case TYPE_USYM:
    case TYPE_UMOD:
    case TYPE_UADDR:
        return (struct value){VALUE_SYMBOL};
    default:
        return (struct value){VALUE_BYTES};
    }
}

static void describe_address(struct decoder *decoder, enum type_kind kind, pid_t pid,
                             uint64_t address, struct text *out)
{
    decoder->frames.count = 0;
    if (pid < 0)
        stacks_name_kernel_address(decoder->stacks, address, &decoder->frames);
    else
        stacks_name_user_address(decoder->stacks, pid, address, STACK_SYMBOLS, &decoder->frames);

    const struct stack_frame *frame = decoder->frames.items;

    if (!frame->module && !frame->function)
        text_printf(out, "0x%" PRIx64, address);
    else if (kind == TYPE_UADDR)
        stack_frame_describe(frame, out);
    else if (frame->module && (kind == TYPE_MOD || kind == TYPE_UMOD))
        text_append_string(out, frame->module);
    else if (frame->module && frame->function)
        text_printf(out, "%s`%s", frame->module, frame->function);
    else
        stack_frame_label(frame, out);
}

static void read_symbol(struct decoder *decoder, enum type_kind kind, const char *bytes,
                        struct value *value)
{
    bool is_kernel = kind == TYPE_SYM || kind == TYPE_MOD;
    struct text *name = &decoder->scratch;

    value->number = word_at(is_kernel ? bytes : bytes + sizeof(uint64_t));
    text_truncate(name, 0);
    describe_address(decoder, kind, is_kernel ? -1 : (pid_t)word_at(bytes), value->number, name);
    value->bytes =
        ((struct table_entry *)table_put(&decoder->names, name->bytes, name->length))->key;
    value->size = (uint32_t)name->length;
}

static const char *probe_part(const struct decoder *decoder, uint64_t id, unsigned part)
{
    const struct probe *probe = catalog_probe(decoder->catalog, (uint32_t)id);

    if (!probe)
        return "";
    return (const char *[]){probe->provider_name, probe->module, probe->function,
                            probe->name}[part - 1];
}

struct value decoder_read(struct decoder *decoder, const struct field *field, const char *start)
{
    struct value value = decoder_blank(field->type);
    const char *bytes = start + field->offset;

    if (field->probe_part) {
        value.bytes = probe_part(decoder, word_at(bytes), field->probe_part);
        value.size = (uint32_t)strlen(value.bytes);
    } else if (value.kind == VALUE_INTEGER || value.kind == VALUE_STACK) {
        value.number = word_at(bytes);
    } else if (value.kind == VALUE_SYMBOL) {
        read_symbol(decoder, field->type->kind, bytes, &value);
    } else {
        value.bytes = bytes;
        value.size =
            value.kind == VALUE_STRING ? (uint32_t)strnlen(bytes, field->size) : field->size;
    }
    return value;
}

static void name_stack(void *context, uint64_t id, struct text *out)
{
    struct decoder *decoder = context;

    decoder->frames.count = 0;
    stacks_name(decoder->stacks, id, STACK_SYMBOLS, &decoder->frames);
    vector_for_each(frame, &decoder->frames) {
        stack_frame_describe(frame, out);
        text_append_char(out, '\n');
    }
}

static void name_address(void *context, uint64_t address, bool is_user, struct text *out)
{
    struct decoder *decoder = context;

    describe_address(decoder, TYPE_UADDR, is_user ? decoder->target : -1, address, out);
}

struct namer decoder_namer(struct decoder *decoder)
{
    return (struct namer){decoder, name_stack, name_address};
}

void decoder_close(struct decoder *decoder)
{
    table_close(&decoder->names);
    vector_close(&decoder->frames);
    text_close(&decoder->scratch);
}
