/*
 * What sonde and the Java agent say to each other, over a socket that keeps message boundaries.
 *
 *     sonde                       agent
 *     PLAN                        READY or REFUSED
 *     WATCH ..., TIMING, VALUES, RINGS
 *     METHODS ..., COMMIT         DONE
 *                                 LINKED: a watched class has appeared, and its thread waits
 *     METHODS ..., RELEASE
 *     STOP                        DONE
 *
 * A session that samples the heap (sampling.h) sends SAMPLE in place of PLAN, and then SURVEY again
 * and again. The answers to those are in shared memory.
 *
 * The end of the socket means STOP, so a killed sonde is cleaned up after like any other. An agent
 * only ever talks to the build of sonde that embeds it.
 */
#pragma once

#include <stdint.h>

#include "abi/recorder_writer.h"
#include "languages/java/abi/layout.h"
#include "languages/java/abi/limits.h"
#include "languages/java/abi/names.h"
#include "languages/java/abi/sampling.h"
#include "languages/java/abi/values.h"

/* In the folder that sonde names in the agent's options. */
#define JAVA_AGENT_FILE "sonde-java.so"
#define JAVA_SOCKET_FILE "socket"

enum {
    JAVA_MAX_REFERENCES = 128,
    JAVA_METHODS_IN_A_REQUEST = 128,
    JAVA_COMPILATIONS_IN_A_REQUEST = 32,
    JAVA_RENEWAL_PERIOD_MS = 250,
    JAVA_HOLD_LIMIT_MS = 3000,
    JAVA_WARM_COMPILATIONS = 2000, /* a JVM that has made fewer soon makes them all again */
};

#define JAVA_TIMING_BYTES (JAVA_MAX_TIMED * sizeof(struct timing_function))

/* Calls within libjvm that the agent diverts, and addresses that C1 puts into compiled code. */
enum java_hook {
    JAVA_HOOK_COMPILATION_FLAGS,
    JAVA_HOOK_C1_COMPILE,
    JAVA_HOOK_C1_INLINE,
    JAVA_HOOK_C1_ENTRY,
    JAVA_HOOK_C1_RETURN,
    JAVA_HOOK_C1_UNWIND,
    JAVA_HOOK_C2_PARSE,
    JAVA_HOOK_C2_CALL,
    JAVA_HOOK_C2_INTRINSIC,
    JAVA_HOOK_C2_UNWIND,
    JAVA_HOOK_C2_PROBE,
    JAVA_HOOK_C2_KILL_LOCALS,
    JAVA_HOOK_INSTALL_CODE,
    JAVA_HOOK_LINK_METHOD,
    JAVA_HOOK_BIND_NATIVE,
    JAVA_HOOK_REGISTER_NATIVE,
    JAVA_HOOK_SAFEPOINT,
    JAVA_HOOK_MARK,
    JAVA_HOOK_MARK_IN_SCOPE,
    JAVA_HOOK_MARK_ALL,

    /* The rest are only for values. */
    JAVA_HOOK_C1_FRAME,
    JAVA_HOOK_C1_OPERATION,
    JAVA_HOOK_C1_RETURN_CODE,
    JAVA_HOOK_C1_UNWIND_CODE,
    JAVA_HOOK_C2_RETURN,
    JAVA_HOOK_C2_EXCEPTION,
    JAVA_HOOK_IN_VM,
    JAVA_HOOKS,
};

/* The operand of an instruction that names a hook's function. */
struct java_reference {
    uint64_t address;
    uint64_t hook;
};

/* Addresses in libjvm. Those that only some releases have may be 0. */
struct java_symbols {
    uint64_t force_safepoint;
    uint64_t deoptimize_all;
    uint64_t current_thread;
    uint64_t for_each_class;
    uint64_t fail_compilation;
    uint64_t lock;
    uint64_t unlock;
    uint64_t wait;
    uint64_t idle_monitor;
    uint64_t unbound_native;
    uint64_t virtual_thread;
    uint64_t platform_thread;
    uint64_t thread_id_offset;
    uint64_t phase;
    uint64_t marking_age;
    uint64_t options;
    uint64_t option_count;
    uint64_t redefinitions;
    uint64_t records_dependencies;
    uint64_t has_all_dependencies;
    uint64_t describes_every_instruction;
    uint64_t compilations;
    uint64_t largest_inlined;
    uint64_t interprets;
    uint64_t bytecode_lengths;
    uint64_t bytecode_length; /* a function, for those whose length varies */
    uint64_t standard_bytecodes;
    uint64_t for_each_blob;
    uint64_t code_lock;
    uint64_t lock_in_place; /* without stopping for a safepoint */
    uint64_t interpreter_entries;
    uint64_t archived_entries;
    uint64_t normal_dispatch;
    uint64_t active_dispatch;
    uint64_t interpreter_unwind;
};

/* All that the agent knows about its JVM. sonde has checked it against the binary. */
struct java_plan {
    uint32_t release;
    uint32_t operation_slot; /* of VM_Operation::doit in its vtable */
    uint32_t entry_kinds;
    uint32_t reference_count;
    struct java_layout layout;
    struct java_symbols symbols;
    struct java_value_plan values;
    uint64_t originals[JAVA_HOOKS];
    struct java_reference references[JAVA_MAX_REFERENCES];
};

/* Sampling changes no code, so it needs less. */
struct java_sampling_plan {
    struct java_symbols symbols;
    uint64_t heap_variable;
    uint64_t collections_offset; /* in the heap, where the count of full ones comes next */
    uint64_t old_g1_flag; /* 0 from JDK 17. Before, G1's marking_age is that of any collection */
};

/* Each session has one site of each kind. The first three get a method's number, its caller, its
 * values and a struct deferral. */
enum java_site {
    JAVA_SITE_ENTRY,
    JAVA_SITE_RETURN,
    JAVA_SITE_UNWIND,
    JAVA_SITE_CARRIER, /* once for each carrier, with the address of its virtual thread's id */
    JAVA_SITE_BATCH,   /* a recorder_site, whose tag is 0 */
};

/* For abi/batch_writer.h. */
static inline uint32_t java_probe_number(uint32_t method_number, enum java_site kind)
{
    return method_number * JAVA_PROBE_KINDS + kind;
}

/* What is wanted of a method. */
enum java_use {
    JAVA_USE_ENTRY = 1 << JAVA_SITE_ENTRY,
    JAVA_USE_RETURN = 1 << JAVA_SITE_RETURN,
    JAVA_USE_UNWIND = 1 << JAVA_SITE_UNWIND,
    JAVA_USE_CARRIER = 1 << JAVA_SITE_CARRIER, /* it mounts or unmounts a virtual thread */
    JAVA_USE_TIME = 1 << JAVA_SITE_KINDS,
    JAVA_USE_VALUES = JAVA_USE_TIME << 1, /* see used_paths */
    JAVA_USE_KEY = JAVA_USE_TIME << 2,    /* it is timed by its key_rule */
    JAVA_USE_FOLD = JAVA_USE_TIME << 3,   /* which folds, as it is of requests or queries */
};

struct java_interest {
    uint16_t number;
    uint8_t key_rule;
    uint8_t key_root; /* if the key is just that object, or is a folded path; else JAVA_ROOTS */
    uint16_t timing;  /* index among the shared struct timing_functions */
    uint16_t uses;
};

struct java_method_request {
    uint64_t class_hash;
    uint64_t hash;
    struct java_interest interest;
    uint32_t roots;                  /* a bit for each that its paths start at */
    struct java_signature signature; /* with JAVA_USE_VALUES or JAVA_USE_KEY */
};

/* Classes that sonde wants to see before they run. */
struct java_watch {
    char class_pattern[JAVA_NAME_BYTES];
    char method_pattern[JAVA_NAME_BYTES];
    uint32_t is_exact;        /* then the class need not declare the method, and subtypes count */
    uint32_t takes_overrides; /* those of a class that is not abstract, too */
};

enum java_request_kind {
    JAVA_REQUEST_PLAN,
    JAVA_REQUEST_WATCH,
    JAVA_REQUEST_TIMING, /* carries the descriptor of JAVA_MAX_TIMED struct timing_functions */
    JAVA_REQUEST_VALUES, /* the same, of a struct java_values */
    JAVA_REQUEST_RINGS,  /* the same, of a struct recorder_rings. It comes with the clock */
    JAVA_REQUEST_METHODS,
    JAVA_REQUEST_COMMIT,  /* trace the methods, though they may be running or compiled */
    JAVA_REQUEST_RELEASE, /* trace the methods, all of waiting classes, and let those go */
    JAVA_REQUEST_RENEW,   /* discard these compilations, as far as the pace allows. No answer */
    JAVA_REQUEST_SAMPLE,  /* carries the descriptor of a struct java_samples */
    JAVA_REQUEST_SURVEY,
    JAVA_REQUEST_STOP,
};

struct java_request {
    uint32_t kind;
    uint32_t count;  /* of methods or compilations */
    uint64_t ticket; /* release this one and all before it */
    union {
        struct java_plan plan;
        struct java_watch watch;
        struct recorder_clock clock;
        int32_t compilations[JAVA_COMPILATIONS_IN_A_REQUEST];
        struct java_sampling_plan sampling;
        uint32_t sample_bytes; /* SURVEY: the mean distance between samples from now on */
        struct java_method_request methods[JAVA_METHODS_IN_A_REQUEST];
    };
};

enum java_event_kind {
    JAVA_EVENT_READY,
    JAVA_EVENT_REFUSED,
    JAVA_EVENT_DONE,
    JAVA_EVENT_LINKED,
    JAVA_EVENT_LATE,    /* some classes could not wait for sonde: look for them */
    JAVA_EVENT_RENEWED, /* may_miss_calls has ended */
};

enum java_refusal {
    JAVA_REFUSAL_BUSY,    /* every session is taken */
    JAVA_REFUSAL_CHANGED, /* libjvm's code is not what its file holds */
    JAVA_REFUSAL_SYSTEM,  /* see error_number */
    JAVA_REFUSAL_THREAD,  /* the JVM would not take the agent's thread */
};

enum java_loss {
    JAVA_LOSS_LATE_CLASS,
    JAVA_LOSS_METHOD,    /* a table was full, or the interpreter has a shortcut for it */
    JAVA_LOSS_CALL,      /* there was no memory to remember it */
    JAVA_LOSS_ABANDONED, /* a call whose end was noticed only when its caller ended */
    JAVA_LOSSES,
};

struct java_event {
    uint32_t kind;
    uint32_t session; /* READY */
    uint32_t refusal;
    int32_t error_number;
    uint64_t may_miss_calls; /* in any event: code from before the first attach may hide some */
    uint64_t address;        /* READY: of the sites. LINKED: of the class */
    uint64_t ticket;
    uint64_t losses[JAVA_LOSSES];
};
