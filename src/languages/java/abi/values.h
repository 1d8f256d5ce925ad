/* What sonde tells the agent of the values that it wants (src/abi/values.h), and hears back. */
#pragma once

#include "abi/timing_keys.h"
#include "abi/values.h"

enum {
    JAVA_MAX_METHODS = 1 << 16, /* for one sonde */
    JAVA_MAX_TIMED = 1 << 14,   /* methods, from the first up, and keys, from the last down */
    JAVA_NESTED_TIMING = JAVA_MAX_TIMED - 1, /* but this one takes the calls that don't count */
    JAVA_PROBE_KINDS = 3,

    /* The roots of paths: those of the entry probe, and then these. */
    JAVA_ROOT_RESULT = VALUE_RECEIVER + 1,
    JAVA_ROOT_EXCEPTION,
    JAVA_ROOTS,

    /* After the script's paths come two for each rule: its value's and its length's. */
    JAVA_MAX_KEY_RULES = TIMING_MAX_KEY_RULES,
    JAVA_PATHS = VALUE_MAX_PATHS + 2 * JAVA_MAX_KEY_RULES,
    JAVA_COMPLAINT_BYTES = 900,
    JAVA_RECENT_ROW_BITS = 9,

    JAVA_PLAIN_COLLECTORS = 3, /* those that have no barrier on loading a strong reference */
};

/* Types are the letters of a descriptor, with L for any object, and 0 for no parameter. */
struct java_signature {
    char parameters[VALUE_MAX_ARGUMENTS];
    char result;
    bool is_static;
};

/* Why a path first led nowhere. */
struct java_complaint {
    bool is_taken;
    bool is_written;
    char text[JAVA_COMPLAINT_BYTES];
};

/* See struct key_rule. */
struct java_key_rule {
    uint16_t most_bytes;
    uint8_t fold;
    uint8_t shared_steps; /* of its two paths, which are taken once */
    bool has_length;
    bool is_constant;
};

static inline unsigned java_key_path(unsigned rule)
{
    return VALUE_MAX_PATHS + 2 * rule;
}

/* All that threads need of a path once its steps have been taken, in few cache lines. */
struct java_route {
    _Alignas(64) uint16_t root; /* these two are the path's */
    uint16_t step_count;
    struct java_key_rule rule; /* sonde's, for the first path of a rule */
    uint32_t generation;       /* of the classes that the hops name */
    uint64_t hops[VALUE_MAX_STEPS];
};

/* Shared by one sonde and the agent. */
struct java_values {
    uint32_t longest_text;
    struct value_path paths[JAVA_PATHS];
    uint64_t used_paths[JAVA_MAX_METHODS][JAVA_PROBE_KINDS]; /* by a method's number */

    struct java_complaint complaints[JAVA_PATHS];
    uint64_t unknown_keys[JAVA_PATHS][RUNTIME_THROUGH_NULL + 1]; /* calls, by what the path gave */
    char constant_keys[JAVA_MAX_KEY_RULES][VALUE_NAME_BYTES];
    struct java_route routes[JAVA_PATHS];
    uint16_t recent_rows[1 << JAVA_RECENT_ROW_BITS]; /* the agent's guesses at keys.slots, which
                                                        fill many pages */
    struct timing_keys keys;
};

/* The parts of libjvm that only values need. All is 0 if this build lacks one of them. */
struct java_value_plan {
    uint64_t load_reference; /* with the collector's barrier; 0 in JDK 8 */
    uint64_t resolve_handle; /* these two are 0 in JDK 8, where native methods have no values */
    uint64_t handle_kind;    /* a JNI function */

    /* Variables. A JVM that is starting has not set them yet. */
    uint64_t uses_plain_collector[JAVA_PLAIN_COLLECTORS]; /* each may be 0 */
    uint64_t narrows_references;
    uint64_t reference_base;
    uint64_t reference_shift;
    uint64_t narrows_classes;
    uint64_t has_compact_headers; /* may be 0 */
    uint64_t class_base;
    uint64_t class_shift;

    /* Offsets in an InstanceKlass. Its fields are an array if it counts them, else a stream. */
    uint64_t class_pool;
    uint64_t class_fields;
    uint64_t class_field_count;

    uint64_t emit_move;
    uint64_t emit_call;

    uint64_t new_types;
    uint64_t tuple_type;
    uint64_t function_type;
    uint64_t int_node;
    uint64_t constant_node;
    uint64_t map_state;
    uint64_t type_int;
    uint64_t type_long;
    uint64_t type_float;
    uint64_t type_double;
    uint64_t type_half;
    uint64_t type_top;
    uint64_t type_object;
};

/* What args[N] or the receiver is at a probe: a root, or JAVA_ROOTS for none. */
static inline unsigned java_root(const struct java_signature *signature, unsigned probe_kind,
                                 unsigned root)
{
    const unsigned at_exit[JAVA_PROBE_KINDS][2] = {
        [1] = {JAVA_ROOTS, JAVA_ROOT_RESULT}, [2] = {JAVA_ROOT_EXCEPTION, JAVA_ROOTS}};

    if (probe_kind != 0)
        return root < 2 ? at_exit[probe_kind][root] : JAVA_ROOTS;
    if (root == VALUE_RECEIVER)
        return signature->is_static ? JAVA_ROOTS : root;
    return root < VALUE_MAX_ARGUMENTS && signature->parameters[root] ? root : JAVA_ROOTS;
}

static inline char java_root_type(const struct java_signature *signature, unsigned root)
{
    if (root < VALUE_MAX_ARGUMENTS)
        return signature->parameters[root];
    return root == JAVA_ROOT_RESULT ? signature->result : 'L';
}

/* A long or a double takes two of the interpreter's slots, and two of C2's locals. */
static inline unsigned java_type_slots(char type)
{
    return type == 'J' || type == 'D' ? 2 : 1;
}

/* Where an argument or the receiver starts among those. */
static inline unsigned java_root_slot(const struct java_signature *signature, unsigned root)
{
    unsigned slot = root != VALUE_RECEIVER && !signature->is_static;

    for (unsigned i = 0; root != VALUE_RECEIVER && i < root; i++)
        slot += java_type_slots(signature->parameters[i]);
    return slot;
}
