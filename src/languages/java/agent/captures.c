/*
 * C1 never inlines a traced method, so the calling convention holds at both of its ends, and a stub
 * is called there. In C2 each value becomes the argument of a leaf call, wherever the method is
 * inlined. No safepoint lies between those calls and the probe, so no object moves meanwhile.
 */
#include "languages/java/agent/captures.h"

#include "languages/java/agent/machine.h"
#include "languages/java/agent/objects.h"
#include "languages/java/agent/values.h"

/* In C2's classes, which the JVM does not describe. They are the same in every tested release. */
enum {
    KIT_VALUES = 32,   /* GraphKit::_gvn */
    KIT_MAP = 40,      /* GraphKit::_map */
    NODE_INPUTS = 8,   /* Node::_in */
    STATE_LOCALS = 12, /* JVMState::_locoff */
    FIRST_PARAMETER = 5,
    LEAF_READING_ALL_MEMORY = 0, /* else C2 would delay or drop the stores to what is read */
    ROOT_BITS = 5,
};

_Static_assert(JAVA_ROOTS + ROOT_BITS <= 32, "a root and a set of them make one int");

typedef void move_function(long assembler, long to_register, uint64_t value);
typedef void call_function(long assembler, long to_register);
typedef void **new_types_function(int count);
typedef void *tuple_function(int count, void **types);
typedef void *pair_function(void *, void *);
typedef void *int_node_function(void *values, int number);
typedef void *state_function(void *map);
typedef void *runtime_call_function(long kit, int flags, void *type, void *function,
                                    const char *name, long memory_type, void *, void *, void *,
                                    void *, void *, void *, void *, void *);

bool captures_replace_c1_probes(const struct traced *traced)
{
    return traced->roots & ~(1U << JAVA_ROOT_EXCEPTION);
}

static void emit_stub_call(const struct translation *translation, const char *stub)
{
    move_function *move = VALUE_PLAN(move_function, emit_move);

    move(translation->assembler, JAVA_STUB_METHOD_REGISTER, (uintptr_t)translation->method);
    move(translation->assembler, JAVA_STUB_TARGET_REGISTER, (uintptr_t)stub);
    VALUE_PLAN(call_function, emit_call)(translation->assembler, JAVA_STUB_TARGET_REGISTER);
}

static struct translation *calling_stubs(void)
{
    struct thread *thread = threads_current();

    return thread && thread->translation.calls_stubs ? &thread->translation : NULL;
}

/* build_frame(this, frame_bytes, ...) */
long captures_hook_c1_frame(ANY_PARAMETERS)
{
    struct translation *translation = calling_stubs();

    if (translation) {
        translation->assembler = a0;
        translation->frame_bytes = (int)a1;
        translation->has_new_frame = true;
    }
    return ORIGINAL(any_function, C1_FRAME)(ANY_ARGUMENTS);
}

/* Not in build_frame: the JVM finds the entry barrier by its distance from the end of that code. */
long captures_hook_c1_operation(ANY_PARAMETERS)
{
    long result = ORIGINAL(any_function, C1_OPERATION)(ANY_ARGUMENTS);
    struct translation *translation = calling_stubs();

    if (translation && translation->has_new_frame && !translation->starts_in_loop) {
        translation->has_new_frame = false;
        VALUE_PLAN(move_function, emit_move)
        (translation->assembler, JAVA_STUB_FRAME_REGISTER, translation->frame_bytes);
        emit_stub_call(translation, java_c1_entry_stub);
    }
    return result;
}

long captures_hook_c1_return(ANY_PARAMETERS)
{
    const struct translation *translation = calling_stubs();

    if (translation)
        emit_stub_call(translation, java_c1_return_stub);
    return ORIGINAL(any_function, C1_RETURN_CODE)(ANY_ARGUMENTS);
}

static long note_outcome(long node)
{
    struct thread *thread = threads_current();

    if (thread)
        thread->translation.outcome = (void *)node;
    return node;
}

/* return_current(this, value) */
long captures_hook_c2_return(ANY_PARAMETERS)
{
    note_outcome(a1);
    return ORIGINAL(any_function, C2_RETURN)(ANY_ARGUMENTS);
}

/* use_exception_state, which gives the exception that is leaving the method. */
long captures_hook_c2_exception(ANY_PARAMETERS)
{
    return note_outcome(ORIGINAL(any_function, C2_EXCEPTION)(ANY_ARGUMENTS));
}

static EVERY_CALL void capture_word(unsigned which, uint64_t word)
{
    values_prefetch();

    struct thread *thread = threads_current();

    if (thread) {
        thread->captured[which % (1 << ROOT_BITS)] = word;
        thread->captured_roots = which >> ROOT_BITS;
    }
}

/* A float is in the lower half of the same register. */
static void capture_real(unsigned which, double real)
{
    uint64_t word;

    __builtin_memcpy(&word, &real, sizeof(word));
    capture_word(which, word);
}

static void *c2_type(char type)
{
    const struct java_value_plan *plan = &agent.plan.values;

    return *(void **)(type == 'L'   ? plan->type_object
                      : type == 'J' ? plan->type_long
                      : type == 'F' ? plan->type_float
                      : type == 'D' ? plan->type_double
                                    : plan->type_int);
}

static void add_capture(long kit, unsigned which, char type, void *node, long memory_type)
{
    new_types_function *new_types = VALUE_PLAN(new_types_function, new_types);
    tuple_function *tuple = VALUE_PLAN(tuple_function, tuple_type);
    void *values = FIELD(void *, kit, KIT_VALUES);
    void **types = new_types(3);
    void *second_half = NULL;

    types[FIRST_PARAMETER] = c2_type('I');
    types[FIRST_PARAMETER + 1] = c2_type(type);
    types[FIRST_PARAMETER + 2] = *VALUE_PLAN(void *, type_half);
    if (java_type_slots(type) == 2)
        second_half =
            VALUE_PLAN(pair_function, constant_node)(values, *VALUE_PLAN(void *, type_top));

    void *parameters = tuple(FIRST_PARAMETER + 1 + (int)java_type_slots(type), types);
    void *function_type =
        VALUE_PLAN(pair_function, function_type)(parameters, tuple(FIRST_PARAMETER, new_types(0)));

    ORIGINAL(runtime_call_function, C2_PROBE)
    (kit, LEAF_READING_ALL_MEMORY, function_type,
     type == 'F' || type == 'D' ? (void *)capture_real : (void *)capture_word, "sonde", memory_type,
     VALUE_PLAN(int_node_function, int_node)(values, (int)which), node, second_half, NULL, NULL,
     NULL, NULL, NULL);
}

static void *local_node(long kit, unsigned slot)
{
    void *map = FIELD(void *, kit, KIT_MAP);
    int first = FIELD(int, VALUE_PLAN(state_function, map_state)(map), STATE_LOCALS);

    return FIELD(void **, map, NODE_INPUTS)[first + slot];
}

bool captures_add_c2_calls(const struct thread *thread, long kit, enum java_site site,
                           long memory_type)
{
    const unsigned of_site[] = {[JAVA_SITE_ENTRY] = (1U << JAVA_ROOT_RESULT) - 1,
                                [JAVA_SITE_RETURN] = 1U << JAVA_ROOT_RESULT,
                                [JAVA_SITE_UNWIND] = 1U << JAVA_ROOT_EXCEPTION};
    const struct translation *translation = &thread->translation;
    const struct traced *traced = methods_find(translation->method);
    const struct java_signature signature = traced->signature;
    unsigned roots = traced->roots & of_site[site];

    if (site == JAVA_SITE_RETURN && signature.result == 'V')
        return false;
    for (unsigned rest = roots; rest; rest &= rest - 1) {
        unsigned root = __builtin_ctz(rest);

        add_capture(kit, roots << ROOT_BITS | root, java_root_type(&signature, root),
                    site == JAVA_SITE_ENTRY ? local_node(kit, java_root_slot(&signature, root))
                                            : translation->outcome,
                    memory_type);
    }
    return roots != 0;
}
