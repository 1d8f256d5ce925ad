/*
 * Forgets the stacks that have not come lately, for a caller that knows where all ids are. Once the
 * kernel's record of what it has sent is cleared, each stack that is still in use comes again.
 */
#include "stacks/private.h"

#include <string.h>

#include <bpf/libbpf.h>

enum {
    FUNCTION_GENERATIONS = 8,
    MOST_FUNCTIONS = 1 << 13,
};

struct in_use {
    struct table entries;
    struct table owners;
    struct table files; /* by key */
    struct table strings;
};

size_t stacks_new_count(const struct stacks *stacks)
{
    return stacks->by_id.count - stacks->count_at_generation;
}

void stacks_begin_generation(struct stacks *stacks)
{
    if (!stacks->messages)
        return;
    ring_buffer__consume(stacks->messages);
    memset(stacks->sent, 0, STACK_SENT_SETS * sizeof(*stacks->sent));
    stacks->generation++;
}

void stacks_keep(struct stacks *stacks, uint64_t id)
{
    struct stack *stack = table_get(&stacks->by_id, &id, sizeof(id));

    if (stack)
        stack->generation = stacks->generation;
}

/* One generation is spared, as a program marks a stack as sent only after sending it. */
static bool is_old(const struct stacks *stacks, const struct stack *stack)
{
    return stack->generation + 1 < stacks->generation;
}

static void forget_stacks(struct stacks *stacks, struct in_use *in_use)
{
    struct table kept = {0};

    table_for_each(entry, &stacks->walked)
        ((struct walked_process *)entry->value)->own_stacks.count = 0;
    table_for_each(entry, &stacks->by_id) {
        struct stack *stack = entry->value;

        if (is_old(stacks, stack)) {
            free(stack);
            continue;
        }
        *table_put(&kept, entry->key, entry->key_size) = stack;
        *table_put(&in_use->owners, (const void *)&stack->owner, sizeof(void *)) = stack;
        if (stack->owner && stack->owner->process)
            vector_push(&stack->owner->own_stacks, stack);
        for (size_t i = 0; i < stack->count; i++) {
            *table_put(&in_use->entries, &stack->entries[i], sizeof(*stack->entries)) = stack;
            if (stack->entries[i].kind == STACK_NATIVE)
                *table_put(&in_use->files, &stack->entries[i].address, sizeof(uint64_t)) = stack;
        }
    }
    table_close(&stacks->by_id);
    stacks->by_id = kept;
}

static bool has_owner(const struct in_use *in_use, const struct walked_process *owner)
{
    return table_get(&in_use->owners, (const void *)&owner, sizeof(void *)) != NULL;
}

/* What a language has said of an entry that all processes share, it may not be able to say again.
 */
static bool is_name_needed(const struct in_use *in_use, const struct named_key *key)
{
    if (key->owner && !has_owner(in_use, key->owner))
        return false;
    return (!key->owner && stack_kind_is_language(key->entry.kind)) ||
           table_get(&in_use->entries, &key->entry, sizeof(key->entry));
}

static void use_string(struct in_use *in_use, const char *string)
{
    *table_put(&in_use->strings, (const void *)&string, sizeof(string)) = in_use;
}

static void forget_names(struct stacks *stacks, struct in_use *in_use)
{
    VECTOR(struct table_entry *) unused = {0};

    table_for_each(entry, &stacks->named) {
        const struct named *named = entry->value;
        struct named_key key;

        memcpy(&key, entry->key, sizeof(key));
        if (!is_name_needed(in_use, &key)) {
            vector_push(&unused, entry);
            continue;
        }
        for (size_t i = 0; i < named->count; i++) {
            use_string(in_use, named->frames[i].module);
            use_string(in_use, named->frames[i].function);
            use_string(in_use, named->frames[i].label);
            use_string(in_use, named->frames[i].file);
        }
    }
    vector_for_each(entry, &unused)
        free(table_remove(&stacks->named, (*entry)->key, (*entry)->key_size));
    vector_close(&unused);
}

/* They last longer than addresses, as they are fewer and far dearer to name again. */
static void forget_functions(struct stacks *stacks, struct in_use *in_use)
{
    uint64_t life =
        stacks->functions.count > MOST_FUNCTIONS ? FUNCTION_GENERATIONS / 4 : FUNCTION_GENERATIONS;
    VECTOR(struct table_entry *) unused = {0};

    table_for_each(entry, &stacks->functions) {
        const struct function_names *names = entry->value;

        if (names->generation + life < stacks->generation) {
            vector_push(&unused, entry);
        } else {
            use_string(in_use, names->function);
            use_string(in_use, names->label);
        }
    }
    vector_for_each(entry, &unused)
        free(table_remove(&stacks->functions, (*entry)->key, (*entry)->key_size));
    vector_close(&unused);
}

static void forget_places(struct code_file *file, const struct in_use *in_use)
{
    struct table kept = {0};

    table_for_each(place, &file->places)
        if (table_get(&in_use->entries, place->key, place->key_size))
            *table_put(&kept, place->key, place->key_size) = file;
    table_close(&file->places);
    file->places = kept;
}

static void forget_files(struct stacks *stacks, struct in_use *in_use)
{
    VECTOR(struct code_file *) unused = {0};

    table_for_each(entry, &stacks->files_by_key) {
        struct code_file *file = entry->value;

        forget_places(file, in_use);
        if (file->elf || file->is_loaded || file->is_awaited ||
            table_get(&in_use->files, &file->key, sizeof(file->key)))
            use_string(in_use, file->name);
        else
            vector_push(&unused, file);
    }
    vector_for_each(file, &unused)
        free(table_remove(&stacks->files_by_key, &(*file)->key, sizeof((*file)->key)));
    vector_close(&unused);
}

void stacks_forget_old(struct stacks *stacks)
{
    struct in_use in_use = {0};
    size_t kept = 0;

    forget_stacks(stacks, &in_use);
    forget_names(stacks, &in_use);
    forget_functions(stacks, &in_use);
    forget_files(stacks, &in_use);
    stack_names_sweep(stacks, &in_use.strings);
    vector_for_each(owner, &stacks->retired) {
        if (has_owner(&in_use, *owner))
            stacks->retired.items[kept++] = *owner;
        else
            free(*owner);
    }
    stacks->retired.count = kept;
    stacks->count_at_generation = stacks->by_id.count;
    table_close(&in_use.entries);
    table_close(&in_use.owners);
    table_close(&in_use.files);
    table_close(&in_use.strings);
}
