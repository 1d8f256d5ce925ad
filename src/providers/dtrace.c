/* BEGIN and END are attached to nothing: the kernel's test run calls their programs. */
#include "providers/dtrace.h"

#include <bpf/bpf.h>

#include "base/text.h"
#include "providers/host.h"
#include "providers/kernel/names.h"

static const char *const names[] = {"BEGIN", "END", "ERROR"};

struct dtrace {
    struct probe probes[COUNT_OF(names)];
    int programs[COUNT_OF(names)];
};

static void *dtrace_open(struct host *host)
{
    struct dtrace *dtrace = ARENA_NEW(host->arena, struct dtrace);

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        dtrace->probes[i] = (struct probe){"dtrace", "", "", names[i]};
        dtrace->programs[i] = -1;
    }
    return dtrace;
}

static bool dtrace_match(void *self, const struct pattern *pattern, struct probes *out,
                         struct error *error)
{
    struct dtrace *dtrace = self;

    (void)error;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names_match(pattern, &dtrace->probes[i]))
            vector_push(out, &dtrace->probes[i]);
    return true;
}

static void dtrace_suggest(void *self, const struct pattern *pattern, struct nearest *out)
{
    const struct dtrace *dtrace = self;

    if (!glob_matches(pattern->provider, "dtrace"))
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        names_offer(out, pattern->name, names[i], &dtrace->probes[i]);
}

static bool dtrace_sites(void *self, struct probe *probe, uint32_t used_arguments,
                         struct sites *out, struct error *error)
{
    static const struct firing firing = {
        .program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
        .in_user_code = true,
        .passes_gate = true,
        .identity = IDENTITY_CONSTANT,
    };

    (void)self;
    (void)used_arguments;
    (void)error;
    if (probe->id != DTRACE_ERROR)
        vector_push(out, (struct site){.probe = probe, .firing = &firing});
    return true;
}

static bool dtrace_attach(void *self, const struct sites *sites, int program_fd, struct links *out,
                          struct error *error)
{
    struct dtrace *dtrace = self;

    (void)out;
    (void)error;
    dtrace->programs[sites->items[0].probe - dtrace->probes] = program_fd;
    return true;
}

bool dtrace_fire(void *self, enum dtrace_probe probe, struct error *error)
{
    const struct dtrace *dtrace = self;
    size_t index = probe - DTRACE_BEGIN;
    LIBBPF_OPTS(bpf_test_run_opts, options);

    if (dtrace->programs[index] >= 0 && bpf_prog_test_run_opts(dtrace->programs[index], &options))
        return error_set_errno(error, "failed to fire %s", names[index]);
    return true;
}

const struct provider dtrace_provider = {
    .name = "dtrace",
    .open = dtrace_open,
    .match = dtrace_match,
    .suggest = dtrace_suggest,
    .sites = dtrace_sites,
    .attach = dtrace_attach,
};
