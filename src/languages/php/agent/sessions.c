/* The sondes that trace this process: joining, starting at a safe moment, and letting go. */
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "languages/php/agent/state.h"

enum {
    /* How long a stopped or swamped sonde can hold up the process, once. */
    AWAIT_STEP_NS = 20 * 1000 * 1000,
    AWAIT_STEPS = 100,
};

/* The only variable that outlasts start_afresh. */
AGENT_EXPORT struct php_engine php __attribute__((section(".data")));
struct session sessions[SESSION_LIMIT];
unsigned session_slots_used;

AGENT_SITE(site_php_event, uint64_t selector, const uint64_t *arguments);

void session_fire(const struct session *session, uint32_t function, enum php_event event,
                  const uint64_t arguments[PHP_ARGUMENT_COUNT])
{
    site_php_event(php_selector(session->channel->tag, function, event), arguments);
}

void session_ring(struct session *session)
{
    session->has_news = false;
    __atomic_fetch_add(&session->channel->bell, 1, __ATOMIC_RELEASE);
    AGENT_SYSTEM_CALL(SYS_futex, (long)&session->channel->bell, FUTEX_WAKE, 1);
}

bool session_await(struct session *session, uint32_t *word)
{
    const struct timespec step = {0, AWAIT_STEP_NS};
    const struct php_channel *channel = session->channel;

    if (session->has_timed_out && session->answer_rounds_at_timeout == channel->answer_rounds)
        return false;
    session_ring(session);
    for (int i = 0; i < AWAIT_STEPS && !channel_has_ended(channel); i++) {
        AGENT_SYSTEM_CALL(SYS_futex, (long)word, FUTEX_WAIT, 0, (long)&step);
        if (__atomic_load_n(word, __ATOMIC_ACQUIRE))
            return true;
    }
    session->has_timed_out = true;
    session->answer_rounds_at_timeout = channel->answer_rounds;
    return false;
}

/* The slot goes first: a join in between may bring a new channel at the very same address. */
static void end_session(struct session *session)
{
    struct session_memory *memory = session->memory;
    struct php_channel *channel = session->channel;
    size_t channel_bytes = session->channel_bytes;

    session->memory = NULL;
    __atomic_store_n(&session->state, SESSION_FREE, __ATOMIC_RELEASE);
    if (memory)
        AGENT_SYSTEM_CALL(SYS_munmap, (long)memory, sizeof(*memory));
    AGENT_SYSTEM_CALL(SYS_munmap, (long)channel, (long)channel_bytes);
}

/* Set while the thread looks at sessions that have only joined, which a join may otherwise end. */
static volatile bool is_tending_sessions;

bool sessions_reap(void)
{
    bool has_any = false;
    bool has_ended_one = false;

    is_tending_sessions = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    for_each_session(session) {
        if (session->state == SESSION_FREE)
            continue;
        if (channel_has_ended(session->channel)) {
            end_session(session);
            has_ended_one = true;
        } else {
            has_any = true;
        }
    }
    is_tending_sessions = false;

    /* A sonde that has only joined installs what it needs when it starts. */
    if (has_ended_one) {
        bool has_active = false;

        for_each_session(session)
            has_active |= session->state == SESSION_ACTIVE;
        if (!has_active) {
            hooks_remove();
            built_ins_unwrap();
            oplines_watch_exceptions(false);
        }
    }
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

    long memory = AGENT_SYSTEM_CALL(SYS_mmap, 0, sizeof(*session->memory), PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

    if (agent_call_failed(memory)) {
        timing_add(&channel->calls_without_memory, 1);
        return;
    }
    session->memory = (struct session_memory *)memory;
    session->shard_index = (uint32_t)AGENT_SYSTEM_CALL(SYS_getpid);
    session->announces_everything = true;
}

static void follow_channel(struct session *session)
{
    const struct php_channel *channel = session->channel;
    uint32_t generation = __atomic_load_n(&channel->generation, __ATOMIC_ACQUIRE);
    uint32_t pattern_count = channel->pattern_count;

    if (session->generation == generation)
        return;
    session->generation = generation;
    session->events = channel->events;
    session->pattern_count = pattern_count < PHP_PATTERN_LIMIT ? pattern_count : PHP_PATTERN_LIMIT;
    hooks_install();
    if (session->pattern_count == 0 && !(session->events & PHP_OPLINE_EVENTS))
        return;
    functions_forget(session);
    oplines_watch_exceptions(true);
    scan_everything(session);
}

void sessions_update(void)
{
    sessions_reap();
    is_tending_sessions = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    for_each_session(session) {
        if (session->state == SESSION_JOINED)
            start_session(session);
        if (session_is_tracing(session))
            follow_channel(session);
    }
    is_tending_sessions = false;
}

/* An idle process, such as a pool's master, never reaps what earlier sondes left in it. */
static struct session *find_free_session(void)
{
    struct session *found = NULL;

    for (struct session *session = sessions + SESSION_LIMIT; session-- > sessions;) {
        if (!is_tending_sessions && session->state == SESSION_JOINED &&
            channel_has_ended(session->channel))
            end_session(session);
        if (session->state == SESSION_FREE)
            found = session;
    }
    return found;
}

/* Apache unloads PHP and loads it again, and all that we knew of the old one is void. */
static void start_afresh(const struct php_channel *kept)
{
    extern char __bss_start[] __attribute__((visibility("hidden")));
    extern char _end[] __attribute__((visibility("hidden")));

    for_each_session(session)
        if (session->state != SESSION_FREE && session->channel != kept)
            end_session(session);
    memset(__bss_start, 0, (uintptr_t)_end - (uintptr_t)__bss_start);
}

enum php_join_result php_agent_join(struct php_channel *channel, bool is_muted,
                                    size_t channel_bytes);

/* sonde calls this with the thread stopped anywhere, so it leaves PHP's tables for later. */
AGENT_EXPORT enum php_join_result php_agent_join(struct php_channel *channel, bool is_muted,
                                                 size_t channel_bytes)
{
    if (hooks_are_lost())
        start_afresh(channel);
    for_each_session(joined)
        if (joined->state != SESSION_FREE && joined->channel == channel)
            return PHP_HAD_JOINED;

    struct session *session = find_free_session();
    bool has_started = php.has_started();

    if (!session)
        return PHP_HAS_TOO_MANY_TRACERS;
    if (has_started && channel->may_patch && !oplines_arm())
        return PHP_HANDLER_TABLE_IS_WRONG;
    *session = (struct session){SESSION_JOINED, channel, is_muted, !has_started, channel_bytes};
    if (session >= sessions + session_slots_used)
        session_slots_used = session - sessions + 1;
    if (has_started)
        hooks_install_triggers();
    else
        hooks_await_startup();
    return has_started ? PHP_JOINED : PHP_JOINED_BEFORE_STARTUP;
}
