/* Looks through a script for what it reads of a process. */
#include "providers/pid/needs.h"

#include "dlang/script.h"
#include "providers/host.h"
#include "providers/pid/exit_plan.h"

static void survey_builtin(enum builtin_id id, struct needs *needs)
{
    switch (id) {
    case BUILTIN_COPYIN:
    case BUILTIN_COPYINSTR:
    case BUILTIN_COPYINTO:
    case BUILTIN_TRACEMEM:
        needs->memory = true;
        break;
    case BUILTIN_COPYOUT:
    case BUILTIN_COPYOUTSTR:
    case BUILTIN_RAISE:
    case BUILTIN_STOP:
    case BUILTIN_UCALLER:
    case BUILTIN_UREGS:
    case BUILTIN_USTACK:
    case BUILTIN_USTACKDEPTH:
        needs->exact_place = true;
        break;
    default:
        break;
    }
}

static bool uses_stack_argument(const struct node *node)
{
    bool uses = node && node->kind == NODE_ARGUMENT && node->value == PID_STACK_ARGUMENT;

    for (size_t i = 0; node && !uses && i < node->operands.count; i++)
        uses = uses_stack_argument(node_operand(node, i));
    return uses;
}

static bool copies_in(const struct node *node)
{
    return node->kind == NODE_CALL &&
           (node->builtin == BUILTIN_COPYIN || node->builtin == BUILTIN_COPYINSTR ||
            node->builtin == BUILTIN_COPYINTO);
}

static void survey(const struct node *node, struct needs *needs)
{
    if (!node)
        return;
    if (node->kind == NODE_BUILTIN || node->kind == NODE_CALL)
        survey_builtin(node->builtin, needs);
    needs->stack_address |= copies_in(node) && uses_stack_argument(node);
    needs->memory |= node->type && node->type->is_userland;
    for (size_t i = 0; i < node->operands.count; i++)
        survey(node_operand(node, i), needs);
}

struct needs needs_of_clauses(struct host *host, const struct probe *probe)
{
    struct needs needs = {0};
    const struct clause *clause;

    for (size_t i = 0; (clause = host->clause(host, probe, i)); i++) {
        survey(clause->predicate, &needs);
        for (size_t j = 0; j < clause->statements.count; j++)
            survey(clause->statements.items[j], &needs);
    }
    return needs;
}

uint32_t needs_arguments(struct host *host, const struct probe *probe)
{
    uint32_t used_arguments = 0;
    const struct clause *clause;

    for (size_t i = 0; (clause = host->clause(host, probe, i)); i++)
        used_arguments |= clause->used_arguments;
    return used_arguments;
}

void needs_merge(struct needs *into, const struct needs *other)
{
    into->registers |= other->registers;
    into->result |= other->result;
    into->memory |= other->memory;
    into->exact_place |= other->exact_place;
}
