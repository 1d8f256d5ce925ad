/* The sampled objects of one JVM that are not known to have died, and their stacks. */
#pragma once

#include "languages/java/abi/sampling.h"
#include "languages/java/heap/growth.h"
#include "languages/java/hotspot/hotspot.h"
#include "stacks/stacks.h"

/* With its class. */
struct sampled_stack {
    uint64_t number; /* in snapshots */
    uint64_t first_ns;
    struct deaths deaths;
    size_t sample_count;
    bool has_sources; /* its methods have been read */
    size_t size;
    struct cohorts marked; /* these two are only for samples_count */
    struct cohorts all;
    struct java_sampled_stack content[]; /* only `size` bytes of one */
};

struct sample {
    struct sampled_stack *stack;
    uint64_t handle; /* a JNI weak reference */
    uint64_t size;
    double weight; /* how many objects it stands for */
    uint64_t born_ns;
    uint64_t ticket;
    uint32_t slot;
    uint32_t collections;
    bool has_survived; /* a collection of any kind */
    bool is_dead;
};

/* Set `vm` and `last_number`, and zero the rest. */
struct samples {
    const struct hotspot *vm;
    uint64_t last_number;
    VECTOR_OF(struct sample);
    uint64_t collected_ns; /* what was allocated before has met a collection */
    uint64_t marked_ns;    /* the same, of one that examined the whole heap */
    uint64_t last_dead_ticket;
    uint64_t deaths;
    uint32_t collections;
    struct table stacks; /* by content */
    struct table stacks_by_number;
    struct table sources; /* struct java_source, by method id */
    struct arena arena;
};

/* What a survey says, apart from which samples have died. */
struct survey {
    uint64_t time_ns;
    uint64_t marked_ns;         /* 0 for never */
    uint32_t collections;       /* 0 unless each is over before the program goes on */
    uint32_t false_collections; /* so many of them in a row may have left young objects alone */
};

/* The cell is untrusted, and is sonde's own copy. */
void samples_add(struct samples *samples, const struct java_sample_cell *cell, uint64_t now_ns);

/* For both, set `is_dead` first. A search has just tried to reach every sample from the roots. */
void samples_note_survey(struct samples *samples, const struct survey *survey);
void samples_note_search(struct samples *samples, uint64_t time_ns);

/* Counts and judges the survivors. Returns the bytes of the rest. */
double samples_count(struct samples *samples, pid_t pid, struct snapshot *snapshot);

/* These work after the JVM has gone. The arena owns the names. NULL if it is another JVM's. */
const struct sampled_stack *samples_find_stack(const struct samples *samples, uint64_t number);
void samples_name_stack(const struct samples *samples, const struct sampled_stack *stack,
                        struct arena *arena, struct stack_frames *out);
const char *samples_name_class(const struct sampled_stack *stack, struct arena *arena);

void samples_close(struct samples *samples);
