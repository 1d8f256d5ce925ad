/* Tells from a waiting thread's stack why its runtime held it, by the language's wait_rules. */
#include "commands/latency/latency.h"

#include "stacks/stacks.h"

/* No system call has one of these names. */
static const struct {
    const char *name;
    const char *phrase;
} causes[WAIT_CAUSES] = {
    [WAIT_SAFEPOINT] = {"safepoint", "in a collector's pause or another safepoint"},
    [WAIT_LOCK] = {"lock", "waiting for a lock"},
    [WAIT_PARKED] = {"parked", "parked, off its carrier thread"},
};

static enum wait_cause cause_of_stack(struct latency *latency, uint64_t stack)
{
    struct stack_frames frames = {0};
    enum wait_cause cause = WAIT_OTHER;

    stacks_name(session_host(latency->session)->stacks, stack, STACK_SYMBOLS, &frames);
    for (const struct wait_rule *rule = latency->wait_rules; rule->function && !cause; rule++)
        vector_for_each(frame, &frames)
            if (frame->function && glob_matches(rule->function, frame->function))
                cause = rule->cause;
    vector_close(&frames);
    return cause;
}

const char *causes_name(struct latency *latency, uint64_t stack, const char *system_call)
{
    /* Outside a system call, a thread waits for a page wherever it is. */
    if (!latency->wait_rules || !stack || !system_call[0])
        return system_call;

    const char **known = (const char **)table_put(&latency->causes, &stack, sizeof(stack));

    if (!*known)
        *known = causes[cause_of_stack(latency, stack)].name ?: "";
    return **known ? *known : system_call;
}

const char *causes_phrase(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (causes[i].name && string_equals(causes[i].name, name))
            return causes[i].phrase;
    return NULL;
}
