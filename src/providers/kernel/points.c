/* Attaches programs to tracepoints, kernel functions and clocks. */
#include "providers/kernel/points.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/bpf_calls.h"
#include "base/file.h"
#include "base/kernel_features.h"
#include "base/memory.h"

enum {
    KPROBE_ON_RETURN = 1, /* in perf_event_attr.config */
};

void points_add_site(struct host *host, struct sites *sites, struct site site, struct point point)
{
    site.detail = arena_copy(host->arena, &point, sizeof(point));
    vector_push(sites, site);
}

/* The cookie is newer than the libbpf and the headers that we build with. */
static int open_tracepoint(const char *name, int program_fd, uint64_t cookie)
{
    struct {
        uint64_t name;
        uint32_t program_fd;
        uint32_t padding;
        uint64_t cookie;
    } request = {.name = (uintptr_t)name, .program_fd = program_fd, .cookie = cookie};

    return (int)syscall(SYS_bpf, BPF_RAW_TRACEPOINT_OPEN, &request, sizeof(request));
}

bool points_tracepoints_take_cookies(void)
{
    /* An older kernel rejects the unknown field before it looks at the descriptor. */
    return open_tracepoint("", -1, 1) < 0 && errno == EBADF;
}

bool points_kprobes_attach_together(void)
{
    int program_fd =
        load_trial_program((struct trial_program){BPF_PROG_TYPE_KPROBE, BPF_TRACE_KPROBE_MULTI});

    /* A kernel that has them gets as far as finding fault with the empty list. */
    bool supported =
        program_fd >= 0 && bpf_link_create(program_fd, 0, BPF_TRACE_KPROBE_MULTI, NULL) == -EINVAL;

    file_close(&program_fd);
    return supported;
}

bool points_accept(const struct firing *firing, uint32_t context_words)
{
    int fd = load_trial_program((struct trial_program){firing->program_type, firing->attach_type,
                                                       firing->can_sleep, firing->attach_btf_id,
                                                       firing->attach_btf_fd, context_words});
    bool accepted = fd >= 0;

    file_close(&fd);
    return accepted;
}

static bool keep(int link_fd, struct links *out)
{
    if (link_fd >= 0)
        vector_push(out, {link_fd});
    return link_fd >= 0;
}

static bool attach_counter(const struct point *point, int program_fd, uint64_t cookie,
                           struct links *out)
{
    bool is_clock = point->kind != POINT_SOFTWARE_EVENT;
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .config = is_clock ? PERF_COUNT_SW_CPU_CLOCK : point->counter,
        .sample_period = is_clock ? point->period_ns : 1,
    };
    int cpu_count = libbpf_num_possible_cpus();
    bool attached = false;

    for (int cpu = 0; cpu < cpu_count; cpu++) {
        if (keep(link_perf_event(event, -1, cpu, program_fd, cookie), out))
            attached = true;
        else if (errno != ENODEV) /* offline */
            return false;
        if (attached && point->kind == POINT_CLOCK_ON_ONE_CPU)
            break;
    }
    return attached;
}

static int link_kprobe(const struct point *point, int program_fd, uint64_t cookie)
{
    struct perf_event_attr event = {
        .type = kernel_event_source("kprobe"),
        .config = point->kind == POINT_KRETPROBE ? KPROBE_ON_RETURN : 0,
        .kprobe_func = point->address ? 0 : (uintptr_t)point->name,
        .kprobe_addr = point->address,
    };

    /* The event is of one CPU, but its program runs on all. */
    return link_perf_event(event, -1, 0, program_fd, cookie);
}

static bool attach_site(const struct site *site, int program_fd, struct links *out)
{
    const struct point *point = site->detail;
    uint64_t cookie = site->firing->identity == IDENTITY_COOKIE ? site_cookie(site) : 0;

    switch (point->kind) {
    case POINT_OF_PROGRAM:
    case POINT_TRACEPOINT:
        return keep(open_tracepoint(point->name, program_fd, cookie), out);
    case POINT_KPROBE:
    case POINT_KRETPROBE:
        return keep(link_kprobe(point, program_fd, cookie), out);
    case POINT_CLOCK_ON_EACH_CPU:
    case POINT_CLOCK_ON_ONE_CPU:
    case POINT_SOFTWARE_EVENT:
        return attach_counter(point, program_fd, cookie, out);
    }
    return false;
}

static void describe_refusal(const struct probe *probe, struct error *error)
{
    error_set_errno(error, "the kernel refused to enable %s:%s:%s:%s", probe->provider_name,
                    probe->module, probe->function, probe->name);
    kernel_explain_refusal(error);
}

static bool attach_together(const struct site *sites, size_t count, int program_fd,
                            struct links *out)
{
    const struct point *first = sites->detail;
    unsigned long *addresses = memory_alloc(count * sizeof(*addresses));
    __u64 *cookies = memory_alloc(count * sizeof(*cookies));
    LIBBPF_OPTS(bpf_link_create_opts, options,
                .kprobe_multi = {
                    .flags = first->kind == POINT_KRETPROBE ? BPF_F_KPROBE_MULTI_RETURN : 0,
                    .cnt = count,
                    .addrs = addresses,
                    .cookies = cookies,
                });

    for (size_t i = 0; i < count; i++) {
        addresses[i] = ((const struct point *)sites[i].detail)->address;
        cookies[i] = site_cookie(&sites[i]);
    }

    bool ok = keep(bpf_link_create(program_fd, 0, BPF_TRACE_KPROBE_MULTI, &options), out);

    free(addresses);
    free(cookies);
    return ok;
}

struct attaching {
    const struct notifier *notifier; /* NULL if a refusal is an error */
    int program_fd;
    struct links *links;
    struct error *error;
};

/* One bad function fails all that are attached together, so it is found by halving. */
static bool attach_range(const struct attaching *job, const struct site *sites, size_t count)
{
    bool together = sites->firing->attach_type == BPF_TRACE_KPROBE_MULTI;

    if (together ? attach_together(sites, count, job->program_fd, job->links)
                 : count == 1 && attach_site(sites, job->program_fd, job->links))
        return true;
    if (count > 1)
        return attach_range(job, sites, count / 2) &&
               attach_range(job, sites + count / 2, count - count / 2);

    describe_refusal(sites->probe, job->error);
    if (!job->notifier || job->error->number == EMFILE || job->error->number == ENOMEM)
        return false;
    notice(job->notifier, "%s; skipped", job->error->message);
    return true;
}

bool points_attach(void *self, const struct sites *sites, int program_fd, struct links *out,
                   struct error *error)
{
    struct host *host = *(struct host **)self;
    size_t count = sites->items[0].firing->identity == IDENTITY_SELECTOR ? 1 : sites->count;
    struct attaching job = {count > 1 ? host->notifier : NULL, program_fd, out, error};
    size_t before = out->count;

    return attach_range(&job, sites->items, count) && out->count > before;
}
