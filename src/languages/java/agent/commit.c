/*
 * Two functions of HotSpot's test interface do the work, each with one call diverted: the empty
 * safepoint runs our changes, and "deoptimise everything" discards only what we choose.
 */
#include "languages/java/agent/commit.h"

#include <string.h>

#include "languages/java/agent/compilers.h"
#include "languages/java/agent/joining.h"
#include "languages/java/agent/methods.h"
#include "languages/java/agent/threads.h"

enum {
    LIVE_PHASE = 4,
    OPERATION_SLOTS = 24, /* more than any VM_Operation has */
    LEVEL_C1_FINAL = 1,
    LEVEL_C1_LAST = 3,
};

typedef void white_box_function(struct jni *, void *object);
typedef void execute_function(void *operation);
typedef void for_each_class_function(void (*visit)(struct klass *));
typedef void mark_function(void *compiled, bool counts);
typedef void mark_in_scope_function(void *scope, void *compiled, bool counts);

static struct commit {
    unsigned ended_sessions;
    bool suspects_all;
    bool adds;
    bool removes;
    bool discards_all;
} commit;

/* All compiled code lists the methods that it has inlined. */
static bool knows_inlining;

bool commit_is_possible(void)
{
    return JVM_VARIABLE(int, phase) == LIVE_PHASE;
}

void commit_note_fresh_start(void)
{
    JVM_VARIABLE(bool, records_dependencies) = true;
    knows_inlining = true;
}

/* The flag is left on, as it is by default from JDK 23, so that this is needed only once. */
static void learn_inlining(void)
{
    /* Another agent's capabilities can turn the flag off again. */
    knows_inlining = JVM_VARIABLE(bool, records_dependencies) &&
                     (knows_inlining || JVM_VARIABLE(bool, has_all_dependencies));
    commit.discards_all |= !knows_inlining;
    commit_note_fresh_start();
}

static void update_class(struct klass *klass)
{
    if (JVM_FIELD(int, klass, class_shape) > 0)
        commit.discards_all |= methods_update_class(klass);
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
        traced->installed_roots = traced->roots;
        traced->is_installed = is_wanted;
        commit.adds |= traced->is_changing && is_wanted;
        commit.removes |= traced->is_changing && !is_wanted;
    }
    if (commit.adds)
        learn_inlining();
    if (commit.adds || commit.removes) {
        JVM_FUNCTION(for_each_class_function, for_each_class)(update_class);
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

static bool is_outdated(void *compiled)
{
    unsigned level = JVM_FIELD(uint8_t, compiled, compiled_level);
    struct method **end = section_address(compiled, agent.plan.layout.metadata_end);

    if (commit.discards_all)
        return true;
    /* C1 keeps no record of what it inlines through a method handle. */
    if (commit.adds && level >= LEVEL_C1_FINAL && level <= LEVEL_C1_LAST)
        return true;
    /* It may call what it would have inlined, and no later tier will put that right. */
    if (commit.removes && level == LEVEL_C1_FINAL)
        return true;
    for (struct method **at = section_address(compiled, agent.plan.layout.metadata); at < end; at++)
        if (methods_find(*at)->is_changing)
            return true;
    return methods_find(JVM_FIELD(struct method *, compiled, compiled_method))->is_changing;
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

bool commit_changes(unsigned ended_sessions, bool suspects_all)
{
    struct jni *jni = joining_enter();

    if (!jni)
        return false;
    commit = (struct commit){ended_sessions, suspects_all};
    JVM_FUNCTION(white_box_function, force_safepoint)(jni, NULL);
    if (commit.adds || commit.removes) {
        compilers_wait_for_installs();
        JVM_FUNCTION(white_box_function, deoptimize_all)(jni, NULL);
    }
    return true;
}
