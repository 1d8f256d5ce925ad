/* The lockstat provider: waits for the kernel's locks. Each probe fires when its wait is over. */
#include "providers/kernel/contention.h"
#include "providers/kernel/stable.h"

enum {
    LAST_ARGUMENT = 4,
};

static void hook_wait(struct hooks *hooks)
{
    struct arena *arena = hooks->host->arena;
    struct firing *firing = hook_tracepoint(hooks, "contention_end");
    const struct location *lock = hook_tracepoint_argument(hooks, 0);

    hook_support(hooks, "contention_end",
                 location_routine(arena, "contention_note_end", lock, NULL));
    hook_support(hooks, "contention_begin",
                 location_routine(arena, "contention_note_begin", lock,
                                  hook_tracepoint_argument(hooks, 1), NULL));
    firing->guard = location_routine(arena, "contention_ended", lock,
                                     hook_number(hooks, hooks->parameter), NULL);
    firing->arguments[0] = lock;
    for (unsigned i = 1; i <= (hooks->parameter == CONTENTION_SEMAPHORE ? LAST_ARGUMENT : 1); i++)
        firing->arguments[i] = hook_left_argument(hooks, i);
}

/* clang-format off */
#define AS_MUTEX {"struct mutex *"}
#define AS_SPINLOCK {"struct raw_spinlock *"}
#define AS_SEMAPHORE {"struct rw_semaphore *"}
#define AS_TIME {"uint64_t"}
/* clang-format on */

static const struct stable_definition lockstat_probes[] = {
    {"adaptive-spin", hook_wait, {AS_MUTEX, AS_TIME}, CONTENTION_MUTEX_SPIN},
    {"adaptive-block", hook_wait, {AS_MUTEX, AS_TIME}, CONTENTION_MUTEX_BLOCK},
    {"spin-spin", hook_wait, {AS_SPINLOCK, AS_TIME}, CONTENTION_SPINLOCK},
    {"thread-spin", hook_wait, {AS_SPINLOCK, AS_TIME}, CONTENTION_RUN_QUEUE},
    {"rw-block", hook_wait, {AS_SEMAPHORE, AS_TIME, AS_INT, AS_INT, AS_INT}, CONTENTION_SEMAPHORE},
    {"adaptive-acquire", stable_hook_unseen, {AS_MUTEX}},
    {"adaptive-release", stable_hook_unseen, {AS_MUTEX}},
    {"spin-acquire", stable_hook_unseen, {AS_SPINLOCK}},
    {"spin-release", stable_hook_unseen, {AS_SPINLOCK}},
    {"rw-acquire", stable_hook_unseen, {AS_SEMAPHORE, AS_INT}},
    {"rw-release", stable_hook_unseen, {AS_SEMAPHORE, AS_INT}},
    {"rw-downgrade", stable_hook_unseen, {AS_SEMAPHORE}},
    {"rw-upgrade", NULL, {AS_SEMAPHORE}},
    {NULL},
};

static void *lockstat_open(struct host *host)
{
    return stable_open(host, "lockstat", lockstat_probes);
}

const struct provider lockstat_provider = {
    .name = "lockstat", .open = lockstat_open, STABLE_OPERATIONS};
