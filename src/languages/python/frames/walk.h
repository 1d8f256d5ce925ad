/* For BPF code: what the parts of Python's stack hook share. */
#pragma once

#include "stacks/walk.h"

static __always_inline bool python_read(const void *process, void *to, __u32 size, __u64 address)
{
    (void)process;
    return user_read(to, size, address) == 0;
}

#include "languages/python/cpython/objects.h"

/* The values of the map `python_walks`. */
struct python_walk {
    struct python_reader reader;
    __u64 next_frame;
    __u64 levels_done;
    __u64 has_met_evaluator;

    /* The search for the thread's state. */
    __u64 thread_id;
    __u64 next_interpreter;
    __u64 next_thread;
    __u64 hint_key;
    __u64 thread;

    /* What is needed to take back the frames of an interrupted evaluator. */
    __u64 is_unsure;
    __u64 anchor;
    __u64 first_frame;
    __u64 first_entry;

    /* The parts that were hashed last, which often are the next frame's too. */
    __u64 hashed[PYTHON_PARTS];
    __u64 hashes[PYTHON_PARTS];
    struct python_contents contents[PYTHON_PARTS];
    struct python_piece piece;
};

extern struct map_definition python_walks;

static __always_inline struct python_walk *python_walk_of(struct workspace *space)
{
    if (!space)
        return NULL;

    __u32 slot = space->slot;

    return bpf_map_lookup_elem(&python_walks, &slot);
}

/* Sets next_frame to the current thread's innermost in the next interpreter where it has one. */
ROUTINE python_find_thread(struct workspace *space);

/* Sets hashes[part] and contents[part] for the reader's code. False if that can't be read. */
ROUTINE python_hash_part(struct workspace *space, __u64 part);

/* With each part hashed: sets piece.key, and sends the code if it is new. Returns an entry kind. */
ROUTINE python_send_code(struct workspace *space);
