/* The options of -x, #pragma D option and setopt(), apart from the compiler's (dlang/script.h). */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/table.h"
#include "report/printer.h"

enum buffer_policy {
    POLICY_SWITCH,
    POLICY_FILL,
    POLICY_RING,
};

enum output_format {
    OUTPUT_TEXT,
    OUTPUT_JSON,
};

#define ALL_CPUS UINT64_MAX

struct options {
    struct print_style style;
    bool allows_destructive;
    bool allows_no_match; /* zdefs */
    bool indents_flow;
    bool shows_error_tags;
    bool shows_verifier_log;
    bool is_verbose;
    bool uses_fast_probes;
    bool forbids_batches;
    bool takes_overrides;
    bool shows_signatures;

    uint64_t buffer_policy;
    uint64_t output_format;
    uint64_t buffer_size; /* 0 until it is set, as are the next two */
    uint64_t aggregation_size;
    uint64_t dynamic_variable_size;
    uint64_t string_size;
    uint64_t scratch_size;
    uint64_t speculation_count;
    uint64_t speculation_size;
    uint64_t print_size;
    uint64_t stack_frames;
    uint64_t ustack_frames;
    uint64_t cpu;
    uint64_t switch_period_ns;
    uint64_t aggregation_period_ns;

    bool is_tracing;    /* only the options that shape output may still change */
    struct table given; /* name to value, as written */
    struct arena arena;
};

void options_open(struct options *options);
void options_close(struct options *options);

/* `value` is NULL for a bare name. The message is DTrace's, and names neither. */
bool options_set(struct options *options, const char *name, const char *value, struct error *error);

/* NULL if it was not given, or is a flag that is off. */
const char *options_given(const struct options *options, const char *name);
