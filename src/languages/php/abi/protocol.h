/*
 * What sonde and the PHP agent tell each other.
 *
 * sonde publishes the patterns that it looks for. An agent that meets a matching function, often
 * one that has only just been compiled, announces it by name. sonde makes probes of it and answers
 * with what to fire. All processes of a pool share one channel, so each name is asked about once.
 *
 * The agent makes no system call, since a seccomp filter could forbid it at any time. So sonde maps
 * and unmaps its memory, sonde polls the bell, and an agent that waits for an answer spins.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "abi/liveness.h"
#include "abi/recorder_writer.h"
#include "abi/timing_deferral.h"
#include "abi/values.h"
#include "languages/php/abi/traces.h"
#include "languages/php/abi/zend.h"

enum {
    PHP_CLASS_BYTES = 256,
    PHP_FUNCTION_BYTES = 128,
    PHP_PATTERN_LIMIT = 128,
    PHP_ANNOUNCEMENT_LIMIT = 1 << 16,
    PHP_TIMING_LIMIT = 2048,
    PHP_ARGUMENT_COUNT = 10,
    PHP_SESSION_LIMIT = 8,        /* sondes in one process */
    PHP_SESSION_BYTES = 50 << 20, /* private to a process, and mostly untouched */
    PHP_SAVED_HANDLER_LIMIT = 1 << 18,
    PHP_THREAD_LIMIT = 128,
    PHP_THREAD_BYTES = 1 << 20, /* for each, in place of PHP_SESSION_BYTES */
};

static inline uint64_t php_session_bytes(bool is_thread_safe)
{
    return is_thread_safe ? PHP_THREAD_LIMIT * PHP_THREAD_BYTES : PHP_SESSION_BYTES;
}

enum php_event {
    /* Of one function. */
    PHP_ENTRY,
    PHP_RETURN,
    PHP_UNWIND,
    PHP_RESUME,
    PHP_SUSPEND,
    PHP_FUNCTION_EVENTS,

    /* Those of PHP's own DTrace support. */
    PHP_REQUEST_STARTUP = PHP_FUNCTION_EVENTS,
    PHP_REQUEST_SHUTDOWN,
    PHP_COMPILE_FILE_ENTRY,
    PHP_COMPILE_FILE_RETURN,
    PHP_EXCEPTION_THROWN,
    PHP_EXCEPTION_CAUGHT,
    PHP_ERROR,
    PHP_EXECUTE_ENTRY,
    PHP_EXECUTE_RETURN,
    PHP_FUNCTION_ENTRY,
    PHP_FUNCTION_RETURN,

    /* Of PHP_WHOLE_REQUEST, which stands for a function that a request is one call of. */
    PHP_REQUEST_ENTRY,
    PHP_REQUEST_RETURN,
    PHP_REQUEST_UNWIND,
    PHP_EVENTS,
};

#define PHP_WHOLE_REQUEST "whole-request"

/* Whether a path of abi/values.h can start there. */
static inline bool php_event_has_root(enum php_event event, unsigned root)
{
    return event == PHP_ENTRY || (event == PHP_UNWIND && root == 0) ||
           ((event == PHP_RETURN || event == PHP_SUSPEND) && root == 1);
}

#define PHP_EVENT_BIT(event) (UINT32_C(1) << (event))
#define PHP_EXECUTE_EVENTS (PHP_EVENT_BIT(PHP_EXECUTE_ENTRY) | PHP_EVENT_BIT(PHP_EXECUTE_RETURN))
#define PHP_EVERY_CALL_EVENTS \
    (PHP_EXECUTE_EVENTS | PHP_EVENT_BIT(PHP_FUNCTION_ENTRY) | PHP_EVENT_BIT(PHP_FUNCTION_RETURN))
#define PHP_OPLINE_EVENTS (PHP_EVERY_CALL_EVENTS | PHP_EVENT_BIT(PHP_EXCEPTION_CAUGHT))

/*
 * Every event of every sonde fires site_php_event(selector, arguments, &running_fiber, values,
 * deferral). `function` is sonde's number for it, and 0 for the events of no one function.
 * A batched one (abi/batch_writer.h) goes by the selector's lower half instead.
 */
static inline uint64_t php_selector(uint32_t tag, uint32_t function, enum php_event event)
{
    return (uint64_t)tag << 32 | (function * PHP_EVENTS + event);
}

/* A function's name, or a pair of globs. A function outside a class has an empty class. */
struct php_name {
    char class[PHP_CLASS_BYTES];
    char function[PHP_FUNCTION_BYTES];
};

enum php_trait {
    PHP_IS_BUILT_IN = 1 << 0,
    PHP_IS_GENERATOR = 1 << 1,
    PHP_IS_FRAMELESS = 1 << 2,       /* PHP may call it without its handler */
    PHP_RETURNS_A_CONSTANT = 1 << 3, /* and does nothing else, so opcache may drop the call */
    PHP_IS_UNMATCHED = 1 << 4,       /* announced only so that sonde can suggest it */
};

struct php_announcement {
    uint32_t is_written;
    uint32_t is_answered;
    uint32_t traits;
    uint32_t events;
    uint32_t number;
    uint32_t timing; /* index + 1, or 0 */
    uint64_t hash;
    uint64_t used_values[PHP_FUNCTION_EVENTS]; /* a bit for each of the channel's paths */
    struct php_name name;
};

enum php_jit {
    PHP_JIT_NONE, /* it has no buffer */
    PHP_JIT_OFF,  /* but a script may switch it on, in any mode */
    PHP_JIT_FUNCTIONS,
    PHP_JIT_TRACES,
};

/* What an opline of compiled code led to before it was redirected; or a barred function. */
struct php_saved_handler {
    uint64_t opline;
    uint64_t handler;
};

/* Why a path led nowhere, the first time that it named a property which is not there. */
struct php_complaint {
    uint32_t is_claimed;
    uint32_t is_written;
    char text[504];
};

struct php_channel {
    struct liveness liveness;

    /* From sonde. */
    uint32_t is_open; /* set once every process that shares oplines can take a redirect */
    uint32_t is_over;
    uint32_t tag;
    uint32_t generation; /* of the three that follow */
    uint32_t events;
    uint32_t pattern_count;
    uint32_t may_patch;
    uint32_t jit;                  /* an enum php_jit, set before is_open */
    uint16_t joins;                /* one more for each reload */
    uint32_t answer_rounds;        /* shows that sonde is not stuck */
    uint32_t clock_ms;             /* stands still while sonde is suspended */
    uint32_t wants_only_built_ins; /* so what a request includes need not be scanned */
    uint32_t longest_text;         /* that a clause reads of a value */
    struct php_traces traces;      /* set before is_open */
    struct php_name patterns[PHP_PATTERN_LIMIT];
    struct value_path paths[VALUE_MAX_PATHS];

    /* From the agents. These two and all before them outlast sonde; the rest then reads as zeroes.
     */
    uint32_t has_saved_handlers;
    struct php_saved_handler saved[PHP_SAVED_HANDLER_LIMIT]; /* a hash table */
    _Alignas(64) uint32_t bell;
    uint32_t awaits_opening; /* PHP has started, and its first request waits */
    uint32_t went_ahead;     /* it waited in vain, and needs an interrupt */
    uint32_t announcement_count;
    uint32_t started_sessions;
    uint64_t unanswered_calls;
    uint64_t unannounced_functions;
    uint64_t calls_without_memory;
    uint64_t unsuspended_places;
    uint64_t suspended_bystanders; /* functions that are interpreted, though not chosen */
    uint64_t unwrapped_closures;
    struct php_complaint complaints[VALUE_MAX_PATHS];
    uint32_t by_hash[2 * PHP_ANNOUNCEMENT_LIMIT]; /* index + 1 */
    struct php_announcement announcements[PHP_ANNOUNCEMENT_LIMIT];
    struct timing_function timings[]; /* fewer than PHP_TIMING_LIMIT under a limit on memory */
};

/* X(member, exported name, type) for all that the agent uses of PHP. */
#define PHP_IMPORTS(X)                                                                             \
    X(server, sapi_module, char *)                                                                 \
    X(closure_class, zend_ce_closure, struct zend_class **)                                        \
    X(compile_file, zend_compile_file, void *)                                                     \
    X(compile_string, zend_compile_string, void *)                                                 \
    X(error_callback, zend_error_cb, void *)                                                       \
    X(execute_internal, zend_execute_internal, void *)                                             \
    X(interrupt, zend_interrupt_function, void *)                                                  \
    X(post_startup, zend_post_startup_cb, void *)                                                  \
    X(throw_hook, zend_throw_exception_hook, void *)                                               \
    X(has_started, php_get_module_initialized, int (*)(void))                                      \
    X(set_handler, zend_vm_set_opcode_handler, void (*)(struct zend_opline *))                     \
    X(get_user_handler, zend_get_user_opcode_handler, void *(*)(uint8_t))                          \
    X(find_class, zend_lookup_class_ex, struct zend_class *(*)(void *, void *, uint32_t))          \
    X(find_entry, zend_hash_find, struct zend_value *(*)(const struct zend_table *, const void *)) \
    X(format, ap_php_vsnprintf, int (*)(char *, size_t, const char *, __builtin_va_list))

/* These are NULL in a PHP that lacks them. */
#define PHP_OPTIONAL_IMPORTS(X)                                                    \
    X(thread_block, tsrm_get_ls_cache, char *(*)(void))                            \
    X(observe_errors, zend_observer_error_register, void (*)(void *))              \
    X(is_exit, zend_is_unwind_exit, bool (*)(const struct zend_object *))          \
    X(is_instance, instanceof_function_slow, bool (*)(const void *, const void *)) \
    X(is_instance_before_8, instanceof_function, bool (*)(const void *, const void *))

/* sonde fills in the agent's variable `php` before it first calls php_agent_join. */
struct php_engine {
#define PHP_DECLARE_IMPORT(member, name, ...) __typeof__(__VA_ARGS__) member;
    PHP_IMPORTS(PHP_DECLARE_IMPORT)
    PHP_OPTIONAL_IMPORTS(PHP_DECLARE_IMPORT)
#undef PHP_DECLARE_IMPORT
    int (**user_handlers)(struct zend_frame *);
    uint64_t module_start, module_end;
    struct php_globals globals; /* as in a struct php_places */
    struct php_layout layout;
    struct recorder_clock clock;
};

/* What sonde has mapped for a session. php_agent_release(out) hands it back. */
struct php_session_mappings {
    uint64_t channel;
    uint64_t channel_bytes;
    uint64_t memory; /* or 0 */
    uint64_t memory_bytes;
    uint64_t rings; /* a struct recorder_rings, or 0 */
};

/* What php_agent_join(channel, is_muted, channel_bytes, memory, rings) returns. */
enum php_join_result {
    PHP_JOINED,
    PHP_JOINED_BEFORE_STARTUP,
    PHP_HAD_JOINED,
    PHP_HAS_TOO_MANY_TRACERS,
    PHP_HANDLER_TABLE_IS_WRONG,
};

/* What php_agent_prompt(has_whole_tables) returns. */
enum php_prompt_result {
    PHP_PROMPT_DONE,
    PHP_PROMPT_LATER,
    PHP_PROMPT_STAYS_COMPILED, /* done, but code that is running may hide chosen calls */
    PHP_PROMPT_RESULTS,
};
