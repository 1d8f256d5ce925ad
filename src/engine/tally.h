/* The running totals of one aggregation, which outlast the kernel's tables. */
#pragma once

#include "base/arena.h"
#include "base/text.h"
#include "dlang/tree.h"
#include "report/value.h"

struct tally {
    const struct aggregation *aggregation;
    struct scale scale;
    int64_t normal;
    bool has_been_printed; /* by printa(), and so not at the end */

    /* Private. */
    struct value *blanks; /* one for each key */
    size_t state_size;
    struct arena scale_arena;
    struct arena arena; /* of the rows */
    VECTOR(struct tally_row *) rows;
    struct tally_slot *slots;
    size_t slot_count;
    struct text packed;
};

void tally_open(struct tally *tally, const struct aggregation *aggregation);
void tally_close(struct tally *tally);

/* Adds the words of one entry of a kernel table (codegen/layout.h). */
void tally_add(struct tally *tally, const struct value *keys, uint32_t bucket,
               const uint64_t *words);

/* `arena` owns the result, which points into the tally until it next changes. */
struct totals tally_totals(const struct tally *tally, struct arena *arena);

/* clear() keeps the keys. trunc() keeps the `count` largest, or if negative, the smallest. */
void tally_clear(struct tally *tally);
void tally_truncate(struct tally *tally, int64_t count);
