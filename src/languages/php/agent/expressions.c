/*
 * From PHP 8.5, a constant expression can hold a closure. No table lists its code: it hangs in the
 * expression's syntax tree, which is evaluated when the constant, default or attribute is first
 * used.
 */
#include "languages/php/agent/state.h"

static void scan_tree(struct session *session, const struct zend_tree *tree)
{
    if (!tree)
        return;

    bool is_list = tree->kind & TREE_IS_LIST;
    uint32_t count =
        is_list ? (uint32_t)(uintptr_t)tree->children[0] : tree->kind >> TREE_COUNT_SHIFT;

    if (tree->kind == TREE_CLOSURE)
        scan_function(session, tree->children[0]);
    for (uint32_t i = 0; i < count; i++)
        scan_tree(session, tree->children[is_list + i]);
}

static void scan_value(struct session *session, const struct zend_value *value)
{
    if ((uint8_t)value->type_info == ZEND_TYPE_EXPRESSION)
        scan_tree(session, &ZEND_MEMBER(struct zend_tree, value->pointer, sizeof(uint64_t)));
}

/* NULL for a hole. */
static void *entry_at(const struct zend_table *table, uint32_t index)
{
    const struct zend_value *value = table->flags & TABLE_IS_PACKED
                                         ? (const struct zend_value *)table->buckets + index
                                         : &table->buckets[index].value;

    return (uint8_t)value->type_info == php.layout.pointer_type ? value->pointer : NULL;
}

static void scan_attributes(struct session *session, const void *owner, size_t offset)
{
    const struct zend_table *table = ZEND_MEMBER(struct zend_table *, owner, offset);

    for (uint32_t i = 0; table && i < table->used; i++) {
        const struct zend_attribute *attribute = entry_at(table, i);

        for (uint32_t j = 0; attribute && j < attribute->argument_count; j++)
            scan_value(session, &attribute->arguments[j].value);
    }
}

/* A parameter's default, or the value in a `const` statement, is an opline's second operand. */
void expressions_scan_function(struct session *session, const struct zend_function *function)
{
    const struct zend_opline *opline = FUNCTION(struct zend_opline *, function, opcodes);
    const struct zend_opline *end = function->name ? oplines_first_opline(function)
                                                   : opline + FUNCTION(uint32_t, function, last);

    for (; end && opline < end; opline++)
        if (opline->operand2_type == OPERAND_CONSTANT)
            scan_value(session, &ZEND_MEMBER(struct zend_value, opline, opline->operand2));
    scan_attributes(session, function, ZEND_FUNCTION_ATTRIBUTES);
}

void expressions_scan_class(struct session *session, const struct zend_class *class)
{
    if (class->type == CLASS_BUILT_IN)
        return;
    for (uint32_t i = 0; i < class->default_count; i++)
        scan_value(session, &class->defaults[i]);
    for (uint32_t i = 0; i < class->static_default_count; i++)
        scan_value(session, &class->static_defaults[i]);
    for (uint32_t i = 0; i < class->properties.used; i++)
        if (entry_at(&class->properties, i))
            scan_attributes(session, entry_at(&class->properties, i), ZEND_MEMBER_ATTRIBUTES);
    for (uint32_t i = 0; i < class->constants.used; i++) {
        const struct zend_value *constant = entry_at(&class->constants, i);

        if (constant) {
            scan_value(session, constant);
            scan_attributes(session, constant, ZEND_MEMBER_ATTRIBUTES);
        }
    }
    scan_attributes(session, class, php.layout.class_attributes);
}
