/* See batches.h. */
#include "languages/java/agent/batches.h"

#include "languages/java/agent/machine.h"

void batches_begin(unsigned session, struct recorder_rings *rings,
                   const struct recorder_clock *clock)
{
    struct session *own = &agent.sessions[session];
    char *site = sonde_java_sites + (session * JAVA_SITE_KINDS + JAVA_SITE_BATCH) * JAVA_SITE_BYTES;

    own->clock = *clock;
    own->batches = (struct batch_channel){.site = (recorder_site *)site, .clock = &own->clock};
    __atomic_store_n(&own->batches.rings, rings, __ATOMIC_RELEASE);
}

static bool has_rings(const struct session *session)
{
    return __atomic_load_n(&session->batches.rings, __ATOMIC_ACQUIRE) != NULL;
}

bool batches_fire(unsigned session, enum java_site kind, uint32_t method_number)
{
    const struct session *own = &agent.sessions[session];
    struct thread *thread = has_rings(own) ? threads_current() : NULL;

    if (!thread)
        return false;
    /* Old code may hide the unmounting too. */
    if (thread->virtual_id && own->may_miss_calls) {
        batch_flush(&own->batches, &thread->writers[session]);
        return false;
    }
    return batch_fire(&own->batches, &thread->writers[session],
                      java_probe_number(method_number, kind), kind == JAVA_SITE_RETURN,
                      &thread->virtual_id, NULL);
}

void batches_flush(struct thread *carrier, unsigned sessions)
{
    for_each_session(number, sessions)
        if (has_rings(&agent.sessions[number]))
            batch_flush(&agent.sessions[number].batches, &carrier->writers[number]);
}
