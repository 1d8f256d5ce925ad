/* A breadth-first search that keeps, in place of each object's path, a node of the merged tree. */
#include "providers/heap/holders.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"

enum {
    LONGEST_PATH = 24, /* what lies beyond counts for the last step */
};

const char *holders_name(struct holders *holders, const char *name)
{
    void **slot = table_put_string(&holders->names, name);

    if (!*slot)
        *slot = string_escaped(&holders->arena, name);
    return *slot;
}

const char *holders_name_in(struct holders *holders, const char *owner, const char *name)
{
    const char *key[] = {owner, holders_name(holders, name)};
    void **slot = table_put(&holders->owned_names, (const void *)key, sizeof(key));

    if (!*slot)
        *slot = arena_string(&holders->arena, key[1]);
    return *slot;
}

static const struct holder *child_of(struct holders *holders, const struct holder *parent,
                                     const char *name)
{
    const void *key[] = {parent, name};
    void **slot = table_put(&holders->by_path, (const void *)key, sizeof(key));

    if (!*slot) {
        struct holder child = {parent, name, holders->all.count, parent ? parent->depth + 1 : 0};

        *slot = arena_copy(&holders->arena, &child, sizeof(child));
        vector_push_in(&holders->arena, &holders->all, *slot);
    }
    return *slot;
}

const struct holder *holders_root(struct holders *holders, const char *name)
{
    return child_of(holders, NULL, holders_name(holders, name));
}

/* A step that the path has taken before leads back there, so a list or a tree is one step. */
const struct holder *holders_step(struct holders *holders, const struct holder *from,
                                  const char *step)
{
    if (!step)
        return from;
    for (const struct holder *earlier = from; earlier->parent; earlier = earlier->parent)
        if (earlier->name == step)
            return earlier;
    return from->depth < LONGEST_PATH ? child_of(holders, from, step) : from;
}

void holders_count(struct holders *holders, const struct holding *more)
{
    uint64_t key[] = {more->holder->index, more->stack};
    void **slot = table_put(&holders->holdings_by_key, key, sizeof(key));
    struct holding *holding = *slot;

    if (holding) {
        holding->amount.bytes += more->amount.bytes;
        holding->amount.blocks += more->amount.blocks;
    } else {
        *slot = arena_copy(&holders->arena, more, sizeof(*more));
        vector_push_in(&holders->arena, &holders->holdings, *slot);
    }
}

void holders_close(struct holders *holders)
{
    table_close(&holders->names);
    table_close(&holders->owned_names);
    table_close(&holders->by_path);
    table_close(&holders->holdings_by_key);
    arena_close(&holders->arena);
}

void holder_search_open(struct holder_search *search, struct holders *holders, size_t object_count)
{
    *search = (struct holder_search){holders, memory_alloc(object_count + 1)};
}

void holder_search_add(struct holder_search *search, const struct holder *from,
                       const struct held_object *object)
{
    if (search->is_reached[object->number])
        return;
    search->is_reached[object->number] = true;

    struct holder_queue *queue = object->is_doubtful ? &search->doubtful : &search->sure;
    const struct holder *holder = holders_step(search->holders, from, object->step);

    if (object->amount.blocks > 0)
        holders_count(search->holders, &(struct holding){holder, object->stack, object->amount});
    if (!object->is_leaf)
        vector_push(queue, (struct holder_visit){object->number, holder});
}

bool holder_search_next(struct holder_search *search, size_t *number, const struct holder **holder)
{
    struct holder_queue *queue = search->sure.count ? &search->sure : &search->doubtful;

    if (queue->count == 0)
        return false;
    *number = queue->items[queue->next].number;
    *holder = queue->items[queue->next].holder;
    if (++queue->next == queue->count)
        queue->next = queue->count = 0;
    return true;
}

void holder_search_close(struct holder_search *search)
{
    free(search->is_reached);
    vector_close(&search->sure);
    vector_close(&search->doubtful);
}
