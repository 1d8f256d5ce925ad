/* See sampled_code.h. */
#include "languages/java/provider/sampled_code.h"

#include <inttypes.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "languages/java/abi/stack.h"
#include "languages/java/provider/jvm.h"

enum {
    MOST_ENTRIES = 1 << 14, /* a walk of the map starts afresh when its key has gone */
    TOLERATED_PERCENT = 3,
    QUIET_MS = 1000, /* so that the JIT has made the last code again */
    LONGEST_PREPARATION_S = 20,
};

struct sighting {
    int32_t compilation;
    uint32_t samples;
};

struct sightings {
    VECTOR_OF(struct sighting);
};

static int hottest_first(const void *a, const void *b)
{
    return ORDER(((const struct sighting *)b)->samples, ((const struct sighting *)a)->samples);
}

static void take_sightings(int fd, uint32_t pid, struct sightings *out)
{
    struct java_sampled_code code;
    size_t left = MOST_ENTRIES;

    for (void *previous = NULL; left-- > 0 && bpf_map_get_next_key(fd, previous, &code) == 0;
         previous = &code)
        if (code.pid == pid)
            vector_push(out, (struct sighting){code.compilation});
    vector_for_each(sighting, out) {
        code = (struct java_sampled_code){pid, sighting->compilation};
        bpf_map_lookup_elem(fd, &code, &sighting->samples);
        bpf_map_delete_elem(fd, &code);
    }
    vector_sort(out, hottest_first);
}

static bool renew_sampled(struct jvm *jvm, struct error *error)
{
    struct sampled_code *sampled = &jvm->sampled;
    int fd = jvm->host->map_fd(jvm->host, JAVA_SAMPLED_CODE_MAP, error);
    int32_t vague[JAVA_COMPILATIONS_IN_A_REQUEST];
    struct sightings sightings = {0};
    unsigned count = 0;

    if (fd < 0)
        return false;
    take_sightings(fd, jvm->process->pid, &sightings);
    vector_for_each(sighting, &sightings) {
        sampled->samples += sighting->samples;
        if (sighting->compilation > sampled->last_vague_id)
            continue;
        sampled->vague_samples += sighting->samples;
        if (count < COUNT_OF(vague))
            vague[count++] = sighting->compilation;
    }
    vector_close(&sightings);
    return count == 0 || jvm_agent_renew(&jvm->agent, vague, count, error);
}

static void set_preparing(struct jvm *jvm, bool is_preparing)
{
    jvm->host->preparing_count += is_preparing - jvm->sampled.is_preparing;
    jvm->sampled.is_preparing = is_preparing;
}

static bool is_vague(const struct sampled_code *sampled)
{
    return sampled->vague_samples * 100 > sampled->samples * TOLERATED_PERCENT;
}

static void begin(struct jvm *jvm)
{
    struct sampled_code *sampled = &jvm->sampled;

    sampled->has_begun = true;
    sampled->began_ns = sampled->since_ns = clock_now_ns();
    if (!hotspot_describes_all_code(jvm->vm.library) && hotspot_is_running(&jvm->vm))
        sampled->last_vague_id = (int32_t)jvm_count_compilations(jvm);
    set_preparing(jvm, sampled->last_vague_id > 0 && jvm->host->can_prepare);
}

bool sampled_code_turn(struct jvm *jvm, struct error *error)
{
    struct sampled_code *sampled = &jvm->sampled;
    uint64_t now_ns = clock_now_ns();

    if (!sampled->is_wanted || jvm->state != JVM_OPEN || !jvm->is_connected) {
        set_preparing(jvm, false);
        return true;
    }
    if (!sampled->has_begun)
        begin(jvm);
    if (now_ns < sampled->next_ns)
        return true;
    sampled->next_ns = now_ns + JAVA_RENEWAL_PERIOD_MS * NS_PER_MS;
    if (!renew_sampled(jvm, error))
        return false;
    if (!sampled->is_preparing || now_ns < sampled->since_ns + QUIET_MS * NS_PER_MS)
        return true;
    set_preparing(jvm, is_vague(sampled) &&
                           now_ns < sampled->began_ns + LONGEST_PREPARATION_S * NS_PER_SECOND);
    sampled->since_ns = now_ns;
    sampled->samples = sampled->vague_samples = 0;
    return true;
}

void sampled_code_end(struct jvm *jvm)
{
    const struct sampled_code *sampled = &jvm->sampled;

    if (is_vague(sampled))
        notice(
            jvm->host->notifier,
            "%s: %" PRIu64 " of the %" PRIu64 " samples in compiled code came before it had been "
            "recompiled, and may be charged to an inlined callee or its caller. A longer profile "
            "has fewer such",
            jvm->provider_name, sampled->vague_samples, sampled->samples);
}
