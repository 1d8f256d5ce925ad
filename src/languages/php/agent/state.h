/*
 * The parts of the PHP agent, and what they share.
 *
 *     sessions.c   which sondes are tracing this process
 *     threads.c    which of its threads is running
 *     hooks.c      PHP's function pointers: requests, compiling, exceptions and errors
 *     scan.c       finds the functions that PHP has loaded
 *     expressions.c  and the closures in their constant expressions
 *     functions.c  names them, and asks sonde about them
 *     oplines.c    sends their first and last oplines through the VM's user opcode handler
 *     compiled.c   keeps the JIT's code from passing those by
 *     traces.c     tells which of the tracing JIT's code would
 *     built_ins.c  wraps the handlers of functions that are written in C
 *     calls.c      pairs entries with exits, and fires and times them
 *     values.c     finds the arguments, properties and elements that clauses read
 *     texts.c      spells numbers
 *
 * Each thread has sessions of its own, and what threads share changes under one lock. Only
 * php_agent_join and php_agent_release may interrupt a thread, at any instruction.
 */
#pragma once

#include "abi/batch_writer.h"
#include "agents/common/agent.h"
#include "languages/php/abi/protocol.h"

enum {
    KNOWN_FUNCTION_SLOTS = 1 << 15,
    SCREENED_SLOTS = 1 << 15,
    TRACE_NODE_SLOTS = 1 << 13,
    TRACE_EDGE_LIMIT = 1 << 16,
    CALL_BUCKETS = 1 << 12,
    CALL_LIMIT = 3 << 18,
    VALUE_TEXT_BYTES = 32,
    KEEPING_CALLS = 64,
    KEPT_WORDS = 256,
};

struct known_function {
    uint64_t key;                          /* 0 if the slot is free */
    struct php_announcement *announcement; /* NULL if no pattern matches it */
};

/* A call that has been entered and not left. */
struct call {
    const struct zend_frame *frame;
    struct call *next;          /* in its bucket, or among the free ones */
    struct call *older, *newer; /* among the open ones */
    void *fiber;
    uint64_t start_ticks;
    uint32_t events;
    uint32_t announcement; /* its index */
    union {
        uint32_t line;        /* for PHP_EVERY_CALL_EVENTS */
        uint32_t entry_event; /* of a deferred call, which has none of those */
    };
    uint16_t timing;      /* index + 1, or 0 */
    bool is_built_in : 1; /* its zend_function may be freed before it returns */
    bool has_lost_frame : 1;
    bool is_deferred : 1;
};

/* The functions that traces run through. An edge leads from that of a root to another of them. */
struct trace_graph {
    uint32_t trace_count;
    uint32_t choice;
    uint32_t node_count;
    uint32_t edge_count;
    bool is_whole;
    struct trace_node {
        uint64_t oplines; /* 0 if the slot is free */
        bool may_hold_chosen;
    } nodes[TRACE_NODE_SLOTS];
    struct trace_edge {
        uint16_t home, member;
    } edges[TRACE_EDGE_LIMIT];
};

/* Whether a function may itself call a chosen built-in. */
struct screened_function {
    uint64_t oplines;
    uint32_t choice;
    bool calls_chosen;
};

struct session_memory {
    struct runtime_value values[VALUE_MAX_PATHS];
    char value_texts[VALUE_MAX_PATHS][VALUE_TEXT_BYTES];
    uint64_t kept[KEEPING_CALLS][KEPT_WORDS]; /* the values of the first of `calls`, if deferred */
    struct call *buckets[CALL_BUCKETS];
    struct known_function functions[KNOWN_FUNCTION_SLOTS];
    struct call calls[CALL_LIMIT];

    /* For the JIT, which is refused in a thread-safe PHP. */
    struct trace_graph trace_graph;
    struct screened_function screened[SCREENED_SLOTS];
};

_Static_assert(sizeof(struct session_memory) <= PHP_SESSION_BYTES, "sonde maps too little");
_Static_assert(offsetof(struct session_memory, calls) < PHP_THREAD_BYTES / 3 * 2, "as above");

enum session_state {
    SESSION_FREE,
    SESSION_JOINED, /* waits for a moment at which PHP's tables are whole */
    SESSION_ACTIVE,
    SESSION_ENDED, /* waits for a sonde to take its mappings back */
};

struct session {
    enum session_state state;
    struct php_channel *channel;
    bool is_muted; /* the process is not traced, but shares oplines with one that is */
    bool joined_before_startup;
    size_t channel_bytes;
    struct session_memory *mapped_memory;
    uint16_t join; /* the channel's count of them, when this one was made */
    struct batch_channel batches;
    struct batch_writer writer;

    struct session_memory *memory; /* NULL unless this process fires events */
    uint32_t generation;
    uint32_t events;
    uint32_t pattern_count;
    uint32_t shard_index;
    bool announces_everything; /* in its first request */
    bool is_exiting;
    bool has_fatal_error; /* in this request */
    bool has_news;
    bool has_timed_out;
    uint32_t answer_rounds_at_timeout;
    size_t known_function_count;
    size_t calls_made;
    size_t call_limit; /* a thread has only the start of a struct session_memory */
    struct call *newest_call;
    struct call *free_calls;
    struct deferring_thread deferring;
    struct deferral deferral; /* zeroes, except while a call's exit fires */
};

extern struct php_engine php;

/* A row for each thread. The last is for all those that find no other, and has no memory. */
extern struct session sessions[PHP_THREAD_LIMIT + 1][PHP_SESSION_LIMIT];
extern unsigned session_slots_used;

unsigned threads_row(void); /* of the running thread, in a thread-safe PHP */

/* Never for php_agent_join or php_agent_release, since the holder may be stopped. */
void threads_lock(void);
void threads_unlock(void);

/* The running thread's globals, given one of php.globals. */
static inline char *globals_at(uint64_t place)
{
    return php.thread_block ? php.thread_block() + *(size_t *)place : (char *)place;
}

#define COMPILER(type, offset) ZEND_MEMBER(type, globals_at(php.globals.compiler), offset)
#define REQUEST(type, offset) ZEND_MEMBER(type, globals_at(php.globals.sapi), offset)
#define EXECUTOR(type, member) \
    ZEND_MEMBER(type, globals_at(php.globals.executor), php.layout.member)
#define FUNCTION(type, function, member) ZEND_MEMBER(type, function, php.layout.member)
#define FUNCTION_TABLE COMPILER(struct zend_table *, ZEND_COMPILER_FUNCTION_TABLE)
#define CLASS_TABLE COMPILER(struct zend_table *, ZEND_COMPILER_CLASS_TABLE)

static inline uint32_t hash_address(uint64_t address)
{
    return address * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

/* PHP 7 leaves by longjmp instead. */
static inline bool is_exit(const struct zend_object *exception)
{
    return php.is_exit && php.is_exit(exception);
}

static inline bool channel_has_ended(const struct php_channel *channel)
{
    return sonde_has_gone(&channel->liveness) ||
           __atomic_load_n(&channel->is_over, __ATOMIC_RELAXED);
}

/* A session's mappings are only used inside for_each_session, and stay while this is not 0. */
extern volatile unsigned session_loop_depth;

static inline struct session *sessions_begin_loop(void)
{
    if (php.thread_block) {
        __atomic_fetch_add(&session_loop_depth, 1, __ATOMIC_SEQ_CST);
        return sessions[threads_row()];
    }
    session_loop_depth++;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    return sessions[0];
}

static inline void sessions_end_loop(struct session **unused)
{
    (void)unused;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (php.thread_block)
        __atomic_fetch_sub(&session_loop_depth, 1, __ATOMIC_SEQ_CST);
    else
        session_loop_depth--;
}

#define for_each_session(item)                                                                     \
    for (struct session * (item)                                                                   \
                              __attribute__((cleanup(sessions_end_loop))) = sessions_begin_loop(), \
                              *item##_row = (item);                                                \
         (item) < item##_row + session_slots_used; (item)++)

static inline bool session_is_under_way(const struct session *session)
{
    return session->state == SESSION_JOINED || session->state == SESSION_ACTIVE;
}

static inline bool session_is_tracing(const struct session *session)
{
    return session->memory && !channel_has_ended(session->channel);
}

/* Lets go of sondes that have ended. Returns whether any is left. */
bool sessions_reap(void);

/* Also starts those that have joined. Only for moments at which PHP's tables are whole. */
void sessions_update(void);

/* sonde itself is calling that, with the thread perhaps in the middle of compiled code. */
extern bool sessions_are_prompted;

void session_ring(struct session *session);

/* Waits a bounded time for sonde to set a word. Returns whether it did. */
bool session_await(struct session *session, uint32_t *word);

/* The word that names the logical thread. It is NULL outside a fiber. */
void **running_fiber(void);

void session_fire(struct session *session, uint32_t function, enum php_event event,
                  const uint64_t arguments[PHP_ARGUMENT_COUNT]);

/* Points one of PHP's function pointers at ours, and keeps what it held. */
struct hook {
    void **place; /* NULL unless installed */
    void *previous;
};

void hook_install(struct hook *hook, void *place, void *ours);
void hook_remove(struct hook *hook, void *ours); /* stays if another hook now leads to it */

void hooks_install_triggers(void);
bool hooks_are_lost(void); /* PHP has been loaded afresh */
void hooks_await_startup(void);
void hooks_install(void);
void hooks_remove(void);

void scan_everything(struct session *session);
bool scan_is_wanted(struct session *session, const struct zend_function *function);

/* Whether a running function will go on in compiled code that hides chosen calls. */
bool scan_stays_compiled(struct session *session);

/* `code` has been compiled, and the newest entries of both tables came with it. */
void scan_compiled(struct session *session, struct zend_function *code, uint32_t new_functions,
                   uint32_t new_classes);

void scan_function(struct session *session, struct zend_function *function);

/* These scan the closures in constant expressions. */
void expressions_scan_function(struct session *session, const struct zend_function *function);
void expressions_scan_class(struct session *session, const struct zend_class *class);

/* Whether some pattern matches. A NULL class is any, and an empty one is none. */
bool functions_match(const struct session *session, const char *class, const char *function);

/* Whether some pattern might match a method of the class, or a closure inside one. */
bool functions_may_match_in(const struct session *session, const struct zend_class *class);

/* Announces the function if a pattern matches it, and returns whether one does. */
bool functions_consider(struct session *session, const struct zend_function *function);

/* For a function that is being called: sonde's answer, or NULL if there is nothing to do. */
const struct php_announcement *functions_answer(struct session *session,
                                                const struct zend_function *function);

void functions_forget(struct session *session);

bool oplines_arm(void); /* false if php.user_handlers is not that table */
void oplines_patch(struct zend_opline *opline);
bool oplines_is_redirect(const struct zend_opline *opline);
void oplines_restore(struct zend_opline *opline, const void *handler); /* if it is a redirect */
void oplines_patch_calls(struct zend_function *function);
void oplines_patch_catches(struct zend_function *function);
void oplines_patch_exits(struct zend_function *function);
void oplines_watch_exceptions(bool is_watching);
struct zend_opline *oplines_first_opline(const struct zend_function *function);

void built_ins_wrap(struct session *session, struct zend_function *function);
void built_ins_wrap_closure(struct session *session, struct zend_function *function);
void built_ins_unwrap(void);
bool built_ins_are_wrapped(void);
bool built_ins_have_methods(void); /* among the wrapped */

/* Suspends the function's compiled code, if it is to be patched or may hide calls. */
void compiled_review(struct session *session, struct zend_function *function, bool is_patched);
bool compiled_may_hide_calls(struct session *session, const struct zend_function *function);

/* Before an opline is redirected. False if it must not be, as it could not be put back. */
bool compiled_save(const struct zend_opline *opline, const void *handler);
bool compiled_save_bar(const void *jit_data, const void *oplines); /* likewise */
void compiled_resume(const struct session *session);               /* as it ends */

/* Whether a trace through the function may go on into a chosen one without comparing addresses. */
bool compiled_may_bind_chosen(struct session *session, const struct zend_function *function);

/* A number other than 0, which changes with what is chosen. */
uint32_t compiled_choice(const struct session *session);

/* These are for a channel that has a table of traces. */
bool traces_may_hold_chosen(struct session *session, const struct zend_function *function);
void traces_bar(const struct session *session, const struct zend_function *function);
void traces_unbar(void *jit_data, const void *oplines);

/* What does not fit is left out. */
struct sink {
    char *next;
    char *end;
};

void texts_put(struct sink *out, const char *text);
void texts_put_integer(struct sink *out, int64_t number);
void texts_put_real(struct sink *out, double number);

static inline int64_t values_whole_part(double real)
{
    return real > -0x1p63 && real < 0x1p63 ? (int64_t)real : 0;
}

const struct zend_value *values_dereference(const struct zend_value *value); /* takes NULL too */

/* These fill the session's result for the path of that number. `root` is NULL if it is absent. */
void values_prepare(struct session *session, unsigned number, const struct zend_value *root);
void values_prepare_without_root(struct session *session, unsigned number, const char *text);

/* Copy the results for these paths to KEPT_WORDS words, if they fit, and back. */
bool values_keep(const struct session *session, uint64_t paths, uint64_t *kept);
void values_restore(struct session *session, uint64_t paths, const uint64_t *kept);

struct call *calls_find(const struct session *session, const struct zend_frame *frame);
struct call *calls_enter(struct session *session, const struct zend_frame *frame); /* or NULL */
void calls_leave(struct session *session, struct call *call, const struct zend_value *result);

/* `exception` is NULL for a fatal error. */
void calls_unwind(struct session *session, struct call *call, const struct zend_object *exception);

/* Keeps a call that began before tracing from being taken for a new one. */
void calls_ignore(struct session *session, const struct zend_frame *frame);

/* For when PHP will return to no open call. `top` leads to the frames that are still there. */
void calls_unwind_all(struct session *session, const struct zend_frame *top);
void calls_exit_all(struct session *session, const struct zend_frame *top); /* for PHP 7's `exit` */
