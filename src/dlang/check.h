/*
 * The checker turns syntax into the tree of tree.h. A function that returns NULL or false has set
 * the error. An inline or a translator's member is expanded by checking its syntax again at each
 * use, so that no node is shared.
 */
#pragma once

#include "base/text.h"
#include "dlang/front_end.h"
#include "dlang/signature.h"
#include "dlang/type_private.h"

enum symbol_kind {
    SYMBOL_TYPE,
    SYMBOL_VARIABLE,
    SYMBOL_ENUMERATOR,
    SYMBOL_INLINE,
    SYMBOL_EXTERN,  /* a kernel symbol, whose type the script gives */
    SYMBOL_ROUTINE, /* a BPF routine that a built-in library declares */
};

struct symbol {
    enum symbol_kind kind;
    const struct type *type;
    struct scope *scope;
    const struct declarator *declarator; /* NULL for a variable that an assignment made */
    struct type_list parameters;
    struct variable *variable;
    int64_t value;
    const struct declarators *siblings; /* of an enumerator */
    struct mention *widenable;          /* of an int variable that may turn out to need 64 bits */
    bool holds_time;                    /* a variable that has been assigned one */
    bool is_defined;                    /* a tag whose body has been seen */
};

struct translator {
    const struct type *output;
    const struct type *input;
    const struct declaration *declaration;
    struct scope *scope;
};

/* A parameter of the inline or translator that is being expanded. */
struct binding {
    const char *name;
    const struct node *value; /* has no operands, so it can be copied */
    const struct binding *next;
};

/* A node whose first operands are keys. Their types are settled only when every use is known. */
struct keyed_use {
    struct node *node;
    const struct type_list *keys;
};

struct checker {
    struct script *script;
    struct arena *arena;
    struct types *types;
    struct error *error;

    struct scope *scope;
    const struct binding *bindings;
    struct clause *clause; /* outside any clause, one with no descriptions */
    unsigned depth;
    size_t expression_count;
    const struct node *widened; /* a variable that needs another type, and so another round */
    bool awaits_array;          /* a clause has read one that only a later clause assigns */
    bool presumes_arrays;       /* such a read makes an array of integers, and no longer fails */

    VECTOR(struct keyed_use) keyed_uses;
    struct nodes aggregation_actions; /* may come before the aggregation is first assigned */
};

/* Sets the error, and yields NULL, which also serves as false. */
#define refuse(checker, place, tag, ...) \
    (place_error(place, (checker)->error, tag, __VA_ARGS__), NULL)
#define advise(checker, ...) (error_fix((checker)->error, __VA_ARGS__), NULL)

/* node.c. None of these fails. */
struct node *node_new(struct checker *, enum node_kind, const struct type *, struct place);
struct node *node_with(struct checker *, struct node *node, struct node *operand);
struct node *node_around(struct checker *, enum node_kind, const struct type *, struct node *);
struct node *node_integer(struct checker *, const struct type *, int64_t value, struct place);
struct node *node_call(struct checker *, enum builtin_id, struct place);
struct node *node_dereference(struct checker *, struct node *pointer);
bool node_is_constant(const struct node *node); /* an integer, and not a pointer */
bool node_is_null(const struct node *node);
bool node_is_action(const struct node *node);
bool node_is_in_user_memory(const struct node *node);
bool node_is_bit_field(const struct node *node);
const struct type *checker_type(struct checker *, char letter); /* see signature.h */

/* convert.c */
bool convert_is_text(const struct type *type); /* can stand for a string */
bool convert_pointers_agree(const struct type *left, const struct type *right);
bool convert_is_implicit(const struct node *node, const struct type *type);
bool convert_is_explicit(const struct node *node, const struct type *type);
struct node *convert(struct checker *, struct node *node, const struct type *type);
struct node *convert_decay(struct checker *, struct node *node); /* an array to a pointer */

/* `type`, but pointing into the traced process if `is_userland` and it is a pointer. */
const struct type *convert_userland(struct checker *, const struct type *type, bool is_userland);

/* fold.c: an operation on operands that have been converted for it. */
struct node *fold_unary(struct checker *, enum operation, const struct type *, struct node *);
struct node *fold_binary(struct checker *, enum operation, const struct type *, struct node *left,
                         struct node *right, struct place);

/* check_name.c. A name that is not found gives true, and NULL in *out. */
bool symbol_find(struct checker *, const char *name, struct symbol **out);
struct symbol *symbol_add(struct checker *, const char *name, struct symbol symbol);
struct symbol *symbol_add_variable(struct checker *, enum variable_scope, const char *name,
                                   const struct type *);
struct node *check_name(struct checker *, const struct syntax *);
bool check_is_bound(const struct checker *, const struct syntax *name);
bool check_is_own_name(const struct checker *, const struct syntax *name);
bool refuse_unknown(struct checker *, struct place, const char *name, bool is_call);

/* check_type.c */
const struct type *check_type(struct checker *, const struct type_syntax *);
const struct type *check_specifiers(struct checker *, struct specifiers *);
bool check_parameters(struct checker *, const struct type_syntax *, struct type_list *out);
bool check_object_type(struct checker *, const struct type *, struct place, const char *name);

/* check_record.c */
const struct type *check_tagged(struct checker *, const struct specifiers *);
/* Raises *alignment to what the attributes on a member or a typedef ask for. */
bool check_alignment(struct checker *, const struct declarator *, uint32_t *alignment);

/* check_declaration.c */
bool check_declaration(struct checker *, struct declaration *);
bool check_library_declaration(struct checker *, struct declaration *);
bool check_new_name(struct checker *, const struct declarator *);

/* check_expression.c */
struct node *check_expression(struct checker *, const struct syntax *); /* may be untranslated */
struct node *check_value(struct checker *, const struct syntax *);
struct node *check_condition(struct checker *, const struct syntax *, const char *tag,
                             const char *what);

/* check_operator.c */
struct node *check_unary(struct checker *, const struct syntax *);
struct node *check_binary(struct checker *, const struct syntax *);
struct node *check_conditional(struct checker *, const struct syntax *);
const struct type *check_common_type(struct checker *, const struct type *, const struct type *);
const struct type *check_promoted(struct checker *, const struct type *);
struct node *check_scaled(struct checker *, struct node *count, const struct type *pointer);
bool check_integer_operands(struct checker *, const struct syntax *, const struct node *left,
                            const struct node *right);
bool refuse_operands(struct checker *, const struct syntax *, const struct node *left,
                     const struct node *right);

/* check_access.c */
struct node *check_index(struct checker *, const struct syntax *);
struct node *check_member(struct checker *, const struct syntax *);
struct node *check_dereference(struct checker *, const struct syntax *);
struct node *check_address(struct checker *, const struct syntax *);

/* check_probe.c */
struct node *check_typed_argument(struct checker *, const struct syntax *);
struct node *check_result(struct checker *, struct place); /* args[1], or else arg1 */
struct node *check_register(struct checker *, const struct syntax *);
struct node *check_kernel_symbol(struct checker *, const char *name, const struct type *,
                                 struct place);

/* check_runtime_value.c */
int check_root_named(struct checker *, const struct syntax *); /* as by retval; else -1 */
bool check_is_runtime_value(struct checker *, const struct syntax *);
struct node *check_runtime_value(struct checker *, const struct syntax *);
struct node *check_text_of(struct checker *, struct node *node);

/* These leave alone whatever is not a runtime's value, and NULL. */
struct node *check_value_as(struct checker *, struct node *node, enum value_use);
void check_compared_values(struct checker *, enum operation, struct node *operands[2]);

/* check_assignment.c */
struct node *check_assignment(struct checker *, const struct syntax *);
struct node *check_update(struct checker *, const struct syntax *);
void check_widen(struct checker *, const struct node *variable); /* to 64 bits, if it may be */
struct node *check_presumed_array(struct checker *, const struct syntax *element); /* of int64_t */

/* check_key.c. The keys are the operands of `index` after the first; it is NULL without any. */
bool check_key_values(struct checker *, const struct syntax *index, struct node *node);
bool check_key_types(struct checker *, struct node *node, struct type_list *keys, const char *label,
                     bool is_declared);
void check_settle_keys(struct checker *);

/* expand.c */
bool expand_definition(struct checker *, const struct symbol *); /* checks an inline, unused */
struct node *expand_inline(struct checker *, const struct symbol *, const struct nodes *arguments,
                           struct place);
bool expand_translator_definition(struct checker *, const struct translator *);
struct node *expand_xlate(struct checker *, struct node *input, const struct type *, struct place);
struct node *expand_member(struct checker *, struct node *untranslated, const char *name,
                           struct place);
struct node *expand_whole(struct checker *, struct node *untranslated);
struct node *expand_into_scratch(struct checker *, struct node *untranslated);

/* check_call.c */
struct node *check_call(struct checker *, const struct syntax *);
struct node *check_symbol_call(struct checker *, const struct symbol *, const struct syntax *,
                               size_t first_argument);
bool refuse_argument(struct checker *, const char *name, size_t index, const char *wanted,
                     const struct node *argument);

/* check_action.c: the rest of the checks on an action, once it is known to be a statement. */
bool check_action(struct checker *, struct node *call);
bool check_aggregation_actions(struct checker *);

/* check_format.c */
bool check_format(struct checker *, struct node *call); /* takes the format off the operands */
bool check_printf(struct checker *, struct node *call);
bool check_printa(struct checker *, const struct node *call);

/* check_aggregation.c */
struct node *check_aggregation_name(struct checker *, const struct syntax *);
bool check_is_aggregating(const struct syntax *statement);
struct node *check_aggregate(struct checker *, const struct syntax *assignment);

/* check_clause.c */
bool check_clause(struct checker *, const struct declaration *);
bool check_is_undefined_name(const struct error *);
void check_note_destructive(struct checker *, struct place);
