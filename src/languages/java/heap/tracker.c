/* The tracker of Java heaps: a sampler for each JVM that the follower tells of. */
#include <string.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/units.h"
#include "inject/ptracer.h"
#include "languages/java/attach/attach.h"
#include "languages/java/heap/footprint.h"
#include "languages/java/heap/holders.h"
#include "languages/java/heap/sampler.h"
#include "languages/java/identity.h"
#include "process/follower.h"
#include "providers/heap/tracker.h"

#define STARTUP_LIMIT_NS (20 * NS_PER_SECOND)
#define LOOK_PERIOD_NS (50 * NS_PER_MS)

enum {
    STACK_NUMBER_BITS = 40, /* above them is the JVM's */
    NAMED_FAILURES = 5,
};

enum stage {
    STAGE_STARTING, /* it can't be attached to yet */
    STAGE_SAMPLED,
    STAGE_LEFT,
};

struct sampled_jvm {
    struct followed *followed; /* NULL once it has gone */
    pid_t pid;
    char name[sizeof(((struct process *)NULL)->name)];
    enum stage stage;
    uint64_t next_look_ns;
    struct runtime_figures figures;
    struct sampler sampler;
    bool is_settled;
    struct process *last_seen; /* held while tracking stops; NULL if it had gone */
};

struct java_heaps {
    struct host *host;
    const struct leaks_options *options;
    VECTOR(struct sampled_jvm *) jvms;
    uint64_t jvm_count; /* ever */
    uint64_t untracked;
    uint64_t drops; /* of the JVMs that have been discarded */
    struct java_holders holders;
    struct arena names; /* of the stack that was named last */
};

static struct sampled_jvm *find_jvm(const struct java_heaps *heaps, const struct followed *followed)
{
    vector_for_each(jvm, &heaps->jvms)
        if ((*jvm)->followed == followed)
            return *jvm;
    return NULL;
}

static void leave(struct sampled_jvm *jvm)
{
    sampler_leave(&jvm->sampler);
    jvm->stage = STAGE_LEFT;
}

static void give_up(struct java_heaps *heaps, struct sampled_jvm *jvm, const struct error *error)
{
    leave(jvm);
    if (process_is_alive(jvm->followed->process) && heaps->untracked++ < NAMED_FAILURES)
        notice(heaps->host->notifier, "the Java heap of process %d is not sampled: %s", jvm->pid,
               error->message);
}

/* An attach takes a signal and a dlopen, at which a traced process would wait for sonde. */
static bool attach_if_started(struct java_heaps *heaps, struct sampled_jvm *jvm,
                              struct error *error)
{
    struct followed *followed = jvm->followed;

    if (followed->is_traced && heaps->options->tracks_native)
        return error_set(error, "a command other than java itself needs --heap managed");
    followed->hold_until_ns = 0;
    jvm->next_look_ns = clock_now_ns() + LOOK_PERIOD_NS;
    if (followed->is_traced || !process_refresh(followed->process, error) ||
        !java_has_started(followed->process))
        return true;
    jvm->stage = STAGE_SAMPLED;
    return sampler_attach(&jvm->sampler, followed->process, heaps->host->notifier, error);
}

/* A fork of a JVM has none of its threads, and is about to run another program. */
static bool is_jvm(const struct followed *followed)
{
    const struct process *process = followed->process;

    return process && process->executable && !followed->is_fork &&
           (hotspot_find_library(process) || process_find_module(process, "libjli"));
}

static struct sampled_jvm *add_jvm(struct java_heaps *heaps, struct followed *followed)
{
    struct sampled_jvm *jvm = memory_alloc(sizeof(*jvm));

    *jvm = (struct sampled_jvm){followed, followed->pid};
    memcpy(jvm->name, followed->process->name, sizeof(jvm->name));
    jvm->sampler.fixed_bytes = heaps->options->sample_bytes;
    jvm->sampler.samples.last_number = heaps->jvm_count++ << STACK_NUMBER_BITS;
    vector_push(&heaps->jvms, jvm);
    return jvm;
}

static void consider(void *self, struct followed *followed)
{
    struct java_heaps *heaps = self;
    struct error error;

    if (!is_jvm(followed) || find_jvm(heaps, followed))
        return;

    struct sampled_jvm *jvm = add_jvm(heaps, followed);

    if (!followed->is_held || !jvm_is_launcher(followed->process))
        return;
    jvm->stage = STAGE_SAMPLED;
    if (!sampler_launch(&jvm->sampler, ptracer_launch(heaps->host->ptracer, jvm->pid),
                        followed->process, &error))
        give_up(heaps, jvm, &error);
}

static void on_executed(void *self, struct followed *followed, const struct error *failure)
{
    (void)failure;
    consider(self, followed);
}

static void discard(struct java_heaps *heaps, struct sampled_jvm *jvm)
{
    heaps->drops += jvm->sampler.drops;
    vector_remove(&heaps->jvms, jvm);
    sampler_close(&jvm->sampler);
    free(jvm);
}

/* The launcher may run itself again, with the agent's option among its arguments. */
static void on_replaced(void *self, struct followed *followed)
{
    struct sampled_jvm *jvm = find_jvm(self, followed);

    if (jvm && !jvm->sampler.agent.folder.process)
        discard(self, jvm);
}

static void on_exited(void *self, struct followed *followed)
{
    struct java_heaps *heaps = self;
    struct sampled_jvm *jvm = find_jvm(heaps, followed);

    if (jvm && (heaps->options->command || followed->is_target)) {
        leave(jvm);
        jvm->followed = NULL;
    } else if (jvm) {
        discard(heaps, jvm);
    }
}

static void *open_heaps(struct host *host, const struct leaks_options *options)
{
    struct java_heaps *heaps = memory_alloc(sizeof(*heaps));

    *heaps = (struct java_heaps){host, options, .holders = {options, host}};
    return heaps;
}

static bool attach_to_target(struct java_heaps *heaps, struct sampled_jvm *jvm, struct error *error)
{
    struct process *process = jvm->followed->process;
    uint64_t deadline_ns = clock_now_ns() + STARTUP_LIMIT_NS;

    while (attach_if_started(heaps, jvm, error)) {
        if (jvm->stage == STAGE_SAMPLED)
            return true;
        if (process_is_stopped(process)) {
            error_set(error, "process %d is stopped, so it cannot load the Java agent", jvm->pid);
            return error_fix(error, "Let it go on, with kill -CONT or from its debugger.");
        }
        if (clock_now_ns() > deadline_ns || !process_is_alive(process))
            return error_set(error, "the JVM of process %d is starting or exiting", jvm->pid);
        clock_sleep_ns(LOOK_PERIOD_NS);
    }
    return false;
}

static void turn(void *self)
{
    struct java_heaps *heaps = self;
    struct error error;

    vector_for_each(item, &heaps->jvms) {
        struct sampled_jvm *jvm = *item;

        if ((jvm->stage == STAGE_STARTING && clock_now_ns() >= jvm->next_look_ns &&
             !attach_if_started(heaps, jvm, &error)) ||
            (jvm->stage == STAGE_SAMPLED && !sampler_turn(&jvm->sampler, &error)))
            give_up(heaps, jvm, &error);
    }
}

/* Holders need no samples, so a JVM that gives none is still worth a visit. */
static bool start_on_target(struct java_heaps *heaps, struct sampled_jvm *jvm, struct error *error)
{
    struct process *process = jvm->followed->process;
    bool finds_holders = heaps->options->finds_holders;

    if (finds_holders && java_has_started(process) &&
        !java_holders_announce(&heaps->holders, process, error))
        return false;
    if (attach_to_target(heaps, jvm, error))
        return true;
    if (finds_holders)
        give_up(heaps, jvm, error);
    return finds_holders;
}

static bool start(void *self, struct error *error)
{
    struct java_heaps *heaps = self;
    struct follower *follower = heaps->host->follower;

    vector_for_each(followed, &follower->all)
        consider(heaps, *followed);
    vector_for_each(jvm, &heaps->jvms)
        if ((*jvm)->pid == heaps->options->pid && !start_on_target(heaps, *jvm, error))
            return false;
    follower_listen(follower, &(struct follower_listener){
                                  heaps, .replaced = on_replaced, .executed = on_executed,
                                  .remapped = consider, .exited = on_exited});
    if (heaps->host->selection)
        turn(heaps);
    return true;
}

static void measure(struct sampled_jvm *jvm)
{
    if (jvm->sampler.is_running)
        footprint_measure(jvm->followed->process, jvm->sampler.heap_start, jvm->sampler.heap_end,
                          &jvm->figures);
}

/* The search also tells which samples are garbage. */
static void find_holders(struct java_heaps *heaps, struct sampled_jvm *jvm)
{
    struct samples *samples = &jvm->sampler.samples;
    struct java_held_samples held = {0};
    uint64_t began_ns = clock_now_ns();

    for (size_t i = 0; jvm->is_settled && i < samples->count; i++) {
        const struct sample *sample = &samples->items[i];
        struct amount amount = {sample->weight * (double)sample->size, sample->weight};

        vector_push(&held,
                    (struct java_held_sample){sample->handle, sample->stack->number, amount});
    }
    if (java_holders_find(&heaps->holders, jvm->pid, jvm->last_seen, &held) && jvm->is_settled) {
        for (size_t i = 0; i < held.count; i++)
            samples->items[i].is_dead = !held.items[i].is_held;
        samples_note_search(samples, began_ns);
    }
    vector_close(&held);
}

/* A command's search takes the follower's turns, in which any `followed` may go. */
static void stop(void *self)
{
    struct java_heaps *heaps = self;
    struct error error;

    follower_unlisten(heaps->host->follower, heaps);
    vector_for_each(item, &heaps->jvms) {
        struct sampled_jvm *jvm = *item;

        if (jvm->stage == STAGE_STARTING && process_is_stopped(jvm->followed->process)) {
            error_set(&error, "it is stopped, so it cannot load the Java agent");
            give_up(heaps, jvm, &error);
        }
        jvm->is_settled = sampler_settle(&jvm->sampler);
        measure(jvm);
        jvm->last_seen = jvm->followed ? jvm->followed->process : NULL;
        process_hold(jvm->last_seen);
    }
    vector_for_each(item, &heaps->jvms) {
        struct sampled_jvm *jvm = *item;

        if (heaps->options->finds_holders)
            find_holders(heaps, jvm);
        if (jvm->is_settled && !jvm_agent_stop(&jvm->sampler.agent, &error))
            notice(heaps->host->notifier, "%s", error.message);
        leave(jvm);
        process_release(jvm->last_seen);
    }
}

static const char *explain(struct snapshot *snapshot, double untried_bytes, bool is_biased)
{
    const char *bias = is_biased ? "\n  The error may be larger than stated: the JVM samples "
                                   "short-lived threads unevenly."
                                 : "";
    const char *doubt = "";

    vector_for_each(row, &snapshot->rows)
        if ((*row)->trend.verdict == VERDICT_UNCONFIRMED)
            doubt = "\n  What is unconfirmed may be garbage: the JVM has not collected its old "
                    "generation lately.\n  Wait until it does, or use --holders.";
    return arena_format(&snapshot->arena,
                        "Only objects that have survived a collection; another %s is too new.%s%s",
                        units_format_size((uint64_t)untried_bytes).string, doubt, bias);
}

static bool count(void *self, struct snapshot *snapshot, struct error *error)
{
    struct java_heaps *heaps = self;
    uint64_t drops = heaps->drops;
    double untried_bytes = 0;
    bool is_biased = false;

    (void)error;
    vector_for_each(item, &heaps->jvms) {
        struct sampled_jvm *jvm = *item;

        measure(jvm);
        snapshot_name_process(snapshot, jvm->pid, jvm->name);
        untried_bytes += samples_count(&jvm->sampler.samples, jvm->pid, snapshot);
        snapshot->sample_bytes = MAX(snapshot->sample_bytes, jvm->sampler.actual_bytes);
        snapshot->figures.committed += jvm->figures.committed;
        snapshot->figures.resident += jvm->figures.resident;
        drops += jvm->sampler.drops;
        is_biased |= jvm->sampler.is_biased;
    }
    snapshot->caveat = explain(snapshot, untried_bytes, is_biased);
    snapshot_note_drop(snapshot, "samples", "samples were not recorded, for lack of room", drops);
    snapshot_note_drop(snapshot, "processes", "JVMs could not be tracked", heaps->untracked);
    java_holders_note(&heaps->holders, snapshot);
    return true;
}

static void name_stack(void *self, uint64_t number, struct stack_frames *out)
{
    struct java_heaps *heaps = self;

    vector_for_each(jvm, &heaps->jvms) {
        const struct samples *samples = &(*jvm)->sampler.samples;
        const struct sampled_stack *stack = samples_find_stack(samples, number);

        if (stack) {
            arena_close(&heaps->names);
            samples_name_stack(samples, stack, &heaps->names, out);
        }
    }
}

static const char *name_type(void *self, uint64_t number)
{
    struct java_heaps *heaps = self;

    vector_for_each(jvm, &heaps->jvms) {
        const struct sampled_stack *stack = samples_find_stack(&(*jvm)->sampler.samples, number);

        if (stack)
            return samples_name_class(stack, &heaps->names);
    }
    return NULL;
}

static bool owns_mapping(void *self, pid_t pid, uint64_t address, uint64_t size)
{
    const struct java_heaps *heaps = self;

    vector_for_each(jvm, &heaps->jvms)
        if ((*jvm)->pid == pid && address < (*jvm)->sampler.heap_end &&
            address + size > (*jvm)->sampler.heap_start)
            return true;
    return false;
}

/* Card tables, mark bitmaps, remembered sets, and the address space that is reserved at the start.
 */
static bool is_bookkeeping(const struct stack_frame *frame)
{
    static const char *const collectors[] = {
        "G1*",
        "HeapRegion*",
        "PS[A-Z]*",
        "ParallelScavengeHeap::*",
        "SerialHeap::*",
        "GenCollectedHeap::*",
        "*Generation::*",
        "CardTable*",
        "Shenandoah*",
        "[XZ][A-Z]*::*",
        "os::pd_reserve_memory*",
        "os::pd_attempt_reserve_memory_at*",
        "os::pd_uncommit_memory*",
    };

    if (!frame->function || !frame->module)
        return false;
    /* The thread that looks after the samples. */
    if (string_starts_with(frame->module, "sonde-java") && string_equals(frame->function, "serve"))
        return true;
    for (size_t i = 0; string_starts_with(frame->module, "libjvm") && i < COUNT_OF(collectors); i++)
        if (glob_matches(collectors[i], frame->function))
            return true;
    return false;
}

static void close_heaps(void *self)
{
    struct java_heaps *heaps = self;

    while (heaps->jvms.count > 0)
        discard(heaps, vector_last(&heaps->jvms));
    vector_close(&heaps->jvms);
    java_holders_close(&heaps->holders);
    arena_close(&heaps->names);
    free(heaps);
}

const struct tracker java_heap_tracker = {
    .name = "java",
    .title = "Java heap",
    .open = open_heaps,
    .start = start,
    .turn = turn,
    .stop = stop,
    .count = count,
    .name_stack = name_stack,
    .name_type = name_type,
    .owns_mapping = owns_mapping,
    .is_bookkeeping = is_bookkeeping,
    .close = close_heaps,
};
