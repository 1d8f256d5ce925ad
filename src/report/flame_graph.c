/*
 * Merges stacks into a tree, and puts it into flame_graph.html as JSON. The page draws it, and only
 * ever sets names as text.
 */
#include "report/weighted_stacks.h"

#include <string.h>

#include "base/blob.h"
#include "base/memory.h"
#include "languages/language.h"
#include "report/json.h"

#define DATA_MARK "@DATA@"

extern const struct blob embedded_flame_graph_page;

struct name {
    const char *label;
    enum stack_kind kind;
};

struct node {
    uint32_t parent;
    uint32_t name;
    uint64_t weights[2]; /* now, and before */
};

struct tree {
    VECTOR(struct name) names;
    VECTOR(struct node) nodes; /* the root first, and each node after its parent */
    struct table name_indexes;
    struct table node_indexes;
    struct arena arena;
};

static uint32_t name_index(struct tree *tree, const char *label, enum stack_kind kind)
{
    void **index = table_put_string(&tree->name_indexes, label);

    if (!*index) {
        vector_push(&tree->names, (struct name){arena_string(&tree->arena, label), kind});
        *index = (void *)tree->names.count;
    }
    return (uint32_t)((uintptr_t)*index - 1);
}

static uint32_t child_index(struct tree *tree, uint32_t parent, uint32_t name)
{
    uint32_t key[] = {parent, name};
    void **index = table_put(&tree->node_indexes, key, sizeof(key));

    if (!*index) {
        *index = (void *)tree->nodes.count;
        vector_push(&tree->nodes, (struct node){parent, name});
    }
    return (uint32_t)(uintptr_t)*index;
}

static void add_stacks(struct tree *tree, const struct weighted_stacks *stacks, unsigned side)
{
    uint32_t *names = memory_alloc((stacks->frames.count + 1) * sizeof(*names));
    struct text label = {0};

    for (uint32_t i = 0; i < stacks->frames.count; i++) {
        text_truncate(&label, 0);
        weighted_stacks_label(stacks, i, &label);
        names[i] = name_index(tree, text_string(&label), stacks->frames.items[i].kind);
    }
    tree->nodes.items[0].weights[side] = stacks->total;
    for (size_t i = 0; i < stacks->stacks.count; i++) {
        const struct weighted_stack *stack = &stacks->stacks.items[i];
        uint32_t node = 0;

        for (size_t depth = stack->count; depth-- > 0;) {
            node = child_index(tree, node, names[stack->frames[depth]]);
            tree->nodes.items[node].weights[side] += stack->weight;
        }
    }
    text_close(&label);
    free(names);
}

static void write_tree(struct tree *tree, struct json *json)
{
    json_begin_object(json, "hues");
    for_each_language(language)
        json_unsigned(json, language->name, language->hue);
    json_end_object(json);
    json_begin_array(json, "names");
    vector_for_each(name, &tree->names) {
        json_begin_array(json, NULL);
        json_text(json, NULL, name->label);
        json_text(json, NULL, frame_kind_name(name->kind));
        json_end_array(json);
    }
    json_end_array(json);
    json_begin_array(json, "nodes");
    vector_for_each(node, &tree->nodes) {
        json_unsigned(json, NULL, node->parent);
        json_unsigned(json, NULL, node->name);
        json_unsigned(json, NULL, node->weights[0]);
        json_unsigned(json, NULL, node->weights[1]);
    }
    json_end_array(json);
}

void flame_graph_write(const struct weighted_stacks *stacks, const struct weighted_stacks *before,
                       struct text *out)
{
    const char *page = embedded_flame_graph_page.data;
    const char *mark = strstr(page, DATA_MARK);
    struct json json = {.out = out, .for_html = true};
    struct tree tree = {0};

    vector_push(&tree.nodes, (struct node){.name = name_index(&tree, "all", STACK_GROUP)});
    add_stacks(&tree, stacks, 0);
    if (before)
        add_stacks(&tree, before, 1);

    text_append(out, page, (size_t)(mark - page));
    json_begin_object(&json, NULL);
    json_text(&json, "title", stacks->title ? stacks->title : "Flame graph");
    json_text(&json, "unit", weight_unit_name(stacks->unit));
    json_bool(&json, "compares", before != NULL);
    write_tree(&tree, &json);
    json_end_object(&json);
    text_append_string(out, mark + strlen(DATA_MARK));

    vector_close(&tree.names);
    vector_close(&tree.nodes);
    table_close(&tree.name_indexes);
    table_close(&tree.node_indexes);
    arena_close(&tree.arena);
}
