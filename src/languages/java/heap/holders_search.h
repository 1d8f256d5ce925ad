/*
 * A breadth-first search of a Java heap that holds still. holders_roots.c says where it starts.
 * It keeps a bit for each word of the live objects, and the edges of two levels.
 */
#pragma once

#include "arch/thread.h"
#include "languages/java/heap/holders.h"
#include "languages/java/heap/holders_shapes.h"
#include "providers/heap/memory_reader.h"

/* What a later stage leads to counts for it only if no earlier one does. */
enum stage {
    STAGE_NAMED,   /* static fields and threads */
    STAGE_LOADERS, /* classes and their constants */
    STAGE_HANDLES, /* of JNI and of the JVM, which keeps archived objects of unloaded classes */
    STAGE_LOCALS,  /* words on stacks, which may be no references, or stale ones */
    STAGE_LEAVES,  /* those of them that hold nothing, so that a stale word can't take one away */
    STAGE_FINALIZERS,
    STAGES,
};

/* A reference to an object that is yet to be visited. */
struct edge {
    uint64_t object;
    uint32_t from; /* a holder's index */
    uint32_t label;
};

struct edges {
    VECTOR_OF(struct edge);
};

struct search_registers {
    VECTOR_OF(struct thread_registers);
};

struct heap_search {
    struct holders *holders;
    struct java_heap heap;
    struct shapes shapes;
    struct memory_reader reader;
    struct edges roots[STAGES];
    enum stage stage;
    bool has_guessed;    /* the search has been through STAGE_LOCALS */
    uint64_t unreadable; /* references that led to no object, and should have */

    bool follows_forwarding; /* an object that is being moved has its new address in its header */
    uint64_t alignment;
    uint32_t mirror_class; /* offsets in a Class object */
    uint32_t mirror_words;
    uint64_t **reached;
    struct edge waiting[32];
    size_t waiting_count;
    VECTOR(struct shape_loader *) woken; /* whose static fields are not roots yet */
    VECTOR(struct amount) amounts;       /* by holder */
    struct table steps;
    struct table samples; /* by address */
};

bool heap_search_open(struct heap_search *search, const struct hotspot *vm, struct holders *holders,
                      struct error *error);

void heap_search_add_root(struct heap_search *search, enum stage stage, const struct holder *root,
                          uint64_t object);

/* Takes for roots those words of a stack that look like references to objects. */
void heap_search_guess(struct heap_search *search, const struct holder *root, uint64_t word);
void heap_search_guess_range(struct heap_search *search, const struct holder *root, uint64_t start,
                             uint64_t end);

/* Adds those of threads and handles. Classes become roots as their loaders are reached. */
void heap_search_find_roots(struct heap_search *search, const struct search_registers *registers);

/* Adds what the JVM keeps for a loader, such as the other loaders whose classes it has used. */
void heap_search_add_dependencies(struct heap_search *search, const struct shape_loader *loader,
                                  const struct holder *root);

/* Counts all that the roots lead to, and tells the holders of the samples. */
void heap_search_run(struct heap_search *search, struct java_held_samples *samples);

void heap_search_close(struct heap_search *search);
