/* From the fields of records and keys to values, and from addresses and stack ids to names. */
#pragma once

#include "codegen/layout.h"
#include "dlang/type.h"
#include "engine/catalog.h"
#include "report/printer.h"
#include "stacks/stacks.h"

struct decoder {
    struct stacks *stacks;
    const struct catalog *catalog;
    pid_t target; /* whose addresses %A names */

    struct table names; /* of symbols; values point at its keys */
    struct stack_frames frames;
    struct text scratch;
};

/* What values of the type are, with everything but their contents. */
struct value decoder_blank(const struct type *type);

/* `start` is that of the record or key. The value points into it, or into the decoder. */
struct value decoder_read(struct decoder *decoder, const struct field *field, const char *start);

struct namer decoder_namer(struct decoder *decoder);
void decoder_close(struct decoder *decoder);
