/*
 * What keeps the objects of any heap alive: the shortest path to each from a root, with like paths
 * merged into a tree. The caller knows the objects and their references, and no edge is stored:
 *
 *     holder_search_add(&search, holders_root(holders, "Registry.sessions"), &first_object);
 *     while (holder_search_next(&search, &number, &holder))
 *         for each object that `number` refers to: holder_search_add(&search, holder, &object);
 *
 * An object counts once, for the first path to it, so search from the most telling roots first.
 */
#pragma once

#include "providers/heap/snapshot.h"

#define HOLDERS_NO_STACK UINT64_MAX

/* The objects at the end of one path. */
struct holder {
    const struct holder *parent; /* NULL for a root */
    const char *name;
    size_t index; /* in holders.all, where a parent comes before its children */
    size_t depth;
};

/* Those of them that one stack allocated. In a managed heap, a stack that no snapshot has counted,
 * such as UINT64_MAX, stands for objects that are older than tracking, or were not sampled. */
struct holding {
    const struct holder *holder;
    uint64_t stack;
    struct amount amount;
    bool is_sampled; /* an estimate of objects that other holdings count exactly */
};

/* A zeroed one is empty. It may gather the searches of several processes. */
struct holders {
    VECTOR(const struct holder *) all;
    VECTOR(struct holding *) holdings;
    struct table names;
    struct table owned_names;
    struct table by_path;
    struct table holdings_by_key;
    struct arena arena;
};

struct held_object {
    size_t number;    /* below the search's count of objects */
    const char *step; /* from holders_name: the field that leads to it, or its class or site */
    uint64_t stack;
    struct amount amount; /* zero if it is only on the way */
    bool is_doubtful;     /* its references are followed only when no others are left */
    bool is_leaf;         /* it has none */
};

struct holder_queue {
    VECTOR_OF(struct holder_visit {
        size_t number;
        const struct holder *holder;
    });
    size_t next;
};

struct holder_search {
    struct holders *holders;
    bool *is_reached;
    struct holder_queue sure;
    struct holder_queue doubtful;
};

/* The one escaped copy of a name, which may be untrusted. */
const char *holders_name(struct holders *holders, const char *name);

/* The same, but a step apart from those of other owners: a field is not another class's field. */
const char *holders_name_in(struct holders *holders, const char *owner, const char *name);

const struct holder *holders_root(struct holders *holders, const char *name);

/* For a caller with a queue of its own. A `step` is from holders_name, or NULL to stay. */
const struct holder *holders_step(struct holders *holders, const struct holder *from,
                                  const char *step);
void holders_count(struct holders *holders, const struct holding *more);

void holders_close(struct holders *holders);

void holder_search_open(struct holder_search *search, struct holders *holders, size_t object_count);

/* Does nothing if the object has been reached before. */
void holder_search_add(struct holder_search *search, const struct holder *from,
                       const struct held_object *object);
bool holder_search_next(struct holder_search *search, size_t *number, const struct holder **holder);
void holder_search_close(struct holder_search *search);
