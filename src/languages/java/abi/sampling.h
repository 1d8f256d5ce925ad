/*
 * The memory in which the agent tells one sonde of sampled objects, and of their deaths.
 *
 * A thread that allocates puts a weak reference in a free slot, and describes the object in a free
 * cell. sonde empties the cell. At each survey that sonde asks for, the agent marks the slots whose
 * objects have been collected, and sonde frees those.
 */
#pragma once

#include <stdint.h>

enum {
    JAVA_FIRST_SAMPLING_RELEASE = 11,
    JAVA_USUAL_SAMPLE_BYTES = 512 << 10, /* HotSpot's own default */
    JAVA_SAMPLE_FRAMES = 256,
    JAVA_SAMPLE_CLASS_BYTES = 256,
    JAVA_SAMPLE_CELLS = 2048,
    JAVA_SAMPLE_SLOTS = 1 << 20,
};

enum java_cell_state {
    JAVA_CELL_FREE,
    JAVA_CELL_BUSY,
    JAVA_CELL_READY,
};

/* Any other value is a JNI weak reference. */
enum java_slot_state {
    JAVA_SLOT_FREE,
    JAVA_SLOT_DEAD,
};

enum java_sampling_state {
    JAVA_SAMPLING_WAITS, /* for the JVM to start */
    JAVA_SAMPLING_RUNS,
    JAVA_SAMPLING_TAKEN, /* a JVM lets only one agent sample */
    JAVA_SAMPLING_REFUSED,
};

/* As JVMTI has it. */
struct java_sampled_frame {
    uint64_t method_id; /* points to the address of the Method, or to 0 once that is unloaded */
    int64_t bytecode;   /* -1 in a native method */
};

/* A class and its callers. What follows the last frame is no part of it. */
struct java_sampled_stack {
    char class[JAVA_SAMPLE_CLASS_BYTES];                      /* a descriptor, padded with zeros */
    struct java_sampled_frame frames[JAVA_SAMPLE_FRAMES + 1]; /* one more shows that it is cut */
};

struct java_sample_cell {
    uint64_t ticket; /* the order of allocation, from 1 */
    uint64_t size;
    uint64_t handle; /* what was put in the slot */
    uint32_t slot;
    uint32_t sample_bytes;
    uint32_t collections; /* that the JVM had begun */
    int32_t frame_count;
    struct java_sampled_stack stack;
};

struct java_samples {
    uint32_t state;
    uint32_t surveys; /* that are complete */

    /* As the last survey began. */
    uint32_t collections;
    uint32_t sample_bytes;
    int64_t marking_age_ms; /* since a collection last examined the whole heap */
    uint64_t new_threads;   /* since this session began */

    uint64_t last_ticket;
    uint64_t drops;
    uint8_t cell_states[JAVA_SAMPLE_CELLS];
    struct java_sample_cell cells[JAVA_SAMPLE_CELLS];
    uint64_t slots[JAVA_SAMPLE_SLOTS];
};
