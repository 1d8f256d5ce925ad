/* A walk over the script that learns what must be known before any code is generated. */
#include <string.h>

#include "codegen/generator.h"

enum {
    TASK_NAME_BYTES = 16,
};

/* A bound on the bytes of a string, with its NUL. Small keys hash faster. */
static uint64_t string_bound(const struct node *node)
{
    if (node->kind == NODE_STRING)
        return strlen(node->string) + 1;
    if (node->kind == NODE_BUILTIN && node->builtin == BUILTIN_EXECNAME)
        return TASK_NAME_BYTES;
    if (node->kind == NODE_BIND)
        return string_bound(node_operand(node, 1));
    if (node->kind == NODE_CONDITIONAL) {
        uint64_t then = string_bound(node_operand(node, 1));
        uint64_t otherwise = string_bound(node_operand(node, 2));

        return MAX(then, otherwise);
    }
    if (node->kind == NODE_CAST && node->conversion == CONVERT_ARRAY_TO_STRING &&
        node_operand(node, 0)->type->count > 0)
        return (uint64_t)node_operand(node, 0)->type->count + 1;
    return UINT32_MAX;
}

uint32_t survey_field_size(const struct generator *generator, const struct node *value)
{
    if (value->type->kind == TYPE_STRING) {
        uint64_t bound = string_bound(value);

        return MIN(bound, generator->options.string_size);
    }
    if (type_is_by_reference(value->type) || value->type->kind == TYPE_FLOAT)
        return type_size(value->type);
    return sizeof(uint64_t);
}

static unsigned probe_part(const struct node *node)
{
    static const enum builtin_id parts[] = {BUILTIN_PROBEPROV, BUILTIN_PROBEMOD, BUILTIN_PROBEFUNC,
                                            BUILTIN_PROBENAME};

    for (unsigned i = 0; node->kind == NODE_BUILTIN && i < COUNT_OF(parts); i++)
        if (node->builtin == parts[i])
            return i + 1;
    return 0;
}

static void widen_keys(struct generator *generator, struct fields *fields,
                       const struct type_list *types, const struct node *use)
{
    for (size_t i = 0; i < types->count; i++) {
        const struct node *key = node_operand(use, i);
        unsigned part = probe_part(key);
        uint32_t size = survey_field_size(generator, key);

        if (fields->count == i)
            vector_push_in(&generator->arena, fields,
                           (struct field){.type = types->items[i], .probe_part = part});
        fields->items[i].size = MAX(fields->items[i].size, size);
        if (fields->items[i].probe_part != part)
            fields->items[i].probe_part = 0;
    }
}

static void note_local(struct generator *generator, struct clause_needs *needs,
                       const struct variable *variable)
{
    vector_for_each(local, &needs->locals)
        if (*local == variable)
            return;
    vector_push_in(&generator->arena, &needs->locals, variable);
}

static void note_builtin(struct generator *generator, struct clause_needs *needs,
                         enum builtin_id id)
{
    needs->context |= id == BUILTIN_STACK || id == BUILTIN_STACKDEPTH || id == BUILTIN_CALLER;
    needs->error_number |= id == BUILTIN_ERRNO;
    needs->scratch |= id == BUILTIN_ALLOCA || id == BUILTIN_COPYIN;
    needs->token |= id == BUILTIN_STRTOK;
    generator->uses_scratch |= needs->scratch;
    generator->uses_vtimestamp |= id == BUILTIN_VTIMESTAMP;
}

static void note_address_taken(struct generator *generator, const struct node *of)
{
    uint32_t offset = generator->globals_size;

    if (of->kind != NODE_STRING)
        return;
    *table_put(&generator->lasting_strings, &of, sizeof(of)) =
        arena_copy(&generator->arena, &offset, sizeof(offset));
    generator->globals_size += ALIGN_UP(survey_field_size(generator, of), 8);
}

static void survey_node(struct generator *generator, struct clause_needs *needs,
                        const struct node *node)
{
    if (node->kind == NODE_VARIABLE) {
        const struct variable *variable = node->variable;

        widen_keys(generator, &generator->homes[variable->index].keys, &variable->keys, node);
        if (variable->scope == SCOPE_CLAUSE && variable->keys.count == 0)
            note_local(generator, needs, variable);
    } else if (node->kind == NODE_AGGREGATE) {
        widen_keys(generator, &generator->aggregations[node->aggregation->index].keys,
                   &node->aggregation->keys, node);
    } else if (node->kind == NODE_BUILTIN || node->kind == NODE_CALL) {
        note_builtin(generator, needs, node->builtin);
    } else if (node->kind == NODE_ADDRESS ||
               (node->kind == NODE_CAST && node->conversion == CONVERT_DECAY)) {
        note_address_taken(generator, node_operand(node, 0));
    }
    vector_for_each(operand, &node->operands)
        if (*operand)
            survey_node(generator, needs, *operand);
}

/* The guide frees scratch memory with each clause, but scripts hand it on in this-> and self->. */
static bool may_keep_scratch(const struct variable *variable)
{
    return variable->scope != SCOPE_GLOBAL && variable->type->kind != TYPE_STRING &&
           type_size(variable->type) >= sizeof(uint64_t);
}

void survey_script(struct generator *generator)
{
    vector_for_each(variable, &generator->script->variables)
        generator->keeps_scratch |= may_keep_scratch(*variable);
    vector_for_each(clause, &generator->script->clauses) {
        struct clause_needs *needs = &generator->needs[(*clause)->index];

        if ((*clause)->predicate)
            survey_node(generator, needs, (*clause)->predicate);
        vector_for_each(statement, &(*clause)->statements)
            survey_node(generator, needs, *statement);
    }
}
