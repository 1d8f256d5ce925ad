/* Clauses and their statements, and the order in which speculations allow actions to come. */
#include "dlang/check.h"

/* What a statement is, as far as the order matters. */
enum step {
    STEP_RECORD = 1 << 0,
    STEP_AGGREGATE = 1 << 1,
    STEP_SPECULATE = 1 << 2,
    STEP_COMMIT = 1 << 3,
    STEP_EXIT = 1 << 4,
    STEP_DESTRUCTIVE = 1 << 5,
};

#define STEP_DATA (STEP_RECORD | STEP_AGGREGATE)

static const struct order_rule {
    unsigned step, after;
    const char *tag, *message;
} order_rules[] = {
    {STEP_COMMIT, STEP_DATA | STEP_SPECULATE, "D_COMM_DREC",
     "commit() cannot follow an action that records data"},
    {STEP_SPECULATE, STEP_SPECULATE, "D_SPEC_SPEC", "speculate() cannot follow speculate()"},
    {STEP_SPECULATE, STEP_COMMIT, "D_SPEC_COMM", "speculate() cannot follow commit()"},
    {STEP_SPECULATE, STEP_DATA, "D_SPEC_DREC",
     "speculate() cannot follow an action that records data"},
    {STEP_AGGREGATE, STEP_COMMIT, "D_AGG_COMM", "an aggregation cannot follow commit()"},
    {STEP_AGGREGATE, STEP_SPECULATE, "D_AGG_SPEC", "an aggregation cannot follow speculate()"},
    {STEP_DESTRUCTIVE, STEP_SPECULATE, "D_ACT_SPEC",
     "a destructive action cannot follow speculate()"},
    {STEP_EXIT, STEP_SPECULATE, "D_EXIT_SPEC", "exit() cannot follow speculate()"},
    {STEP_RECORD, STEP_COMMIT, "D_DREC_COMM", "an action that records data cannot follow commit()"},
};

static bool check_block(struct checker *checker, const struct syntax *block, unsigned *steps,
                        struct nodes *out);

void check_note_destructive(struct checker *checker, struct place place)
{
    if (!(checker->clause->flags & CLAUSE_DESTRUCTIVE))
        checker->clause->destructive_place = place;
    checker->clause->flags |= CLAUSE_DESTRUCTIVE;
}

/* Also notes in the clause what the statement does. */
static unsigned step_of(struct clause *clause, const struct node *statement)
{
    if (statement->kind == NODE_AGGREGATE)
        return STEP_AGGREGATE;
    if (statement->kind != NODE_CALL)
        return 0;

    unsigned flags = signature_of(statement->builtin)->flags;

    if (flags & SIGNATURE_RECORDS)
        clause->flags |= CLAUSE_RECORDS;
    switch (statement->builtin) {
    case BUILTIN_SPECULATE:
        clause->flags |= CLAUSE_SPECULATES;
        return STEP_SPECULATE;
    case BUILTIN_COMMIT:
        return STEP_COMMIT;
    case BUILTIN_DISCARD:
        return 0;
    case BUILTIN_EXIT:
        clause->flags |= CLAUSE_EXITS;
        return STEP_EXIT | STEP_RECORD;
    default:
        return (flags & SIGNATURE_RECORDS ? STEP_RECORD : 0) |
               (flags & SIGNATURE_DESTRUCTIVE ? STEP_DESTRUCTIVE : 0);
    }
}

static bool check_order(struct checker *checker, const struct node *statement, unsigned *steps)
{
    unsigned step = step_of(checker->clause, statement);

    for (size_t i = 0; i < COUNT_OF(order_rules); i++) {
        const struct order_rule *rule = &order_rules[i];

        if ((step & rule->step) && (*steps & rule->after)) {
            place_error(statement->place, checker->error, rule->tag, "%s", rule->message);
            return advise(checker, "give it a clause of its own");
        }
    }
    *steps |= step;
    return true;
}

static struct node *check_expression_statement(struct checker *checker, const struct syntax *syntax)
{
    struct node *node = check_value(checker, syntax);

    if (!node)
        return NULL;
    if (node->translator)
        return refuse(checker, node->place, "D_CG_DYN",
                      "a translated pointer has no value: take a member with ->");
    if (node->kind == NODE_AGGREGATION)
        return refuse(checker, node->place,
                      node->aggregation->value_type || node->value ? "D_AGG_NULL" : "D_IDENT_UNDEF",
                      "@%s needs an aggregating function, as in @%s = count()",
                      node->aggregation->name, node->aggregation->name);
    if (node->kind != NODE_CALL)
        return node;
    switch (signature_of(node->builtin)->class) {
    case CLASS_TRACED_VALUE:
        return node_with(checker, node_call(checker, BUILTIN_TRACE, node->place), node);
    case CLASS_ACTION:
        return check_action(checker, node) ? node : NULL;
    case CLASS_AGGREGATING:
        return refuse(checker, node->place, "D_AGG_FUNC",
                      "%s() must be assigned to an aggregation, as in @name = %s(...)",
                      node->string, node->string);
    default:
        return node;
    }
}

static struct node *check_if(struct checker *checker, const struct syntax *syntax, unsigned *steps)
{
    const struct type *nothing = type_void(checker->types);
    struct node *condition =
        check_condition(checker, syntax_operand(syntax, 0), "D_PRED_SCALAR", "a condition");
    unsigned before = *steps;

    if (!condition)
        return NULL;

    struct node *node = node_around(checker, NODE_IF, nothing, condition);

    for (size_t i = 1; i < syntax->operands.count; i++) {
        struct node *branch = node_new(checker, NODE_SEQUENCE, nothing, syntax->place);
        unsigned branch_steps = before;

        if (!check_block(checker, syntax_operand(syntax, i), &branch_steps, &branch->operands))
            return NULL;
        node_with(checker, node, branch);
        *steps |= branch_steps;
    }
    return node;
}

/* Older scripts choose their statements with constants: VERBOSE ? printf("...") : 1; */
static const struct syntax *chosen_statement(struct checker *checker, const struct syntax *syntax)
{
    while (syntax->kind == SYNTAX_CONDITIONAL) {
        const struct node *condition = check_value(checker, syntax_operand(syntax, 0));

        if (!condition)
            return NULL;
        if (condition->kind != NODE_INTEGER)
            break;
        syntax = syntax_operand(syntax, condition->value ? 1 : 2);
    }
    return syntax;
}

static struct node *check_statement(struct checker *checker, const struct syntax *syntax,
                                    unsigned *steps)
{
    syntax = chosen_statement(checker, syntax);
    if (!syntax)
        return NULL;
    if (syntax->kind == SYNTAX_IF)
        return check_if(checker, syntax, steps);
    return check_is_aggregating(syntax) ? check_aggregate(checker, syntax)
                                        : check_expression_statement(checker, syntax);
}

static bool check_block(struct checker *checker, const struct syntax *block, unsigned *steps,
                        struct nodes *out)
{
    vector_for_each(each, &block->operands) {
        struct node *statement = check_statement(checker, *each, steps);

        if (!statement || !check_order(checker, statement, steps))
            return false;
        vector_push_in(checker->arena, out, statement);
    }
    return true;
}

static bool check_predicate(struct checker *checker, const struct syntax *predicate)
{
    if (predicate)
        checker->clause->predicate =
            check_condition(checker, predicate, "D_PRED_SCALAR", "a predicate");
    return !predicate || checker->clause->predicate;
}

bool check_is_undefined_name(const struct error *error)
{
    return error->tag && string_equals(error->tag, "D_IDENT_UNDEF");
}

/* A predicate may read a variable that only its own clause's statements assign. */
static bool check_parts(struct checker *checker, const struct declaration *declaration)
{
    struct nodes *statements = &checker->clause->statements;
    unsigned steps = 0;

    if (check_predicate(checker, declaration->predicate))
        return check_block(checker, declaration->body, &steps, statements);
    if (!check_is_undefined_name(checker->error))
        return false;
    if (check_block(checker, declaration->body, &steps, statements))
        return check_predicate(checker, declaration->predicate);
    if (check_is_undefined_name(checker->error))
        check_predicate(checker, declaration->predicate); /* its error is the earlier one */
    return false;
}

static bool check_stability(struct checker *checker, const struct clause *clause)
{
    struct stability least = checker->script->front_end->least_stability;
    struct stability stability = clause->stability;

    vector_for_each(description, &clause->descriptions)
        stability = stability_lowest(stability, stability_of_pattern(&description->pattern));
    if (stability_reaches(stability, least))
        return true;
    return refuse(checker, clause->place, "D_ATTR_MIN",
                  "this clause is only %s, and the option amin asks for %s",
                  stability_format(checker->arena, stability),
                  stability_format(checker->arena, least));
}

bool check_clause(struct checker *checker, const struct declaration *declaration)
{
    struct clause *outside = checker->clause;
    struct clause *clause = declaration->clause;

    clause->stability = STABILITY_OF_D;
    if (!declaration->body->operands.count)
        clause->flags |= CLAUSE_DEFAULT_ACTION | CLAUSE_RECORDS;
    checker->clause = clause;

    /* Stability comes first, as it may be the reason for what else is wrong. */
    bool ok = check_stability(checker, clause) && check_parts(checker, declaration) &&
              check_stability(checker, clause);

    checker->clause = outside;
    return ok;
}
