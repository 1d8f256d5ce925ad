/*
 * The interpreter reaches a method, each bytecode and its unwinding code through pointers, so only
 * data is changed. The return stubs know a traced method by its diverted entry.
 */
#include "languages/java/agent/interpreter.h"

#include "languages/java/agent/machine.h"

enum {
    FIRST_RETURN_BYTECODE = 172,
    RETURN_BYTECODES = 6,
    BYTECODES = 256,
};

/* What the stubs read. They are never cleared, as a thread may linger in a stub. */
void *java_original_entries[JAVA_ENTRY_STUBS];
void *java_original_returns[JAVA_RETURN_STUBS];
void *java_original_unwind;
uint64_t java_entry_offset;

static bool is_diverted;

static void *entry_stub(unsigned kind)
{
    return java_entry_stubs + kind * JAVA_INTERPRETER_STUB_BYTES;
}

static void *return_stub(unsigned index)
{
    return java_return_stubs + index * JAVA_INTERPRETER_STUB_BYTES;
}

/* NULL if this JVM has none. The archived methods of JDK 11 enter through a table of their own. */
static void *ordinary_entry(unsigned kind, bool is_archived)
{
    void **table = (void **)(is_archived ? agent.plan.symbols.archived_entries
                                         : agent.plan.symbols.interpreter_entries);

    return table && kind < agent.plan.entry_kinds ? table[kind] : NULL;
}

static void *entry_behind_stub(unsigned stub)
{
    static const uint8_t kinds[JAVA_ENTRY_STUBS / 2] = {JAVA_ENTRY_PLAIN, JAVA_ENTRY_SYNCHRONIZED,
                                                        JAVA_ENTRY_EMPTY, JAVA_ENTRY_GETTER};

    return ordinary_entry(kinds[stub / 2], stub % 2);
}

static void **return_slot(uint64_t table, unsigned index)
{
    unsigned state = index / RETURN_BYTECODES;

    return (void **)table + state * BYTECODES + FIRST_RETURN_BYTECODE + index % RETURN_BYTECODES;
}

static void replace(void **place, void *old, void *new)
{
    __atomic_compare_exchange_n(place, &old, new, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

/* While a debugger steps, the active table holds other code, which ends in the normal table. */
static void replace_return(unsigned index, void *old, void *new)
{
    replace(return_slot(agent.plan.symbols.normal_dispatch, index), old, new);
    replace(return_slot(agent.plan.symbols.active_dispatch, index), old, new);
}

/* Not before a method needs it: an agent that starts with the JVM is older than the interpreter. */
static void divert_exits(void)
{
    void **unwind = (void **)agent.plan.symbols.interpreter_unwind;

    java_entry_offset = agent.plan.layout.method_interpreter_entry;
    for (unsigned kind = 0; kind < JAVA_ENTRY_STUBS; kind++)
        java_original_entries[kind] = entry_behind_stub(kind);
    for (unsigned i = 0; i < JAVA_RETURN_STUBS; i++) {
        java_original_returns[i] = *return_slot(agent.plan.symbols.normal_dispatch, i);
        replace_return(i, java_original_returns[i], return_stub(i));
    }
    java_original_unwind = *unwind;
    replace(unwind, java_original_unwind, java_unwind_stub);
    is_diverted = true;
}

void interpreter_restore(void)
{
    if (!is_diverted)
        return;
    for (unsigned i = 0; i < JAVA_RETURN_STUBS; i++)
        replace_return(i, return_stub(i), java_original_returns[i]);
    replace((void **)agent.plan.symbols.interpreter_unwind, java_unwind_stub, java_original_unwind);
    is_diverted = false;
}

static void replace_entry(struct method *method, void *old, void *new)
{
    if (!old)
        return;
    replace(&JVM_FIELD(void *, method, method_interpreter_entry), old, new);
    replace(&JVM_FIELD(void *, method, method_entry_from_interpreter), old, new);
}

bool interpreter_builds_frame(const struct method *method)
{
    const void *entry = method_entry(method);

    for (unsigned kind = 0; kind < JAVA_ENTRY_KINDS; kind++)
        if (entry && (entry == ordinary_entry(kind, false) || entry == ordinary_entry(kind, true)))
            return true;
    return (uintptr_t)entry - (uintptr_t)entry_stub(0) <
           JAVA_ENTRY_STUBS * JAVA_INTERPRETER_STUB_BYTES;
}

bool interpreter_divert_method(struct method *method)
{
    if (!interpreter_builds_frame(method))
        return false;
    if (!is_diverted)
        divert_exits();
    for (unsigned kind = 0; kind < JAVA_ENTRY_STUBS; kind++)
        replace_entry(method, entry_behind_stub(kind), entry_stub(kind));
    return true;
}

void interpreter_restore_method(struct method *method)
{
    for (unsigned kind = 0; kind < JAVA_ENTRY_STUBS; kind++)
        replace_entry(method, entry_stub(kind), entry_behind_stub(kind));
}
