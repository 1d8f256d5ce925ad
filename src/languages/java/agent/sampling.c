/*
 * HotSpot picks the allocations, and calls us through JVMTI. Nothing here allocates in the Java
 * heap or asks for a collection, and a weak reference keeps nothing alive.
 */
#include "languages/java/agent/sampling.h"

#include <poll.h>
#include <string.h>
#include <sys/mman.h>

#include "languages/java/agent/jni.h"
#include "languages/java/agent/joining.h"

#define JVMTI(name, ...) jvmti->functions[JVMTI_##name](jvmti, __VA_ARGS__)
#define JNI(name, ...) jni->functions[JNI_##name](jni, __VA_ARGS__)

enum {
    JVMTI_VERSION_11 = 0x300b0000,
    JVMTI_LIVE_PHASE = 4,
    JVMTI_NOT_AVAILABLE = 98,
    FIRST_EVENT = 50,
    EVENT_THREAD_STARTED = 52,
    EVENT_PAUSE_ENDED = 82,
    EVENT_SAMPLE = 86,
    CAN_SEE_PAUSES = 31,
    CAN_SAMPLE = 43,
    FEWEST_SLOTS = 1024,
    TRIES_BEFORE_DOUBLING = 4,
    MOST_PASSES = 4,
};

struct sampler {
    struct java_samples *samples;
    struct java_samples *active; /* the same, while threads may add to it */
    unsigned users;              /* threads that may be doing so */
    uint32_t slots_in_use;       /* none above these has been taken */
    uint32_t sample_bytes;
    uint64_t earlier_threads;
};

static struct sampler samplers[JAVA_MAX_SESSIONS];
static struct jvmti *jvmti; /* kept for good, as a late event may still come to it */
static struct java_sampling_plan plan;
static bool watches_pauses;
static uint32_t current_sample_bytes = JAVA_USUAL_SAMPLE_BYTES;
static uint32_t counts_at_pause[2];
static int64_t marked_ms;
static uint64_t started_threads;

/* Of all collections, and then of the full ones. */
static const volatile uint32_t *collection_counts(void)
{
    return &FIELD(uint32_t, *(void **)plan.heap_variable, plan.collections_offset);
}

/* A pause that is no collection ends a concurrent marking. */
static void on_pause_ended(struct jvmti *unused)
{
    const volatile uint32_t *counts = collection_counts();

    (void)unused;
    if (counts[0] == counts_at_pause[0] || counts[1] != counts_at_pause[1])
        __atomic_store_n(&marked_ms, now_ms(), __ATOMIC_RELAXED);
    counts_at_pause[0] = counts[0];
    counts_at_pause[1] = counts[1];
}

static void on_thread_started(void)
{
    __atomic_fetch_add(&started_threads, 1, __ATOMIC_RELAXED);
}

static int64_t marking_age_ms(void)
{
    typedef int64_t age_function(void);

    return watches_pauses ? now_ms() - __atomic_load_n(&marked_ms, __ATOMIC_RELAXED)
                          : JVM_FUNCTION(age_function, marking_age)();
}

/* The lowest, so that few pages are ever touched. */
static int take_cell(struct java_samples *samples)
{
    for (int i = 0; i < JAVA_SAMPLE_CELLS; i++)
        if (__atomic_load_n(&samples->cell_states[i], __ATOMIC_RELAXED) == JAVA_CELL_FREE &&
            __sync_bool_compare_and_swap(&samples->cell_states[i], JAVA_CELL_FREE, JAVA_CELL_BUSY))
            return i;
    return -1;
}

/* Tries at random in a range that grows, so that a survey has few empty slots to pass. */
static bool take_slot(struct sampler *sampler, struct java_sample_cell *cell)
{
    uint64_t random = cell->ticket;

    for (uint32_t range = FEWEST_SLOTS; range <= JAVA_SAMPLE_SLOTS; range *= 2) {
        for (uint32_t used;
             (used = __atomic_load_n(&sampler->slots_in_use, __ATOMIC_RELAXED)) < range;)
            __sync_bool_compare_and_swap(&sampler->slots_in_use, used, range);
        for (unsigned i = 0; i < TRIES_BEFORE_DOUBLING; i++) {
            random = random * 0x9e3779b97f4a7c15 + 1;
            cell->slot = (random >> 40) % range;
            if (__sync_bool_compare_and_swap(&sampler->samples->slots[cell->slot], JAVA_SLOT_FREE,
                                             cell->handle))
                return true;
        }
    }
    return false;
}

struct allocation {
    struct jni *jni;
    void *thread;
    void *object;
    void *class;
    int64_t size;
};

/* From JDK 21, a stack that is asked for without its thread holds up every virtual thread. */
static bool describe(struct java_sample_cell *cell, const struct allocation *allocation)
{
    char *class;

    if (JVMTI(GET_STACK_TRACE, allocation->thread, 0, JAVA_SAMPLE_FRAMES + 1, cell->stack.frames,
              &cell->frame_count) != 0 ||
        JVMTI(GET_CLASS_SIGNATURE, allocation->class, &class, NULL) != 0)
        return false;
    strncpy(cell->stack.class, class, sizeof(cell->stack.class) - 1);
    JVMTI(DEALLOCATE, class);
    cell->size = allocation->size;
    cell->sample_bytes = __atomic_load_n(&current_sample_bytes, __ATOMIC_RELAXED);
    return true;
}

static bool fill_cell(struct sampler *sampler, struct java_sample_cell *cell,
                      const struct allocation *allocation)
{
    struct jni *jni = allocation->jni;

    if (!describe(cell, allocation))
        return false;

    void *handle = JNI(NEW_WEAK_GLOBAL_REF, allocation->object);

    if (!handle) {
        jni->functions[JNI_EXCEPTION_CLEAR](jni);
        return false;
    }
    /* Last, since a collection before now has found the object in our hands. */
    cell->collections = collection_counts()[0];
    cell->ticket = __atomic_add_fetch(&sampler->samples->last_ticket, 1, __ATOMIC_RELAXED);
    cell->handle = (uintptr_t)handle;
    if (take_slot(sampler, cell))
        return true;
    JNI(DELETE_WEAK_GLOBAL_REF, handle);
    return false;
}

static void add_sample(struct sampler *sampler, const struct allocation *allocation)
{
    struct java_samples *samples = sampler->samples;
    int index = take_cell(samples);
    bool is_filled = index >= 0 && fill_cell(sampler, &samples->cells[index], allocation);

    if (index >= 0)
        __atomic_store_n(&samples->cell_states[index], is_filled ? JAVA_CELL_READY : JAVA_CELL_FREE,
                         __ATOMIC_RELEASE);
    if (!is_filled)
        __atomic_fetch_add(&samples->drops, 1, __ATOMIC_RELAXED);
}

static void on_sample(struct jvmti *unused, struct jni *jni, void *thread, void *object,
                      void *class, int64_t size)
{
    (void)unused;
    for (struct sampler *sampler = samplers; sampler < samplers + JAVA_MAX_SESSIONS; sampler++) {
        if (!__atomic_load_n(&sampler->active, __ATOMIC_RELAXED))
            continue;
        __atomic_fetch_add(&sampler->users, 1, __ATOMIC_SEQ_CST);
        if (__atomic_load_n(&sampler->active, __ATOMIC_SEQ_CST))
            add_sample(sampler, &(struct allocation){jni, thread, object, class, size});
        __atomic_fetch_sub(&sampler->users, 1, __ATOMIC_RELEASE);
    }
}

/* 0 if no session samples. */
static uint32_t wanted_sample_bytes(void)
{
    uint32_t shortest = 0;

    for (unsigned i = 0; i < JAVA_MAX_SESSIONS; i++)
        if (samplers[i].active && (!shortest || samplers[i].sample_bytes < shortest))
            shortest = samplers[i].sample_bytes;
    return shortest;
}

static void update_sample_bytes(void)
{
    uint32_t wanted = wanted_sample_bytes() ?: JAVA_USUAL_SAMPLE_BYTES;

    JVMTI(SET_HEAP_SAMPLING_INTERVAL, wanted);
    __atomic_store_n(&current_sample_bytes, wanted, __ATOMIC_RELAXED);
}

static int change_capabilities(enum jvmti_slot change)
{
    uint64_t bits[2] = {UINT64_C(1) << CAN_SAMPLE | (uint64_t)watches_pauses << CAN_SEE_PAUSES};

    return jvmti->functions[change](jvmti, bits);
}

static int switch_events(bool is_on)
{
    return JVMTI(SET_EVENT_NOTIFICATION_MODE, is_on, EVENT_SAMPLE, NULL) |
           JVMTI(SET_EVENT_NOTIFICATION_MODE, is_on, EVENT_THREAD_STARTED, NULL) |
           (watches_pauses ? JVMTI(SET_EVENT_NOTIFICATION_MODE, is_on, EVENT_PAUSE_ENDED, NULL)
                           : 0);
}

/* So that another tool can have the JVM's one sampler. */
static void end_events(void)
{
    switch_events(false);
    change_capabilities(JVMTI_RELINQUISH_CAPABILITIES);
}

static enum java_sampling_state begin_events(void)
{
    void *callbacks[EVENT_SAMPLE - FIRST_EVENT + 1] = {
        [EVENT_THREAD_STARTED - FIRST_EVENT] = (void *)on_thread_started,
        [EVENT_PAUSE_ENDED - FIRST_EVENT] = (void *)on_pause_ended,
        [EVENT_SAMPLE - FIRST_EVENT] = (void *)on_sample,
    };

    if (!jvmti && agent.vm->functions->get_environment(agent.vm, &jvmti, JVMTI_VERSION_11) != 0)
        return JAVA_SAMPLING_REFUSED;
    watches_pauses = plan.old_g1_flag && *(const bool *)plan.old_g1_flag;

    int status = change_capabilities(JVMTI_ADD_CAPABILITIES);

    if (status != 0)
        return status == JVMTI_NOT_AVAILABLE ? JAVA_SAMPLING_TAKEN : JAVA_SAMPLING_REFUSED;
    counts_at_pause[0] = collection_counts()[0];
    counts_at_pause[1] = collection_counts()[1];
    if (JVMTI(SET_EVENT_CALLBACKS, callbacks, (int)sizeof(callbacks)) == 0 &&
        switch_events(true) == 0)
        return JAVA_SAMPLING_RUNS;
    end_events();
    return JAVA_SAMPLING_REFUSED;
}

static void activate(struct sampler *sampler)
{
    enum java_sampling_state state = !joining_enter()        ? JAVA_SAMPLING_REFUSED
                                     : wanted_sample_bytes() ? JAVA_SAMPLING_RUNS
                                                             : begin_events();

    if (state == JAVA_SAMPLING_RUNS)
        __atomic_store_n(&sampler->active, sampler->samples, __ATOMIC_SEQ_CST);
    sampler->earlier_threads = __atomic_load_n(&started_threads, __ATOMIC_RELAXED);
    sampler->samples->state = state;
}

/* Returns whether it found any. Comparing a weak reference does not keep its object alive. */
static bool delete_handles(struct sampler *sampler, bool spares_living)
{
    struct jni *jni = joining_enter();
    uint64_t *slots = sampler->samples->slots;
    uint32_t count = __atomic_load_n(&sampler->slots_in_use, __ATOMIC_RELAXED);
    bool has_found = false;

    for (uint32_t i = 0; i < count; i++) {
        uint64_t handle = __atomic_load_n(&slots[i], __ATOMIC_ACQUIRE);

        if (handle <= JAVA_SLOT_DEAD ||
            (spares_living && !(uint8_t)(uintptr_t)JNI(IS_SAME_OBJECT, handle, NULL)))
            continue;
        JNI(DELETE_WEAK_GLOBAL_REF, handle);
        __atomic_store_n(&slots[i], JAVA_SLOT_DEAD, __ATOMIC_RELEASE);
        has_found = true;
    }
    return has_found;
}

void sampling_open(unsigned session, struct java_samples *samples,
                   const struct java_sampling_plan *given)
{
    samplers[session].samples = samples;
    if (!plan.heap_variable)
        plan = *given;
}

void sampling_survey(unsigned session, uint32_t sample_bytes)
{
    struct sampler *sampler = &samplers[session];
    struct java_samples *samples = sampler->samples;

    if (!samples)
        return;
    sampler->sample_bytes = sample_bytes;
    if (samples->state == JAVA_SAMPLING_WAITS && JVM_VARIABLE(int, phase) == JVMTI_LIVE_PHASE)
        activate(sampler);
    if (sampler->active) {
        update_sample_bytes();
        samples->sample_bytes = current_sample_bytes;
        samples->marking_age_ms = marking_age_ms();
        samples->new_threads =
            __atomic_load_n(&started_threads, __ATOMIC_RELAXED) - sampler->earlier_threads;
        samples->collections = collection_counts()[0];
        /* A collection in the middle of a pass would leave some of its dead unmarked. */
        for (unsigned pass = 0; pass < MOST_PASSES && delete_handles(sampler, true); pass++)
            continue;
    }
    __atomic_fetch_add(&samples->surveys, 1, __ATOMIC_RELEASE);
}

void sampling_close(unsigned session)
{
    struct sampler *sampler = &samplers[session];

    if (sampler->active) {
        __atomic_store_n(&sampler->active, NULL, __ATOMIC_SEQ_CST);
        update_sample_bytes();
        if (!wanted_sample_bytes())
            end_events();
        while (__atomic_load_n(&sampler->users, __ATOMIC_SEQ_CST) != 0)
            poll(NULL, 0, 1);
        delete_handles(sampler, false);
    }
    if (sampler->samples)
        munmap(sampler->samples, sizeof(*sampler->samples));
    sampler->samples = NULL;
    sampler->slots_in_use = 0;
}
