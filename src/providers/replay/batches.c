/* See batches.h. */
#include "providers/replay/batches.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "abi/timing_deferral.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/thread.h"
#include "dlang/script.h"
#include "inject/room.h"
#include "providers/replay/clauses.h"

enum {
    MOST_CLAUSES = 32, /* a bit of a site's data for each */
};

struct batches {
    struct replayer replayer;
    struct firing firing;
    struct firing_part part;
    uint32_t step_count;
};

static bool names_provider(const struct clause *clause, const char *provider)
{
    vector_for_each(description, &clause->descriptions)
        if (string_starts_with(description->pattern.provider, provider))
            return true;
    return false;
}

/* A deferred entry fires just before its return, which would only have to flush it. */
static bool defers_entries(const struct script *script, const char *provider)
{
    vector_for_each(clause, &script->clauses)
        if (names_provider(*clause, provider) && (*clause)->used_arguments & DEFERRAL_ARGUMENTS)
            return true;
    return false;
}

static void choose_clauses(struct host *host, const char *provider, struct firing_part *part)
{
    vector_for_each(each, &host->script->clauses) {
        const struct clause *clause = *each;

        if (part->clauses.count < MOST_CLAUSES && names_provider(clause, provider) &&
            clause->used_arguments >> RECORDER_ARGUMENTS == 0 && !clause->used_values &&
            clause_can_be_replayed(host->script, clause, provider))
            vector_push_in(host->arena, &part->clauses, clause->index);
    }
}

/* In a thread of its own, as a filter can't be taken off. */
static void *read_clock_unaided(void *is_possible)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT_OF(filter), filter};
    struct timespec now;

    *(bool *)is_possible = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0 &&
                           clock_gettime(CLOCK_MONOTONIC, &now) == 0;
    return NULL;
}

/* With some clock sources the vDSO makes a system call, which a process may forbid itself. */
static bool check_clock(struct error *error)
{
    bool is_possible = false;
    pthread_t thread;

    if (thread_start(&thread, read_clock_unaided, &is_possible))
        pthread_join(thread, NULL);
    return is_possible || error_set(error, "reading this machine's clock takes a system call");
}

static bool close_rings_at(struct batches *batches, const char *tracepoint, bool is_exit,
                           struct error *error)
{
    struct arena *arena = batches->replayer.host->arena;

    return replayer_watch(
        &batches->replayer, tracepoint,
        location_routine(arena, "replay_close_ring", location_constant(arena, is_exit), NULL),
        error);
}

struct batches *batches_open(struct host *host, const char *provider, const struct process *process,
                             const struct batch_site *site)
{
    struct error error;

    if (!host->script || !replayer_is_possible(host) || defers_entries(host->script, provider))
        return NULL;

    struct batches *batches = ARENA_NEW(host->arena, struct batches);
    struct replayer *replayer = &batches->replayer;

    *batches = (struct batches){
        .firing.picks_clauses = true, .part.firing = &batches->firing, .step_count = 1};
    for (unsigned i = 0; i < RECORDER_ARGUMENTS; i++)
        batches->firing.arguments[i] = location_workspace(
            host->arena, offsetof(struct workspace, arguments) + i * sizeof(uint64_t));
    choose_clauses(host, provider, &batches->part);
    if (batches->part.clauses.count == 0)
        return NULL;
    if (check_clock(&error) && room_check(process, sizeof(struct recorder_rings), &error) &&
        replayer_open(replayer, host, &batches->part, 1, &error) &&
        close_rings_at(batches, "task_newtask", false, &error) &&
        close_rings_at(batches, "sched_process_exit", true, &error) &&
        replayer_attach(replayer, &site->target, site->offset, site->tag, &error)) {
        replayer->rings->last_owner = clock_now_ns(); /* past those of any earlier sonde */
        return batches;
    }
    replayer_explain(host, process->pid, &error);
    replayer_stop(replayer);
    return NULL;
}

int batches_rings_fd(const struct batches *batches)
{
    return batches ? batches->replayer.rings_fd : -1;
}

/* A bit for each of the probe's clauses; or 0 unless all are in the part. */
static uint32_t pick_clauses(const struct batches *batches, const struct probe *probe)
{
    struct host *host = batches->replayer.host;
    const struct clause *clause;
    uint32_t picked = 0;
    size_t position = 0;

    for (size_t i = 0; (clause = host->clause(host, probe, i)); i++) {
        while (position < batches->part.clauses.count &&
               batches->part.clauses.items[position] != clause->index)
            position++;
        if (position == batches->part.clauses.count)
            return 0;
        picked |= 1U << position++;
    }
    return picked;
}

void batches_add(struct batches *batches, const struct probe *probe, uint32_t number, bool is_entry)
{
    uint64_t picked = batches ? pick_clauses(batches, probe) : 0;

    if (picked == 0 || number >= RECORDER_PROBES || batches->step_count + 2 > REPLAY_MAX_STEPS)
        return;

    struct replay_step *steps = batches->replayer.plan->steps;
    uint32_t head = batches->step_count;

    steps[head].next = head + 1;
    steps[head + 1] = (struct replay_step){0, 1, is_entry, picked << 32 | probe->id};
    batches->step_count += 2;
    __atomic_store_n(&batches->replayer.rings->spots[number], head, __ATOMIC_RELEASE);
}

void batches_catch_up(const struct batches *batches)
{
    if (batches)
        replayer_catch_up(&batches->replayer);
}

void batches_stop(struct batches *batches)
{
    if (batches)
        replayer_stop(&batches->replayer);
}
