/*
 * Two functions of HotSpot's test interface do the work, each with one call diverted: the empty
 * safepoint runs our changes, and "deoptimise everything" discards only what we choose.
 */
#include "languages/java/agent/commit.h"

#include <string.h>

#include "languages/java/agent/callers.h"
#include "languages/java/agent/compilers.h"
#include "languages/java/agent/joining.h"
#include "languages/java/agent/methods.h"
#include "languages/java/agent/pace.h"
#include "languages/java/agent/threads.h"

enum {
    LIVE_PHASE = 4,
    OPERATION_SLOTS = 24, /* more than any VM_Operation has */
    LEVEL_C1_FINAL = 1,
    LEVEL_C1_LAST = 3,
    LAST_LIVE_STATE_IN_JDK_8 = 1,
    LAST_LIVE_STATE_IN_JDK_11 = 2,
    MARK_WITHOUT_COUNTING = 2,
};

typedef void white_box_function(struct jni *, void *object);
typedef void execute_function(void *operation);
typedef void for_each_class_function(void (*visit)(struct klass *));
typedef void for_each_blob_function(void (*visit)(void *));
typedef void lock_function(void *monitor);
typedef void mark_all_function(void);
typedef void mark_function(void *compiled, bool counts);
typedef void mark_in_scope_function(void *scope, void *compiled, bool counts);

static struct commit {
    unsigned ended_sessions;
    bool suspects_all;
    bool adds;
    bool removes;
    bool alters_probes; /* removes some, or has them pass more values */
    bool discards_all;
    enum callers_result callers;
    bool may_have_missed;
    bool only_renews;
    const int32_t *chosen; /* the compilations to renew; if NULL, all that are unrecorded */
    unsigned chosen_count;
} commit;

/* Some code that lists a traced method, or a near caller, was left. It is renewed first. */
static bool has_near_code;

/* Compilations after this one list the methods that they have inlined. */
static int last_unrecorded_id;
static bool has_asked_for_records;

bool commit_is_possible(void)
{
    return JVM_VARIABLE(int, phase) == LIVE_PHASE;
}

void commit_note_fresh_start(void)
{
    JVM_VARIABLE(bool, records_dependencies) = true;
    has_asked_for_records = true;
}

/* The flag is left on, as it is by default from JDK 23, so that this is needed only once. */
static void learn_inlining(void)
{
    /* Another agent's capabilities can turn the flag off again. */
    if (!JVM_VARIABLE(bool, records_dependencies) ||
        !(has_asked_for_records || JVM_VARIABLE(bool, has_all_dependencies)))
        last_unrecorded_id = JVM_VARIABLE(int, compilations);
    commit_note_fresh_start();
}

/* Compiled code uses an intrinsic without a trace. */
static void note_changing(const struct method *method)
{
    if (JVM_FIELD(uint16_t, method, method_intrinsic) & java_intrinsic_mask(agent.plan.release))
        commit.discards_all = true;
    if (methods_find(method)->wanted)
        callers_note_changing(method);
}

static void update_class(struct klass *klass)
{
    if (JVM_FIELD(int, klass, class_shape) > 0)
        methods_update_class(klass, note_changing);
}

static void run_at_safepoint(void *operation)
{
    (void)operation;
    pthread_mutex_lock(&agent.lock);
    for_each_traced(traced) {
        bool is_wanted = traced->wanted != 0;

        traced->is_changing = is_wanted != traced->is_installed ||
                              (is_wanted && commit.suspects_all) ||
                              traced->roots & ~traced->installed_roots;
        commit.alters_probes |= traced->is_changing && traced->is_installed;
        traced->installed_roots = traced->roots;
        traced->is_installed = is_wanted;
        commit.adds |= traced->is_changing && is_wanted;
        commit.removes |= traced->is_changing && !is_wanted;
    }
    if (commit.adds)
        learn_inlining();
    if (commit.adds || commit.removes) {
        callers_begin();
        JVM_FUNCTION(for_each_class_function, for_each_class)(update_class);
        if (commit.adds && !commit.discards_all)
            commit.callers = callers_find();
        compilers_invalidate();
    }
    if (commit.ended_sessions)
        threads_forget_sessions(commit.ended_sessions);
    pthread_mutex_unlock(&agent.lock);
}

void commit_hook_safepoint(void *operation)
{
    static void *slots[OPERATION_SLOTS];

    if (is_control_thread()) {
        memcpy((void *)slots, *(void **)operation, sizeof(slots));
        slots[agent.plan.operation_slot] = (void *)run_at_safepoint;
        *(void **)operation = (void *)slots;
    }
    ORIGINAL(execute_function, SAFEPOINT)(operation);
}

static struct method **section_address(void *compiled, struct java_section section)
{
    char *base = section.base == JAVA_ABSENT ? compiled : FIELD(char *, compiled, section.base);
    int distance = section.distance == JAVA_ABSENT ? 0 : FIELD(int, compiled, section.distance);

    return (struct method **)(base + distance);
}

static bool is_by_c1(void *compiled)
{
    unsigned level = JVM_FIELD(uint8_t, compiled, compiled_level);

    return level >= LEVEL_C1_FINAL && level <= LEVEL_C1_LAST;
}

/* A native method's wrapper has no level, and inlines nothing. */
static bool is_unrecorded(void *compiled)
{
    return JVM_FIELD(int, compiled, compiled_id) <= last_unrecorded_id &&
           JVM_FIELD(uint8_t, compiled, compiled_level) != 0;
}

static bool is_in_use(void *compiled)
{
    return JVM_FIELD(int8_t, compiled, compiled_state) == 0;
}

static bool is_changing(const void *method)
{
    return methods_find(method)->is_changing;
}

static bool lists_any(void *compiled, bool (*is_sought)(const void *method))
{
    struct method **end = section_address(compiled, agent.plan.layout.metadata_end);

    for (struct method **at = section_address(compiled, agent.plan.layout.metadata); at < end; at++)
        if (is_sought(*at))
            return true;
    return is_sought(JVM_FIELD(struct method *, compiled, compiled_method));
}

static bool is_chosen(void *compiled)
{
    for (unsigned i = 0; i < commit.chosen_count; i++)
        if (commit.chosen[i] == JVM_FIELD(int, compiled, compiled_id))
            return true;
    return false;
}

static bool is_traced(const void *method)
{
    return methods_find(method)->wanted;
}

static bool is_near(void *compiled)
{
    return lists_any(compiled, is_traced) || lists_any(compiled, callers_include);
}

static bool is_affordable(void *compiled)
{
    if (commit.only_renews ? !pace_allows_more()
                           : !pace_has_room_for(JVM_FIELD(int, compiled, blob_size)))
        return false;
    if (is_in_use(compiled))
        pace_charge(JVM_FIELD(int, compiled, blob_size), is_by_c1(compiled));
    return true;
}

static bool is_due_for_renewal(void *compiled)
{
    return (commit.chosen ? is_chosen(compiled)
                          : is_unrecorded(compiled) && (!has_near_code || is_near(compiled))) &&
           is_affordable(compiled);
}

/* When counts may be short in any case, even the code that is known to hold a method can wait. */
static bool can_wait(void *compiled)
{
    return commit.adds && !commit.alters_probes && !commit.discards_all &&
           commit.callers != CALLERS_ALL && last_unrecorded_id >= JAVA_WARM_COMPILATIONS &&
           is_unrecorded(compiled) && !is_by_c1(compiled) &&
           !is_changing(JVM_FIELD(struct method *, compiled, compiled_method));
}

/* C1 never records what it inlines through a method handle. */
static bool may_hide_method(void *compiled)
{
    if (!is_unrecorded(compiled) && !is_by_c1(compiled))
        return false;
    if (lists_any(compiled, callers_include) ||
        callers_include_handle(JVM_FIELD(struct method *, compiled, compiled_method)) ||
        (is_by_c1(compiled) && commit.callers == CALLERS_UNKNOWN))
        return true;
    if (!is_unrecorded(compiled) || commit.callers == CALLERS_ALL)
        return false;
    if (last_unrecorded_id < JAVA_WARM_COMPILATIONS)
        return true;
    commit.may_have_missed = true;
    return false;
}

static bool is_outdated(void *compiled)
{
    if (commit.only_renews)
        return is_due_for_renewal(compiled);
    /* It may call what it would have inlined, and no later tier will put that right. */
    if (commit.removes && JVM_FIELD(uint8_t, compiled, compiled_level) == LEVEL_C1_FINAL)
        return true;
    if (can_wait(compiled)) {
        commit.may_have_missed = has_near_code = true;
        return is_near(compiled) && is_affordable(compiled);
    }
    return commit.discards_all || lists_any(compiled, is_changing) ||
           (commit.adds && may_hide_method(compiled));
}

/* HotSpot bans from C2 a method that was deoptimised 400 times, so ours must not count. */
void commit_hook_mark(void *compiled, bool counts)
{
    if (!is_control_thread())
        ORIGINAL(mark_function, MARK)(compiled, counts);
    else if (is_outdated(compiled))
        ORIGINAL(mark_function, MARK)(compiled, false);
}

void commit_hook_mark_in_scope(void *scope, void *compiled, bool counts)
{
    if (!is_control_thread())
        ORIGINAL(mark_in_scope_function, MARK_IN_SCOPE)(scope, compiled, counts);
    else if (is_outdated(compiled))
        ORIGINAL(mark_in_scope_function, MARK_IN_SCOPE)(scope, compiled, false);
}

/* JDK 8 counts every discard of C2's code, so an earlier one is taken back. */
static void mark_in_jdk_8(void *compiled)
{
    if (is_in_use(compiled) && !is_by_c1(compiled)) {
        void *method = JVM_FIELD(void *, compiled, compiled_method);
        void *profile = JVM_FIELD(void *, method, method_profile);

        if (profile && agent.plan.layout.profile_discards != JAVA_ABSENT &&
            JVM_FIELD(unsigned, profile, profile_discards) > 0)
            JVM_FIELD(unsigned, profile, profile_discards)--;
    }
    JVM_FIELD(bool, compiled, compiled_mark) = true;
}

static void mark_if_outdated(void *blob)
{
    bool is_jdk_8 = agent.plan.release == JAVA_FIRST_RELEASE;

    if (strcmp(JVM_FIELD(char *, blob, blob_name), "nmethod") != 0 ||
        JVM_FIELD(int8_t, blob, compiled_state) >
            (is_jdk_8 ? LAST_LIVE_STATE_IN_JDK_8 : LAST_LIVE_STATE_IN_JDK_11) ||
        !is_outdated(blob))
        return;
    if (is_jdk_8)
        mark_in_jdk_8(blob);
    else
        JVM_FIELD(int, blob, compiled_mark) = MARK_WITHOUT_COUNTING;
}

/* Up to JDK 11 no function marks one method, so this stands in for the whole loop. */
void commit_hook_mark_all(void)
{
    void *lock = JVM_VARIABLE(void *, code_lock);

    if (!is_control_thread()) {
        ORIGINAL(mark_all_function, MARK_ALL)();
        return;
    }
    JVM_FUNCTION(lock_function, lock_in_place)(lock);
    JVM_FUNCTION(for_each_blob_function, for_each_blob)(mark_if_outdated);
    JVM_FUNCTION(lock_function, unlock)(lock);
}

bool commit_may_have_missed(void)
{
    return commit.may_have_missed;
}

/* Returns whether all of them have gone. */
static bool renew(const int32_t *chosen, unsigned chosen_count)
{
    struct jni *jni = commit_is_possible() ? joining_enter() : NULL;

    pace_update();
    if (!jni || !pace_allows_more())
        return false;
    commit = (struct commit){.only_renews = true, .chosen = chosen, .chosen_count = chosen_count};
    JVM_FUNCTION(white_box_function, deoptimize_all)(jni, NULL);
    return pace_allows_more();
}

bool commit_renew_some_code(void)
{
    if (renew(NULL, 0)) {
        if (!has_near_code)
            last_unrecorded_id = 0;
        has_near_code = false;
    }
    return last_unrecorded_id != 0;
}

void commit_renew_compilations(const int32_t *ids, unsigned count)
{
    if (count <= JAVA_COMPILATIONS_IN_A_REQUEST)
        renew(ids, count);
}

bool commit_changes(unsigned ended_sessions, bool suspects_all)
{
    struct jni *jni = joining_enter();

    if (!jni)
        return false;
    commit = (struct commit){ended_sessions, suspects_all};
    JVM_FUNCTION(white_box_function, force_safepoint)(jni, NULL);
    if (commit.adds || commit.removes) {
        compilers_wait_for_installs();
        pace_update();
        JVM_FUNCTION(white_box_function, deoptimize_all)(jni, NULL);
        pace_charge_attach();
    }
    return true;
}
