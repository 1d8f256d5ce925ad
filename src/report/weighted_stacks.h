/* Stacks that each carry a weight: what a profile or a leak report is made of, and its formats. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "abi/stacks.h"
#include "base/error.h"
#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "base/vector.h"

enum weight_unit {
    WEIGHT_UNKNOWN, /* folded stacks don't say */
    WEIGHT_SAMPLES,
    WEIGHT_MICROSECONDS,
    WEIGHT_BYTES,
    WEIGHT_DESCRIPTORS,
    WEIGHT_MILLIONTHS, /* of an unknown unit, where folded stacks have fractions */
};

enum {
    WEIGHT_ONE = 1000000, /* in millionths */
};

/* Its strings hold no control characters. */
struct weighted_frame {
    const char *function;
    const char *module; /* or NULL */
    const char *file;   /* or NULL */
    unsigned line;
    enum stack_kind kind;
    const char *label; /* a literal. In pprof this group is the value of that label, and no frame */
};

struct frame_indexes {
    VECTOR_OF(uint32_t);
};

struct weighted_stack {
    const uint32_t *frames; /* indexes, innermost first */
    size_t count;
    uint64_t weight;
};

/* A zeroed one is empty. Its owner sets the fields before `frames`. */
struct weighted_stacks {
    const char *title;
    enum weight_unit unit;
    uint64_t period_ns; /* between samples */
    uint64_t duration_ns;
    bool shows_lines;  /* folded stacks and flame graphs tell the lines of a function apart */
    const char *doubt; /* why the weights may be on the wrong frames, or NULL */

    /* Of a pprof profile that is read. */
    const char *wanted_type; /* which of each sample's values to take; NULL for the usual one */
    const char *sample_type; /* which was taken */
    bool has_other_types;

    const char *caveat;     /* what a saved file lacks, or NULL */
    uint64_t began_wall_ns; /* since 1970, or 0 */

    VECTOR(struct weighted_frame) frames;
    VECTOR(struct weighted_stack) stacks;
    uint64_t total;
    struct table frame_indexes; /* its keys hold the frames' strings */
    struct table stack_indexes; /* and these the stacks' frames */
    struct text key;            /* the last that was looked up */
    struct arena arena;
};

/* The frame's index. Its strings are copied. */
uint32_t weighted_stacks_frame(struct weighted_stacks *stacks, const struct weighted_frame *frame);

/* The same for a frame of `from`. `copies` starts empty, and holds until either is limited. */
uint32_t weighted_stacks_copy_frame(struct weighted_stacks *to, const struct weighted_stacks *from,
                                    uint32_t frame, struct frame_indexes *copies);

/* Adds to the weight of an equal stack, if there is one. */
void weighted_stacks_add(struct weighted_stacks *stacks, const uint32_t *frames, size_t count,
                         uint64_t weight);

/* The index of an equal stack, which is added without weight if there is none. */
size_t weighted_stacks_find(struct weighted_stacks *stacks, const uint32_t *frames, size_t count);
void weighted_stacks_scale(struct weighted_stacks *stacks, long double factor);

/* The outermost frame of what is in a runtime's own heap. It takes the language's name. */
#define MANAGED_HEAP_FRAME "[%s heap]"

#define RARE_STACKS "[rare stacks]"

/*
 * If there are more than `most`, the lighter ones get one frame, RARE_STACKS, for all their
 * callers. The total stays. The title must not be in the arena. Returns whether there were.
 */
bool weighted_stacks_limit(struct weighted_stacks *stacks, size_t most);

void weighted_stacks_close(struct weighted_stacks *stacks);

/* "function", or "function (file:line)" if lines are shown and known. */
void weighted_stacks_label(const struct weighted_stacks *stacks, uint32_t frame, struct text *out);

struct units_label weight_format(enum weight_unit unit, uint64_t weight);
const char *weight_unit_name(enum weight_unit unit);
const char *frame_kind_name(enum stack_kind kind);

/* "outer;inner weight", a line for each stack, sorted. */
void folded_write(const struct weighted_stacks *stacks, struct text *out);

/* One HTML page that needs nothing else. With `before`, it is coloured by what has changed. */
void flame_graph_write(const struct weighted_stacks *stacks, const struct weighted_stacks *before,
                       struct text *out);

void pprof_write(const struct weighted_stacks *stacks, struct text *out); /* gzipped */
void stacks_json_write(const struct weighted_stacks *stacks, struct text *out);

/* Reads folded stacks, pprof, or the JSON of a profile or of a leak report. They are untrusted. */
bool saved_stacks_read(const char *bytes, size_t size, struct weighted_stacks *out,
                       struct error *error);
