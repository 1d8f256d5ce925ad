/*
 * A probe must exist before its method's first call, and only sonde can make one. So the thread
 * that links a watched class waits for sonde's answer: for a limited time, and in a way that lets
 * the rest of the JVM run and reach safepoints.
 */
#include "languages/java/agent/linking.h"

#include <string.h>

#include "languages/java/agent/control.h"
#include "languages/java/agent/values.h"

enum {
    NAP_MS = 1,
};

typedef void link_function(struct method *, void *handle, struct java_thread *);
typedef void lock_function(void *monitor);
typedef void wait_function(void *monitor, long first, long second, long third);

struct ticket {
    uint64_t number; /* 0 for none */
    uint64_t epoch;  /* of the session */
};

static bool name_matches(const struct klass *klass, const char *pattern)
{
    char name[JAVA_NAME_BYTES];

    java_spell_class(symbol_text(class_name(klass)), symbol_length(class_name(klass)), name);
    return java_class_matches(pattern, name);
}

static bool declares(const struct klass *klass, const char *pattern)
{
    for (int i = 0; i < array_length(class_methods(klass)); i++) {
        const struct symbol *symbol = method_name(array_at(class_methods(klass), i));
        char name[JAVA_NAME_BYTES];

        java_spell_class(symbol_text(symbol), symbol_length(symbol), name);
        if (java_name_matches(pattern, name))
            return true;
    }
    return false;
}

static bool has_watched_supertype(const struct klass *klass, const struct java_watch *watch)
{
    const char *pattern = watch->class_pattern;
    const void *interfaces = JVM_FIELD(void *, klass, class_interfaces);

    for (int i = 0; i < array_length(interfaces); i++)
        if (name_matches(array_at(interfaces, i), pattern))
            return true;
    while ((klass = JVM_FIELD(struct klass *, klass, class_super)))
        if ((watch->takes_overrides ||
             JVM_FIELD(uint16_t, klass, class_access) & JAVA_ACCESS_ABSTRACT) &&
            name_matches(klass, pattern))
            return true;
    return false;
}

static bool is_watched(const struct session *session, const struct klass *klass)
{
    for (size_t i = 0; i < session->watch_count; i++) {
        const struct java_watch *watch = &session->watches[i];

        if (name_matches(klass, watch->class_pattern)
                ? watch->is_exact || declares(klass, watch->method_pattern)
                : watch->is_exact && has_watched_supertype(klass, watch))
            return true;
    }
    return false;
}

static void give_up(struct session *session)
{
    session->is_late = true;
    session->losses[JAVA_LOSS_LATE_CLASS]++;
}

static struct ticket announce(struct session *session, const struct klass *klass)
{
    struct java_event event = {.kind = JAVA_EVENT_LINKED, .address = (uintptr_t)klass};

    if (!is_watched(session, klass))
        return (struct ticket){0};
    event.ticket = ++session->last_ticket;
    /* The control thread links classes when it joins the JVM, and can't wait for itself. */
    if (session->is_late || !control_send(session, &event) || is_control_thread()) {
        give_up(session);
        return (struct ticket){0};
    }
    return (struct ticket){event.ticket, session->epoch};
}

static bool is_waiting(const struct session *session, struct ticket ticket)
{
    return session->is_planned && session->epoch == ticket.epoch &&
           session->released_ticket < ticket.number;
}

/* The monitor is one that the JVM uses only when it exits. */
static void nap_in_vm(void)
{
    void *monitor = JVM_VARIABLE(void *, idle_monitor);

    JVM_FUNCTION(lock_function, lock)(monitor);
    if (agent.plan.release <= JAVA_LAST_OLD_RELEASE)
        JVM_FUNCTION(wait_function, wait)(monitor, false, NAP_MS, false);
    else
        JVM_FUNCTION(wait_function, wait)(monitor, NAP_MS, 0, 0);
    JVM_FUNCTION(lock_function, unlock)(monitor);
}

static void wait_for_sessions(const struct klass *klass)
{
    int64_t deadline_ms = now_ms() + JAVA_HOLD_LIMIT_MS;
    struct ticket tickets[JAVA_MAX_SESSIONS];

    for (unsigned i = 0; i < JAVA_MAX_SESSIONS; i++)
        tickets[i] = announce(&agent.sessions[i], klass);
    for (unsigned i = 0; i < JAVA_MAX_SESSIONS; i++) {
        while (is_waiting(&agent.sessions[i], tickets[i])) {
            if (now_ms() > deadline_ms) {
                give_up(&agent.sessions[i]);
                break;
            }
            pthread_mutex_unlock(&agent.lock);
            nap_in_vm();
            pthread_mutex_lock(&agent.lock);
        }
    }
}

/*
 * A class's methods are linked from one end of its array to the other. Up to JDK 11 that is from
 * the last to the first, and an archived method has its entry beforehand.
 */
static bool completes_class(const struct method *method)
{
    const void *all = class_methods(method_class(method));

    if (array_length(all) == 0)
        return false;

    const struct method *first = array_at(all, 0);
    const struct method *last = array_at(all, array_length(all) - 1);

    if (agent.plan.release <= JAVA_LAST_OLD_RELEASE)
        return method == first;
    return (method == first || method == last) && method_entry(first) && method_entry(last);
}

void linking_hook(struct method *method, void *handle, struct java_thread *thread)
{
    if (!method_entry(method) && methods_find(method) != methods.traced) {
        pthread_mutex_lock(&agent.lock);
        methods_forget(method);
        pthread_mutex_unlock(&agent.lock);
    }
    values_forget_classes();
    ORIGINAL(link_function, LINK_METHOD)(method, handle, thread);
    if (!completes_class(method))
        return;
    pthread_mutex_lock(&agent.lock);
    wait_for_sessions(method_class(method));
    methods_update_class(method_class(method), NULL);
    pthread_mutex_unlock(&agent.lock);
}
