/* Empties the agent's cells, asks for surveys, and sets the distance between samples. */
#include "languages/java/heap/sampler.h"

#include <string.h>

#include "base/clock.h"
#include "languages/java/attach/attach.h"
#include "languages/java/attach/plan.h"

#define SURVEY_PERIOD_NS (100 * NS_PER_MS)
#define PACING_PERIOD_NS (200 * NS_PER_MS)
#define START_LIMIT_NS (30 * NS_PER_SECOND)
#define SETTLE_LIMIT_NS (2 * NS_PER_SECOND)

#define COST_SHARE 0.01 /* of the JVM's processor time */
#define LEAST_LOAD 0.3  /* one that uses less of a processor is taken to have time to spare */

/* ZGC reserves no one range, but keeps to this part of the address space. */
#define ZGC_START (UINT64_C(1) << 42)
#define ZGC_END (UINT64_C(5) << 44)

enum {
    CLOSEST_SAMPLE_BYTES = 128 << 10,
    WIDEST_SAMPLE_BYTES = 1 << 30,
    STEP_BYTES = 64 << 10,
    G1_MARKING_PAUSES = 2, /* which later releases count as collections */
    FEW_THREADS = 250,
    SAMPLES_FOR_A_THREAD = 10,
    SURVEY_REST_NS = 20000, /* more between surveys, for each sample */

    /* What the JVM's threads pay, roughly. */
    SAMPLE_COST_NS = 8000,
    FRAME_COST_NS = 350,
};

static bool can_sample(const struct hotspot *vm, struct error *error)
{
    if (vm->release >= JAVA_FIRST_SAMPLING_RELEASE)
        return true;
    return error_set(error, "process %d runs JDK %u, and sampling its heap takes JDK %d or later",
                     vm->process->pid, vm->release, JAVA_FIRST_SAMPLING_RELEASE);
}

static bool has_generational_shenandoah(const struct hotspot *vm)
{
    char mode[32] = "";

    process_read_string(vm->process, hotspot_pointer(vm, hotspot_symbol(vm, "ShenandoahGCMode")),
                        mode, sizeof(mode));
    return hotspot_flag(vm, "UseShenandoahGC", false) && string_equals(mode, "generational");
}

static void learn_collector(struct sampler *sampler)
{
    const struct hotspot *vm = &sampler->vm;
    bool is_zgc = hotspot_flag(vm, "UseZGC", false);
    uint64_t region;

    sampler->counts_collections = !is_zgc && !hotspot_flag(vm, "UseShenandoahGC", false);
    sampler->false_collections = hotspot_flag(vm, "UseG1GC", false) ? G1_MARKING_PAUSES : 0;
    sampler->times_markings = !has_generational_shenandoah(vm); /* it says so of every cycle */
    hotspot_field(vm, "CollectedHeap::_reserved", &region);
    region += hotspot_read_field(vm, 0, "Universe::_collectedHeap", sizeof(uint64_t));

    uint64_t start = hotspot_read_field(vm, region, "MemRegion::_start", sizeof(uint64_t));
    uint64_t words = hotspot_read_field(vm, region, "MemRegion::_word_size", sizeof(uint64_t));

    sampler->heap_start = is_zgc ? ZGC_START : start;
    sampler->heap_end = is_zgc ? ZGC_END : start + words * sizeof(uint64_t);
}

static bool copy_cell(const struct java_sample_cell *shared, struct java_sample_cell *out)
{
    memcpy(out, shared, offsetof(struct java_sample_cell, stack.frames));
    if (out->frame_count < 0 || (size_t)out->frame_count > COUNT_OF(out->stack.frames) ||
        out->slot >= JAVA_SAMPLE_SLOTS || out->size == 0 || out->sample_bytes == 0)
        return false;
    memcpy(out->stack.frames, shared->stack.frames, out->frame_count * sizeof(*out->stack.frames));
    return true;
}

static void empty_cells(struct sampler *sampler)
{
    struct java_samples *shared = sampler->agent.samples;
    uint64_t now_ns = clock_now_ns();
    struct java_sample_cell cell;

    for (size_t i = 0; i < JAVA_SAMPLE_CELLS; i++) {
        if (__atomic_load_n(&shared->cell_states[i], __ATOMIC_ACQUIRE) != JAVA_CELL_READY)
            continue;
        if (copy_cell(&shared->cells[i], &cell) && sampler->samples.count < JAVA_SAMPLE_SLOTS) {
            samples_add(&sampler->samples, &cell, now_ns);
            sampler->cost_ns += SAMPLE_COST_NS + (uint64_t)cell.frame_count * FRAME_COST_NS;
        }
        __atomic_store_n(&shared->cell_states[i], JAVA_CELL_FREE, __ATOMIC_RELEASE);
    }
    sampler->drops = shared->drops;
}

static void take_survey(struct sampler *sampler)
{
    struct java_samples *shared = sampler->agent.samples;
    uint64_t age_ms = MAX(shared->marking_age_ms, 0);
    bool was_marked = sampler->times_markings && age_ms < sampler->survey_ns / NS_PER_MS;

    vector_for_each(sample, &sampler->samples) {
        sample->is_dead = shared->slots[sample->slot] == JAVA_SLOT_DEAD;
        if (sample->is_dead)
            __atomic_store_n(&shared->slots[sample->slot], JAVA_SLOT_FREE, __ATOMIC_RELAXED);
    }
    samples_note_survey(&sampler->samples,
                        &(struct survey){sampler->survey_ns,
                                         was_marked ? sampler->survey_ns - age_ms * NS_PER_MS : 0,
                                         sampler->counts_collections ? shared->collections : 0,
                                         sampler->false_collections});
    sampler->actual_bytes = shared->sample_bytes;

    /* HotSpot draws a thread's first sample from its address, which later threads use again. */
    sampler->is_biased =
        shared->new_threads > FEW_THREADS + shared->last_ticket / SAMPLES_FOR_A_THREAD;
}

/* Time that passes is no measure, as a JVM may be busy and yet get only part of a processor. */
static void pace(struct sampler *sampler, uint64_t now_ns)
{
    if (sampler->fixed_bytes || now_ns - sampler->paced_ns < PACING_PERIOD_NS)
        return;

    uint64_t processor_ns =
        MAX(clock_processor_ns(sampler->vm.process->pid), sampler->paced_processor_ns);
    double budget_ns = COST_SHARE * MAX((double)(processor_ns - sampler->paced_processor_ns),
                                        LEAST_LOAD * (double)(now_ns - sampler->paced_ns));
    double affordable = (double)sampler->actual_bytes * (double)sampler->cost_ns / budget_ns;
    double wanted = MAX(affordable, MAX(sampler->sample_bytes / 2, CLOSEST_SAMPLE_BYTES));

    if (sampler->cost_ns > 0) /* or each burst would begin with too many samples */
        sampler->sample_bytes = ALIGN_UP((uint32_t)MIN(wanted, WIDEST_SAMPLE_BYTES), STEP_BYTES);
    sampler->cost_ns = 0;
    sampler->paced_ns = now_ns;
    sampler->paced_processor_ns = processor_ns;
}

static bool ask_for_survey(struct sampler *sampler, struct error *error)
{
    sampler->survey_ns = clock_now_ns();
    sampler->surveys_asked++;
    sampler->is_surveying = true;
    return jvm_agent_survey(&sampler->agent, sampler->sample_bytes, error);
}

static bool check_state(struct sampler *sampler, struct error *error)
{
    uint32_t state = sampler->agent.samples->state;
    pid_t pid = sampler->vm.process->pid;

    if (state == JAVA_SAMPLING_WAITS)
        return true;
    if (state == JAVA_SAMPLING_TAKEN) {
        error_set(error, "another agent in process %d has the JVM's one sampler of allocations",
                  pid);
        return error_fix(error, "Stop the profiler that has it, or use --heap native.");
    }
    if (state != JAVA_SAMPLING_RUNS)
        return error_set(error, "the JVM of process %d would not sample its allocations", pid);
    learn_collector(sampler);
    sampler->is_running = true;
    sampler->paced_ns = clock_now_ns();
    sampler->paced_processor_ns = clock_processor_ns(pid);
    return true;
}

static bool listen_to_agent(struct sampler *sampler, struct error *error)
{
    bool is_surveyed = sampler->is_surveying &&
                       __atomic_load_n(&sampler->agent.samples->surveys, __ATOMIC_ACQUIRE) ==
                           sampler->surveys_asked;
    struct java_event event;

    empty_cells(sampler);
    if (jvm_agent_next_event(&sampler->agent, &event))
        return error_set(error, "the agent in process %d has no room for %s",
                         sampler->vm.process->pid,
                         event.kind == JAVA_EVENT_REFUSED ? "another sonde" : "its samples");
    if (!is_surveyed)
        return true;
    sampler->is_surveying = false;
    if (!sampler->is_running && !check_state(sampler, error))
        return false;
    if (sampler->is_running)
        take_survey(sampler);
    return true;
}

static bool begin(struct sampler *sampler, const struct java_sampling_plan *plan,
                  struct error *error)
{
    sampler->samples.vm = &sampler->vm;
    sampler->sample_bytes =
        MIN(sampler->fixed_bytes ?: JAVA_USUAL_SAMPLE_BYTES, WIDEST_SAMPLE_BYTES);
    return jvm_agent_sample(&sampler->agent, plan, error);
}

/* Even a JVM that can't be sampled is sent the plan, so that it forgets the agent's option. */
static bool greet_launched(struct sampler *sampler, struct error *error)
{
    struct process *process = sampler->agent.process;
    struct java_sampling_plan plan;

    return process_refresh(process, error) && hotspot_open(&sampler->vm, process, error) &&
           jvm_plan_sampling(&sampler->vm, &plan, error) && begin(sampler, &plan, error) &&
           can_sample(&sampler->vm, error);
}

bool sampler_turn(struct sampler *sampler, struct error *error)
{
    uint64_t now_ns = clock_now_ns();

    if (!sampler->agent.samples)
        return !jvm_agent_accept(&sampler->agent) || greet_launched(sampler, error);
    if (!listen_to_agent(sampler, error))
        return false;
    if (sampler->is_surveying || sampler->agent.has_ended ||
        (sampler->is_running &&
         now_ns - sampler->survey_ns < SURVEY_PERIOD_NS + sampler->samples.count * SURVEY_REST_NS))
        return true;
    if (sampler->is_running)
        pace(sampler, now_ns);
    return ask_for_survey(sampler, error);
}

/*
 * Any JVMTI environment has HotSpot report each switch of a virtual thread from then on. It has no
 * sampler without one, and its own undo is for tests, and unsafe while such threads run.
 */
static void warn_of_virtual_threads(const struct hotspot *vm, const struct notifier *notifier)
{
    uint64_t entry = hotspot_symbol(vm, "_ZN17ContinuationEntry14_enter_specialE");
    uint64_t reports =
        hotspot_symbol(vm, "_ZN27JvmtiVTMSTransitionDisabler25_VTMS_notify_jvmti_eventsE");

    /* The entry is generated when the first one runs. */
    if (hotspot_pointer(vm, entry) && !hotspot_number(vm, reports, sizeof(bool)))
        notice(notifier,
               "process %d uses virtual threads, and sampling its Java heap makes each of their "
               "switches about 0.1 us slower until the JVM exits; --heap native does not",
               vm->process->pid);
}

bool sampler_attach(struct sampler *sampler, struct process *process,
                    const struct notifier *notifier, struct error *error)
{
    struct java_sampling_plan plan;

    if (!hotspot_open(&sampler->vm, process, error) || !can_sample(&sampler->vm, error) ||
        !jvm_plan_sampling(&sampler->vm, &plan, error) ||
        !jvm_attach_is_allowed(&sampler->vm, error))
        return false;
    warn_of_virtual_threads(&sampler->vm, notifier);
    if (!jvm_agent_load(&sampler->agent, &sampler->vm, error) || !begin(sampler, &plan, error))
        return false;
    for (uint64_t deadline_ns = clock_now_ns() + START_LIMIT_NS; !sampler->is_running;
         clock_sleep_ns(NS_PER_MS)) {
        if (!sampler_turn(sampler, error))
            return false;
        if (sampler->agent.has_ended || clock_now_ns() > deadline_ns)
            return error_set(error, "the agent in process %d did not begin to sample",
                             process->pid);
    }
    return true;
}

bool sampler_launch(struct sampler *sampler, struct launch *launch, struct process *process,
                    struct error *error)
{
    return jvm_agent_launch(&sampler->agent, launch, process, error);
}

static bool await_survey(struct sampler *sampler, uint64_t deadline_ns)
{
    struct error ignored;

    while (listen_to_agent(sampler, &ignored) && sampler->is_surveying &&
           !sampler->agent.has_ended && clock_now_ns() < deadline_ns)
        clock_sleep_ns(NS_PER_MS);
    return !sampler->is_surveying;
}

bool sampler_settle(struct sampler *sampler)
{
    uint64_t deadline_ns = clock_now_ns() + SETTLE_LIMIT_NS;
    struct error ignored;

    return sampler->is_running && await_survey(sampler, deadline_ns) &&
           ask_for_survey(sampler, &ignored) && await_survey(sampler, deadline_ns);
}

void sampler_leave(struct sampler *sampler)
{
    jvm_agent_close(&sampler->agent);
    hotspot_close(&sampler->vm);
    sampler->is_running = false;
}

void sampler_close(struct sampler *sampler)
{
    sampler_leave(sampler);
    samples_close(&sampler->samples);
}
