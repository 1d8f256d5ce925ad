/*
 * A replayed clause runs in order with its provider's probes in its own thread, but not with other
 * threads or other providers, and by then the process's memory has moved on. So it may use only
 * what was recorded, and no variable that those others could see change.
 */
#include "providers/replay/clauses.h"

#include <string.h>

#include "base/text.h"
#include "dlang/script.h"

/* The provider is named with a pid, as in pid123. */
static bool is_on_provider(const struct description *description, const char *name)
{
    const char *provider = description->pattern.provider;

    return description->id == 0 && string_starts_with(provider, name) &&
           provider[strlen(name) + strspn(provider + strlen(name), "0123456789")] == '\0';
}

static bool is_on_begin_or_end(const struct description *description)
{
    return description->id == 0 && (string_equals(description->pattern.name, "BEGIN") ||
                                    string_equals(description->pattern.name, "END"));
}

/* Apart from BEGIN and END. With no provider, only those. */
static bool runs_only(const struct clause *clause, const char *provider)
{
    vector_for_each(description, &clause->descriptions)
        if (!(provider && is_on_provider(description, provider)) &&
            !is_on_begin_or_end(description))
            return false;
    return true;
}

/* Looks for a node in a clause. */
struct search {
    bool (*is_wanted)(const struct node *, const void *context);
    const void *context;
};

static bool node_holds(const struct node *node, const struct search *search)
{
    if (!node)
        return false;
    vector_for_each(operand, &node->operands)
        if (node_holds(*operand, search))
            return true;
    return search->is_wanted(node, search->context);
}

static bool clause_holds(const struct clause *clause, struct search search)
{
    vector_for_each(statement, &clause->statements)
        if (node_holds(*statement, &search))
            return true;
    return node_holds(clause->predicate, &search);
}

static bool is_use(const struct node *node, const void *variable)
{
    return node->kind == NODE_VARIABLE && node->variable == variable;
}

static bool is_write(const struct node *node, const void *variable)
{
    if (node->kind != NODE_ASSIGN && node->kind != NODE_UPDATE)
        return false;
    do
        node = node_operand(node, 0);
    while (node->kind == NODE_MEMBER || node->kind == NODE_INDEX);
    return is_use(node, variable);
}

struct setting {
    const struct script *script;
    const char *provider;
};

static bool is_variable_safe(const struct setting *setting, const struct variable *variable)
{
    bool is_global = variable->scope == SCOPE_GLOBAL;

    if (variable->scope == SCOPE_CLAUSE && variable->keys.count == 0)
        return true;
    vector_for_each(clause, &setting->script->clauses)
        if (!runs_only(*clause, is_global ? NULL : setting->provider) &&
            clause_holds(*clause, (struct search){is_global ? is_write : is_use, variable}))
            return false;
    return true;
}

static const bool is_builtin_safe[BUILTIN_ID_COUNT] = {
    [BUILTIN_CPU] = true,       [BUILTIN_EPID] = true,          [BUILTIN_ID] = true,
    [BUILTIN_PID] = true,       [BUILTIN_PROBEFUNC] = true,     [BUILTIN_PROBEMOD] = true,
    [BUILTIN_PROBENAME] = true, [BUILTIN_PROBEPROV] = true,     [BUILTIN_TID] = true,
    [BUILTIN_TIMESTAMP] = true, [BUILTIN_WALLTIMESTAMP] = true,

    [BUILTIN_HTONL] = true,     [BUILTIN_HTONLL] = true,        [BUILTIN_HTONS] = true,
    [BUILTIN_INDEX] = true,     [BUILTIN_LLTOSTR] = true,       [BUILTIN_RAND] = true,
    [BUILTIN_STRJOIN] = true,   [BUILTIN_STRLEN] = true,        [BUILTIN_STRSTR] = true,
    [BUILTIN_SUBSTR] = true,

    [BUILTIN_PRINTF] = true,    [BUILTIN_TRACE] = true,
};

static bool is_unsafe(const struct node *node, const void *setting)
{
    switch (node->kind) {
    case NODE_BUILTIN:
    case NODE_CALL:
        return !is_builtin_safe[node->builtin];
    case NODE_VARIABLE:
        return !is_variable_safe(setting, node->variable);
    case NODE_CAST:
        return node->conversion == CONVERT_POINTER_TO_STRING;
    default:
        return node->kind == NODE_DEREFERENCE;
    }
}

bool clause_can_be_replayed(const struct script *script, const struct clause *clause,
                            const char *provider)
{
    return !clause_holds(clause, (struct search){is_unsafe, &(struct setting){script, provider}});
}

/* ERROR's clauses run within the firing that faults, and may look at anything. */
bool clauses_allow_replay(const struct script *script)
{
    vector_for_each(clause, &script->clauses)
        vector_for_each(description, &(*clause)->descriptions)
            if (description->id != 0 || (glob_matches(description->pattern.provider, "dtrace") &&
                                         glob_matches(description->pattern.module, "") &&
                                         glob_matches(description->pattern.function, "") &&
                                         glob_matches(description->pattern.name, "ERROR")))
                return false;
    return true;
}
