/*
 * Which functions have traces that may hold a chosen one, and how to keep it out of new traces.
 *
 * A trace that takes in a call which is bound at run time first compares the callee with the one
 * that it recorded, so it has the address of that function or of its oplines in its code. So it has
 * of each function that makes a call, since a frame keeps its opline. That leaves only callees that
 * are bound beforehand, which their callers name. An address that can't be placed counts as chosen.
 *
 * The recorder ends a trace at a function that lacks the tracing JIT's flag, which is also how PHP
 * blacklists one. Such a function is "barred" here.
 */
#include "languages/php/agent/state.h"

enum {
    RESERVED_SLOTS = 6, /* for extensions, at the end of a function */
    JIT_DATA_WORDS = 48,
    EXIT_MIN_BYTES = 32,
    EXIT_MAX_BYTES = 64,
    MAY_BE_TRACED = 1 << 16,
    MEMBER_LIMIT = 256,
};

/* The start of a zend_jit_op_array_trace_extension. */
struct jit_data {
    uint32_t number;
    uint32_t flags;
};

/* Its head ends with the distance from an opline to that opline's part, and the parts follow. */
static bool is_jit_data(const uint64_t *words, const void *oplines)
{
    for (unsigned i = 1; i < JIT_DATA_WORDS; i++)
        if (words[i] == (uintptr_t)&words[i + 1] - (uintptr_t)oplines)
            return true;
    return false;
}

static struct jit_data *find_jit_data(const struct php_traces *traces,
                                      const struct zend_function *function)
{
    const uint64_t *end = &ZEND_MEMBER(uint64_t, function, php.layout.function_bytes);

    for (const uint64_t *slot = end - RESERVED_SLOTS; slot < end; slot++)
        if (php_traces_is_cached(traces, *slot, JIT_DATA_WORDS * sizeof(uint64_t)) &&
            is_jit_data((const uint64_t *)*slot, FUNCTION(void *, function, opcodes)))
            return (struct jit_data *)*slot;
    return NULL;
}

void traces_bar(const struct session *session, const struct zend_function *function)
{
    struct jit_data *data = find_jit_data(&session->channel->traces, function);

    if (data && (data->flags & MAY_BE_TRACED) &&
        compiled_save_bar(data, FUNCTION(void *, function, opcodes)))
        __atomic_fetch_and(&data->flags, ~MAY_BE_TRACED, __ATOMIC_SEQ_CST);
}

void traces_unbar(void *jit_data, const void *oplines)
{
    if (is_jit_data(jit_data, oplines)) /* opcache may have been reset since */
        __atomic_fetch_or(&((struct jit_data *)jit_data)->flags, MAY_BE_TRACED, __ATOMIC_SEQ_CST);
}

/* A root with its side traces. */
struct tree {
    struct session *session;
    const struct php_traces *traces;
    struct trace_graph *graph;
    const struct zend_function *members[MEMBER_LIMIT]; /* that of the root comes first */
    unsigned member_count;
    bool is_doubtful;
};

static const struct zend_trace *trace_at(const struct php_traces *traces, uint32_t id)
{
    return (const struct zend_trace *)(traces->table + id * traces->trace_bytes);
}

static bool is_in_member(const struct tree *tree, uint64_t opline)
{
    for (unsigned i = tree->member_count; i-- > 0;)
        if (opline - FUNCTION(uint64_t, tree->members[i], opcodes) <
            FUNCTION(uint32_t, tree->members[i], last) * sizeof(struct zend_opline))
            return true;
    return false;
}

static void add_if_function(struct tree *tree, uint64_t address)
{
    const struct zend_function *function = (const struct zend_function *)address;

    if (!php_traces_is_cached(tree->traces, address, php.layout.function_bytes) ||
        function->type != FUNCTION_IN_PHP)
        return;
    for (unsigned i = 0; i < tree->member_count; i++)
        if (tree->members[i] == function)
            return;
    if (!find_jit_data(tree->traces, function))
        return;
    if (tree->member_count == MEMBER_LIMIT)
        tree->is_doubtful = true;
    else
        tree->members[tree->member_count++] = function;
}

static void place_if_opline(struct tree *tree, uint64_t address)
{
    if (!php_traces_is_cached(tree->traces, address, sizeof(struct zend_opline)))
        return;

    uint64_t handler = *(const uint64_t *)address;

    if (handler - php.module_start < php.module_end - php.module_start ||
        php_traces_is_code(tree->traces, handler, 1))
        tree->is_doubtful |= !is_in_member(tree, address);
}

typedef void address_visitor(struct tree *tree, uint64_t address);

static void visit_addresses(struct tree *tree, uint64_t start, uint64_t bytes, unsigned step,
                            address_visitor *visit)
{
    uint64_t cache_start = tree->traces->cache_start;
    uint64_t cache_bytes = tree->traces->buffer_start - cache_start;

    for (uint64_t at = 0, word; at + sizeof(word) <= bytes; at += step) {
        __builtin_memcpy(&word, (const char *)start + at, sizeof(word));
        if (word - cache_start < cache_bytes || (word = machine_relative_address(start + at, word)))
            visit(tree, word);
    }
}

/* The exits name their functions. Their size varies, but the stack map, if any, follows them. */
static void visit_trace(struct tree *tree, const struct zend_trace *trace, address_visitor *visit)
{
    uint64_t exit_bytes = trace->stack_map - trace->exits;

    if (exit_bytes > (uint64_t)trace->exit_count * EXIT_MAX_BYTES)
        exit_bytes = (uint64_t)trace->exit_count * EXIT_MIN_BYTES;
    if (php_traces_is_cached(tree->traces, trace->exits, exit_bytes))
        visit_addresses(tree, trace->exits, exit_bytes, sizeof(uint64_t), visit);
    visit_addresses(tree, trace->code, trace->code_bytes, 1, visit);
    if (trace->link) {
        visit(tree, trace_at(tree->traces, trace->link)->function);
        visit(tree, trace_at(tree->traces, trace->link)->opline);
    }
}

static void visit_tree(struct tree *tree, const struct zend_trace *root, address_visitor *visit)
{
    uint32_t left = root->side_count + 1;

    for (uint32_t id = root->id; left > 0 && id < tree->graph->trace_count; id++) {
        if (trace_at(tree->traces, id)->root == root->id) {
            visit_trace(tree, trace_at(tree->traces, id), visit);
            left--;
        }
    }
}

/* Its own, or the free one that it would take. */
static struct trace_node *find_node(struct trace_graph *graph, const struct zend_function *function)
{
    uint64_t oplines = FUNCTION(uint64_t, function, opcodes);
    size_t slot = hash_address(oplines) % TRACE_NODE_SLOTS;

    while (graph->nodes[slot].oplines && graph->nodes[slot].oplines != oplines)
        slot = (slot + 1) % TRACE_NODE_SLOTS;
    return &graph->nodes[slot];
}

/* The copies of a trait's method share its oplines, under names of their own. */
static uint16_t add_node(struct tree *tree, const struct zend_function *function)
{
    struct trace_node *node = find_node(tree->graph, function);

    if (!node->oplines) {
        node->oplines = FUNCTION(uint64_t, function, opcodes);
        node->may_hold_chosen = compiled_may_bind_chosen(tree->session, function);
        tree->graph->node_count++;
    }
    node->may_hold_chosen |= scan_is_wanted(tree->session, function) ||
                             (function->scope && (function->scope->flags & CLASS_IS_TRAIT));
    return node - tree->graph->nodes;
}

static bool add_tree(struct tree *tree, const struct zend_trace *root)
{
    struct trace_graph *graph = tree->graph;

    tree->member_count = 0;
    tree->is_doubtful = false;
    add_if_function(tree, root->function);
    if (!is_in_member(tree, root->opline))
        return false;
    visit_tree(tree, root, add_if_function);
    visit_tree(tree, root, place_if_opline);
    if (graph->node_count + tree->member_count > TRACE_NODE_SLOTS / 4 * 3 ||
        graph->edge_count + tree->member_count > TRACE_EDGE_LIMIT)
        return false;

    uint16_t home = add_node(tree, tree->members[0]);

    graph->nodes[home].may_hold_chosen |= tree->is_doubtful;
    for (unsigned i = 1; i < tree->member_count; i++)
        graph->edges[graph->edge_count++] =
            (struct trace_edge){home, add_node(tree, tree->members[i])};
    return true;
}

static void spread(struct trace_graph *graph)
{
    for (bool has_spread = true; has_spread;) {
        has_spread = false;
        for (uint32_t i = 0; i < graph->edge_count; i++) {
            bool *of_home = &graph->nodes[graph->edges[i].home].may_hold_chosen;

            if (!*of_home && graph->nodes[graph->edges[i].member].may_hold_chosen)
                *of_home = has_spread = true;
        }
    }
}

static bool build_graph(struct session *session, struct trace_graph *graph)
{
    const struct php_traces traces = session->channel->traces;
    struct tree tree = {session, &traces, graph};

    if (graph->trace_count > PHP_TRACE_LIMIT ||
        !php_traces_is_cached(&traces, traces.table, graph->trace_count * traces.trace_bytes))
        return false;
    for (uint32_t id = 1; id < graph->trace_count; id++)
        if (!php_traces_is_sound(&traces, trace_at(&traces, id), id))
            return false;
    graph->node_count = graph->edge_count = 0;
    __builtin_memset(graph->nodes, 0, sizeof(graph->nodes));
    for (uint32_t id = 1; id < graph->trace_count; id++)
        if (trace_at(&traces, id)->root == id && !add_tree(&tree, trace_at(&traces, id)))
            return false;
    spread(graph);
    return true;
}

bool traces_may_hold_chosen(struct session *session, const struct zend_function *function)
{
    struct trace_graph *graph = &session->memory->trace_graph;
    const struct zend_trace *head = trace_at(&session->channel->traces, 0);
    uint32_t count = head ? __atomic_load_n(&head->id, __ATOMIC_ACQUIRE) : 0;

    if (graph->trace_count != count || graph->choice != compiled_choice(session)) {
        graph->trace_count = count;
        graph->choice = compiled_choice(session);
        graph->is_whole = build_graph(session, graph);
    }
    return !graph->is_whole || find_node(graph, function)->may_hold_chosen;
}
