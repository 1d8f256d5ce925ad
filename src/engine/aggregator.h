/*
 * Moves aggregations out of the kernel. Programs update one generation of tables; to drain, the
 * aggregator points them at the other, waits for firings under way, and empties the first.
 */
#pragma once

#include "codegen/codegen.h"
#include "dlang/script.h"
#include "engine/control.h"
#include "engine/decoder.h"
#include "engine/maps.h"
#include "engine/tally.h"

/* The caller fills in what is borrowed. A zeroed one may be closed. */
struct aggregator {
    const struct generator *generator;
    const struct maps *maps;
    const struct control *control;
    struct decoder *decoder;

    VECTOR(struct tally) tallies; /* by the aggregation's index */
    uint64_t drained_ns;          /* all firings that began before this time have been drained */
    uint64_t entry_count;         /* drained so far */
    struct fence fence;
    struct value *keys;
};

void aggregator_open(struct aggregator *aggregator, const struct script *script);
void aggregator_close(struct aggregator *aggregator);

bool aggregator_drain(struct aggregator *aggregator, struct error *error);

/* Whether a table may soon be full. */
bool aggregator_is_crowded(const struct aggregator *aggregator);

/* Whether keys have been added since the last drain. */
bool aggregator_has_news(const struct aggregator *aggregator);

struct tally *aggregator_find(const struct aggregator *aggregator, const char *name);
