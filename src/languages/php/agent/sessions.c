/* The sondes that trace this process: joining, starting at a safe moment, and letting go. */
#include <string.h>

#include "languages/php/agent/state.h"

enum {
    /* How long sonde can hold up the process, once: */
    PATIENCE_MS = 2000,        /* if it is swamped */
    PATIENCE_PAUSES = 1 << 25, /* if it is suspended. A pause takes 3 to 60 ns, by the processor */
};

/* The only variable that outlasts start_afresh. */
AGENT_EXPORT struct php_engine php __attribute__((section(".data")));
struct session sessions[PHP_THREAD_LIMIT + 1][PHP_SESSION_LIMIT];
unsigned session_slots_used;
volatile unsigned session_loop_depth;
bool sessions_are_prompted;

static volatile bool has_hooks_to_review; /* an active session has ended */

/* A worker meets its siblings' redirects in opcache even if sonde is gone by its first request. */
static bool must_arm_after_startup;

AGENT_SITE(site_php_event, uint64_t selector, const uint64_t *arguments, void *const *fiber,
           const struct runtime_value *values, const struct deferral *deferral);
AGENT_SITE(site_php_batch, uint64_t tag, const struct recorded_hit *hit, uint64_t owner,
           const void *fiber);

void **running_fiber(void)
{
    static void *none;

    return php.layout.active_fiber ? &EXECUTOR(void *, active_fiber) : &none;
}

void session_fire(struct session *session, uint32_t function, enum php_event event,
                  const uint64_t arguments[PHP_ARGUMENT_COUNT])
{
    uint64_t selector = php_selector(session->channel->tag, function, event);
    void **fiber = running_fiber();

    if (!session->batches.rings ||
        !batch_fire(&session->batches, &session->writer, (uint32_t)selector,
                    event == PHP_RETURN || event == PHP_FUNCTION_RETURN, (uint64_t *)fiber,
                    arguments))
        site_php_event(selector, arguments, fiber,
                       event < PHP_FUNCTION_EVENTS ? session->memory->values : NULL,
                       &session->deferral);
}

void session_ring(struct session *session)
{
    session->has_news = false;
    __atomic_fetch_add(&session->channel->bell, 1, __ATOMIC_RELEASE);
}

static bool spin_until_set(const struct php_channel *channel, const uint32_t *word)
{
    uint32_t start_ms = __atomic_load_n(&channel->clock_ms, __ATOMIC_RELAXED);
    uint32_t last_ms = start_ms;

    for (uint32_t pauses = 0; !__atomic_load_n(word, __ATOMIC_ACQUIRE); machine_pause()) {
        uint32_t now_ms = __atomic_load_n(&channel->clock_ms, __ATOMIC_RELAXED);

        pauses = now_ms == last_ms ? pauses + 1 : 0;
        last_ms = now_ms;
        if (channel_has_ended(channel) || now_ms - start_ms > PATIENCE_MS ||
            pauses > PATIENCE_PAUSES)
            return false;
    }
    return true;
}

bool session_await(struct session *session, uint32_t *word)
{
    const struct php_channel *channel = session->channel;

    if (session->has_timed_out && session->answer_rounds_at_timeout == channel->answer_rounds)
        return false;
    session_ring(session);
    if (spin_until_set(channel, word))
        return true;
    session->has_timed_out = true;
    session->answer_rounds_at_timeout = channel->answer_rounds;
    return false;
}

static void end_session(struct session *session)
{
    if (session->state == SESSION_ACTIVE)
        has_hooks_to_review = true;
    if (!hooks_are_lost())
        compiled_resume(session);
    session->memory = NULL;
    __atomic_store_n(&session->state, SESSION_ENDED, __ATOMIC_RELEASE);
}

/* A sonde that has only joined installs what it needs when it starts, as another thread may have.
 */
static bool needs_hooks(void)
{
    for_each_session(session)
        if (session->state == SESSION_ACTIVE || (php.thread_block && session_is_under_way(session)))
            return true;
    return false;
}

bool sessions_reap(void)
{
    bool has_any = false;

    for_each_session(session) {
        if (session_is_under_way(session) && channel_has_ended(session->channel))
            end_session(session);
        has_any |= session_is_under_way(session);
    }
    if (!has_hooks_to_review || needs_hooks())
        return has_any;
    threads_lock();
    if (!needs_hooks()) {
        has_hooks_to_review = false;
        hooks_remove();
        built_ins_unwrap();
        oplines_watch_exceptions(false);
    }
    threads_unlock();
    return has_any;
}

static void start_session(struct session *session)
{
    struct php_channel *channel = session->channel;

    if (session->joined_before_startup && !channel->is_open) {
        channel->awaits_opening = true;
        if (!session_await(session, &channel->is_open))
            __atomic_store_n(&channel->went_ahead, true, __ATOMIC_SEQ_CST);
    }
    if (!__atomic_load_n(&channel->is_open, __ATOMIC_SEQ_CST) ||
        (channel->may_patch && !oplines_arm()))
        return;
    session->state = SESSION_ACTIVE;
    if (session->is_muted)
        return;
    if (!session->mapped_memory) {
        timing_add(&channel->calls_without_memory, 1);
        return;
    }
    session->memory = session->mapped_memory;
    session->shard_index = __atomic_fetch_add(&channel->started_sessions, 1, __ATOMIC_RELAXED);
    session->announces_everything = true;
}

static void follow_channel(struct session *session)
{
    const struct php_channel *channel = session->channel;
    uint32_t generation = __atomic_load_n(&channel->generation, __ATOMIC_ACQUIRE);
    uint32_t pattern_count = channel->pattern_count;

    if (channel->may_patch)
        oplines_watch_exceptions(true); /* each time, as a new thread may have taken over the row */
    if (session->generation == generation)
        return;
    session->generation = generation;
    session->events = channel->events;
    session->pattern_count = pattern_count < PHP_PATTERN_LIMIT ? pattern_count : PHP_PATTERN_LIMIT;
    threads_lock();
    hooks_install();
    threads_unlock();
    if (session->pattern_count == 0 && !(session->events & PHP_OPLINE_EVENTS))
        return;
    functions_forget(session);
    scan_everything(session);
}

void sessions_update(void)
{
    if (must_arm_after_startup && oplines_arm())
        must_arm_after_startup = false;
    sessions_reap();
    for_each_session(session) {
        if (session->state == SESSION_JOINED)
            start_session(session);
        if (session_is_tracing(session))
            follow_channel(session);
    }
}

enum php_prompt_result php_agent_prompt(bool has_whole_tables);

static bool is_behind(const struct session *session)
{
    return session->state == SESSION_JOINED ||
           (session_is_tracing(session) && session->generation != session->channel->generation);
}

/* sonde calls this in place of the interrupt, in a PHP that has a JIT and is not thread-safe. */
AGENT_EXPORT enum php_prompt_result php_agent_prompt(bool has_whole_tables)
{
    bool has_work = false;
    bool stays_compiled = false;

    if (session_loop_depth > 0)
        return PHP_PROMPT_LATER;
    for_each_session(session)
        has_work |= is_behind(session);
    if (!has_whole_tables)
        return has_work ? PHP_PROMPT_LATER : PHP_PROMPT_DONE;
    sessions_are_prompted = true;
    sessions_update();
    sessions_are_prompted = false;
    for_each_session(session)
        stays_compiled |= has_work && session_is_tracing(session) && scan_stays_compiled(session);
    return stays_compiled ? PHP_PROMPT_STAYS_COMPILED : PHP_PROMPT_DONE;
}

static unsigned row_count(void)
{
    return php.thread_block ? PHP_THREAD_LIMIT + 1 : 1;
}

/* Whether every thread is done with the session in a slot. */
static bool end_everywhere(unsigned slot)
{
    bool has_ended = true;

    for (unsigned row = 0; row < row_count(); row++) {
        struct session *session = &sessions[row][slot];

        if (session_is_under_way(session) && session_loop_depth == 0 &&
            (channel_has_ended(session->channel) || hooks_are_lost()))
            end_session(session);
        has_ended &= session->state == SESSION_ENDED;
    }
    return has_ended;
}

bool php_agent_release(struct php_session_mappings *out);

/*
 * Frees the slot of one session that is over, if there is one. An idle process, such as a pool's
 * master, has not noticed that yet.
 */
AGENT_EXPORT bool php_agent_release(struct php_session_mappings *out)
{
    for (unsigned slot = 0; slot < session_slots_used; slot++) {
        const struct session *first = &sessions[0][slot];

        if (!end_everywhere(slot))
            continue;
        *out = (struct php_session_mappings){
            (uintptr_t)first->channel, first->channel_bytes, (uintptr_t)first->mapped_memory,
            php_session_bytes(php.thread_block), (uintptr_t)first->batches.rings};
        for (unsigned row = 0; row < row_count(); row++)
            sessions[row][slot].state = SESSION_FREE;
        return true;
    }
    return false;
}

/* Gives each thread a copy of the session, with its part of the memory. */
static void share_out(unsigned slot, struct session session)
{
    char *memory = (char *)session.mapped_memory;

    session.call_limit = CALL_LIMIT;
    if (php.thread_block)
        session.call_limit =
            (PHP_THREAD_BYTES - offsetof(struct session_memory, calls)) / sizeof(struct call);
    for (size_t row = 0; row < row_count(); row++) {
        session.mapped_memory =
            memory && row < PHP_THREAD_LIMIT ? (void *)(memory + row * PHP_THREAD_BYTES) : NULL;
        sessions[row][slot] = session;
    }
    if (slot >= session_slots_used)
        session_slots_used = slot + 1;
}

/* Apache unloads PHP and loads it again, and all that we knew of the old one is void. */
static void start_afresh(void)
{
    extern char __bss_start[] __attribute__((visibility("hidden")));
    extern char _end[] __attribute__((visibility("hidden")));

    memset(__bss_start, 0, (uintptr_t)_end - (uintptr_t)__bss_start);
}

enum php_join_result php_agent_join(struct php_channel *channel, bool is_muted,
                                    size_t channel_bytes, struct session_memory *memory,
                                    struct recorder_rings *rings);

/* sonde calls this with the thread stopped anywhere, so it leaves PHP's tables for later. */
AGENT_EXPORT enum php_join_result php_agent_join(struct php_channel *channel, bool is_muted,
                                                 size_t channel_bytes,
                                                 struct session_memory *memory,
                                                 struct recorder_rings *rings)
{
    if (hooks_are_lost())
        start_afresh();

    unsigned slot = PHP_SESSION_LIMIT;
    bool has_started = php.has_started();

    for (unsigned i = PHP_SESSION_LIMIT; i-- > 0;) {
        if (session_is_under_way(&sessions[0][i]) && sessions[0][i].channel == channel)
            return PHP_HAD_JOINED;
        if (sessions[0][i].state == SESSION_FREE)
            slot = i;
    }
    if (slot == PHP_SESSION_LIMIT)
        return PHP_HAS_TOO_MANY_TRACERS;
    if (has_started && channel->may_patch && !oplines_arm())
        return PHP_HANDLER_TABLE_IS_WRONG;
    share_out(slot, (struct session){SESSION_JOINED,
                                     channel,
                                     is_muted,
                                     !has_started,
                                     channel_bytes,
                                     memory,
                                     channel->joins,
                                     {rings, site_php_batch, channel->tag, &php.clock}});
    must_arm_after_startup |= !has_started && channel->may_patch;
    if (has_started)
        hooks_install_triggers();
    else
        hooks_await_startup();
    return has_started ? PHP_JOINED : PHP_JOINED_BEFORE_STARTUP;
}
