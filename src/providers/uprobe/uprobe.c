/* Makes the links that keep programs on uprobes. */
#include "providers/uprobe/uprobe.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/bpf_calls.h"
#include "base/clock.h"
#include "base/kernel_features.h"
#include "base/memory.h"
#include "base/thread.h"
#include "process/children.h"
#include "process/follower.h"
#include "providers/host.h"
#include "providers/uprobe/anchor.h"
#include "providers/uprobe/descriptors.h"
#include "providers/uprobe/hazards.h"
#include "providers/uprobe/naming.h"

#define LONGEST_EXIT_NS (100 * NS_PER_MS)

enum {
    KERNEL_ENOTSUPP = 524, /* the kernel's own, which libc has no name for */
    MULTI_FLAG_RETURN = 1,
    PERF_FLAG_RETURN = 1,
    PERF_SEMAPHORE_SHIFT = 32,

    EMULATED_NS = 600,
    STEPPED_NS = 1500,
    STEPPED_UNDER_HYPERVISOR_NS = 8000,
};

struct attachment {
    const struct uprobe_target *target;
    int program_fd;
    const struct notifier *notifier;
    struct links *links;
    pid_t tid; /* a thread of the target that still has its memory */
    size_t attached;
    struct error refusal; /* why the last place was skipped */
};

/* A uprobe_multi that only sees a process's first thread is of no use. */
static bool uses_multi(void)
{
    return kernel_has(FEATURE_UPROBE_MULTI) && kernel_has(FEATURE_UPROBE_MULTI_PID);
}

struct firing uprobe_firing(void)
{
    return (struct firing){
        .program_type = BPF_PROG_TYPE_KPROBE,
        .attach_type = uses_multi() ? ATTACH_UPROBE_MULTI : 0,
        .can_sleep = kernel_has(FEATURE_SLEEPABLE_UPROBES),
        .in_user_code = true,
        .identity = IDENTITY_COOKIE,
    };
}

int uprobe_load_routine(struct host *host, const struct location *routine, struct error *error)
{
    struct firing *firing = ARENA_NEW(host->arena, struct firing);

    *firing = uprobe_firing();
    firing->passes_gate = true;
    firing->guard = routine;
    return host->load_hidden(host, firing, error);
}

uint32_t uprobe_cost_ns(bool is_emulated)
{
    if (is_emulated)
        return EMULATED_NS;
    return breakpoint_steps_slowly() ? STEPPED_UNDER_HYPERVISOR_NS : STEPPED_NS;
}

static int link_multi(const struct attachment *attachment, const struct uprobe_place *places,
                      size_t count)
{
    uint64_t *columns = memory_resize(NULL, 3 * count, sizeof(uint64_t));
    struct uprobe_multi_link attributes = {
        .program_fd = attachment->program_fd,
        .attach_type = ATTACH_UPROBE_MULTI,
        .path = (uintptr_t)attachment->target->path,
        .offsets = (uintptr_t)columns,
        .semaphore_offsets = (uintptr_t)(columns + count),
        .cookies = (uintptr_t)(columns + 2 * count),
        .count = count,
        .multi_flags = attachment->target->on_return ? MULTI_FLAG_RETURN : 0,
        .pid = attachment->target->pid,
    };
    int link;

    for (size_t i = 0; i < count; i++) {
        columns[i] = places[i].offset;
        columns[count + i] = places[i].semaphore_offset;
        columns[2 * count + i] = places[i].cookie;
    }
    link = syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));
    free(columns);
    return link;
}

/* The event belongs to one thread, but its program runs for all that share the memory. */
static struct perf_event_attr describe_event(const struct uprobe_target *target,
                                             const struct uprobe_place *place)
{
    struct perf_event_attr attributes = {
        .type = kernel_event_source("uprobe"),
        .config = place->semaphore_offset << PERF_SEMAPHORE_SHIFT |
                  (target->on_return ? PERF_FLAG_RETURN : 0),
        .uprobe_path = (uintptr_t)target->path,
        .probe_offset = place->offset,
    };

    return attributes;
}

static int link_event(const struct attachment *attachment, const struct uprobe_place *place)
{
    return link_perf_event(describe_event(attachment->target, place), attachment->tid ?: -1,
                           attachment->tid ? -1 : 0, attachment->program_fd, place->cookie);
}

static bool is_fault_of_place(int number)
{
    return number == KERNEL_ENOTSUPP || number == EOPNOTSUPP || number == ENOEXEC ||
           number == EILSEQ || number == EINVAL;
}

static const char *describe_refusal(int number)
{
    if (number == EINVAL)
        return "the kernel refuses the address, or another tracer uses it with another semaphore";
    return "the kernel can't probe that kind of instruction";
}

static void skip_place(const struct attachment *attachment, const struct uprobe_place *place)
{
    const struct probe *probe = place->probe;
    const struct module *module = attachment->target->module;
    const char *reason = attachment->refusal.message;
    struct arena arena = {0};
    uint64_t address;

    if (!attachment->notifier)
        return;
    if (probe)
        notice(attachment->notifier, "skipping %s:%s:%s:%s: %s", probe->provider_name,
               probe->module, probe->function, probe->name, reason);
    else if (module && elf_offset_to_address(module->elf, place->offset, &address))
        notice(attachment->notifier, "skipping a probe at %s: %s",
               naming_address(&arena, module, address), reason);
    arena_close(&arena);
}

static void keep_safe_places(struct attachment *attachment, const struct uprobe_places *places,
                             struct uprobe_places *out)
{
    const struct module *module = attachment->target->module;
    bool avoids_calls = module && hazard_in_calls(module->process);
    uint64_t address;

    vector_for_each(place, places) {
        if (!module || !elf_offset_to_address(module->elf, place->offset, &address) ||
            hazard_check(module->elf, address, avoids_calls, &attachment->refusal))
            vector_push(out, *place);
        else
            skip_place(attachment, place);
    }
}

static void keep_link(const struct attachment *attachment, int fd, struct anchor *anchor)
{
    const struct uprobe_target *target = attachment->target;

    descriptors_keep(
        attachment->links,
        (struct link){fd, target->pid, target->module ? target->module->elf : NULL, anchor});
}

/*
 * A link puts its breakpoints in the memory of the first thread, which has none once it has exited.
 * It does answer those that an event has put there through another thread.
 */
static bool place_breakpoints(struct attachment *attachment, const struct uprobe_place *places,
                              size_t count)
{
    for (size_t i = 0; i < count && uses_multi() && attachment->tid != attachment->target->pid;
         i++) {
        struct perf_event_attr attributes = describe_event(attachment->target, &places[i]);

        attributes.size = sizeof(attributes);

        int event = syscall(SYS_perf_event_open, &attributes, attachment->tid, -1, -1,
                            PERF_FLAG_FD_CLOEXEC);

        if (event < 0)
            return false;
        keep_link(attachment, event, NULL);
    }
    return true;
}

static struct anchor *make_anchor(const struct attachment *attachment,
                                  const struct uprobe_place *places, size_t count)
{
    const struct uprobe_target *target = attachment->target;

    if (!target->pid || !target->module)
        return NULL;

    struct anchor *anchor = memory_alloc(sizeof(*anchor) + count * sizeof(*places));

    *anchor = (struct anchor){attachment->tid, attachment->program_fd, target->on_return,
                              target->pid,     target->module->elf,    .count = count};
    memcpy(anchor->places, places, count * sizeof(*places));
    return anchor;
}

/* One bad place fails a whole link, so a failed range is halved until the place is found. */
static bool attach_range(struct attachment *attachment, const struct uprobe_place *places,
                         size_t count)
{
    if (uses_multi() || count == 1) {
        int link =
            uses_multi() ? link_multi(attachment, places, count) : link_event(attachment, places);

        if (link >= 0) {
            keep_link(attachment, link, make_anchor(attachment, places, count));
            attachment->attached += count;
            return place_breakpoints(attachment, places, count);
        }
        if (!is_fault_of_place(errno))
            return false;
    }
    if (count == 1) {
        error_set(&attachment->refusal, "%s", describe_refusal(errno));
        skip_place(attachment, places);
        return true;
    }
    return attach_range(attachment, places, count / 2) &&
           attach_range(attachment, places + count / 2, count - count / 2);
}

static bool attach_places(struct attachment *attachment, const struct uprobe_places *places,
                          struct error *error)
{
    if (places->count > 0 && !attach_range(attachment, places->items, places->count)) {
        if (errno == ESRCH)
            return true; /* it has exited, which the engine is about to notice */
        error_set_errno(error, "can't attach uprobes");
        return kernel_explain_refusal(error);
    }
    if (attachment->attached > 0)
        return true;
    error_set(error, "can't attach a uprobe: %s", attachment->refusal.message);
    error->tag = UPROBE_ALL_SKIPPED;
    return false;
}

bool uprobe_attach(const struct uprobe_target *target, const struct uprobe_places *places,
                   int program_fd, const struct notifier *notifier, struct links *out,
                   struct error *error)
{
    struct attachment attachment = {target, program_fd, notifier, out,
                                    process_live_thread(target->pid)};
    struct uprobe_places safe = {0};
    bool ok;

    if (places->count == 0)
        return true;
    if (!uses_multi() && !kernel_require(FEATURE_UPROBES, error))
        return false;
    keep_safe_places(&attachment, places, &safe);
    ok = attach_places(&attachment, &safe, error);
    vector_close(&safe);
    return ok;
}

/* A link of the older kind has gone with its thread. */
static bool renew(struct host *host, struct anchor *anchor, struct links *links)
{
    const struct followed *followed = follower_find(host->follower, anchor->pid);

    anchor->tid = process_live_thread(anchor->pid);
    if (anchor->tid == anchor->pid || !followed || !followed->process) {
        anchor->tid = 0; /* it has exited, or has another program */
        return true;
    }
    if (!uses_multi() || anchor_has_lost_breakpoints(anchor, followed->process))
        anchor->gap_ns = clock_now_ns();

    struct uprobe_target target = {elf_attach_path(anchor->elf), anchor->pid, anchor->on_return};
    struct attachment attachment = {&target, anchor->program_fd, NULL, links, anchor->tid};
    size_t count = anchor->count;
    struct uprobe_place *places = memory_resize(NULL, count, sizeof(*places));

    /* The anchor is freed if its link is parked meanwhile. */
    memcpy(places, anchor->places, count * sizeof(*places));

    bool ok = (uses_multi() ? place_breakpoints : attach_range)(&attachment, places, count) ||
              errno == ESRCH;

    free(places);
    return ok;
}

bool uprobe_renew_anchors(struct host *host, struct links *links)
{
    static pid_t told_of;
    pid_t holding = 0;
    bool are_whole = true;

    for (size_t i = 0; i < links->count; i++) {
        struct anchor *anchor = links->items[i].anchor;

        if (!anchor || !anchor->tid)
            continue;

        pid_t pid = anchor->pid;

        if (anchor->tid == holding || thread_has_memory(anchor->tid)) {
            holding = anchor->tid;
            /* The threads of a process that is exiting go one by one too, and miss nothing. */
            if (!anchor->gap_ns || clock_now_ns() - anchor->gap_ns < LONGEST_EXIT_NS)
                continue;
            anchor->gap_ns = 0;
        } else if (renew(host, anchor, links)) {
            continue;
        }
        if (told_of != pid)
            notice(
                host->notifier,
                "pid %d lost probes when its oldest thread exited, so calls may have been missed",
                pid);
        told_of = pid;
        are_whole = false;
    }
    return are_whole;
}

static void *close_link(void *fd)
{
    close((intptr_t)fd);
    return NULL;
}

void uprobe_close_in_background(struct links *links)
{
    pthread_t thread;

    vector_for_each(link, links) {
        if (thread_start(&thread, close_link, (void *)(intptr_t)link->fd))
            pthread_detach(thread);
        else
            close(link->fd);
        free(link->anchor);
    }
    links->count = 0;
}

static bool is_same_target(const struct uprobe_target *a, const struct uprobe_target *b)
{
    return a->pid == b->pid && a->on_return == b->on_return && string_equals(a->path, b->path);
}

/* Gathers the sites from `first` on that share its target, and marks them as taken. */
static void gather_places(const struct sites *sites, size_t first, bool *is_taken,
                          struct uprobe_places *out)
{
    const struct uprobe_site *leader = sites->items[first].detail;

    for (size_t i = first; i < sites->count; i++) {
        const struct site *site = &sites->items[i];
        const struct uprobe_site *detail = site->detail;

        if (is_taken[i] || !is_same_target(&detail->target, &leader->target))
            continue;
        is_taken[i] = true;
        vector_push(out,
                    {detail->offset, site_cookie(site), detail->semaphore_offset, site->probe});
    }
}

bool uprobe_attach_sites(const struct sites *sites, int program_fd, const struct notifier *notifier,
                         struct links *out, struct error *error)
{
    bool *is_taken = memory_alloc(sites->count + 1);
    bool ok = true;

    for (size_t i = 0; ok && i < sites->count; i++) {
        const struct uprobe_site *detail = sites->items[i].detail;
        struct uprobe_places places = {0};

        if (is_taken[i])
            continue;
        gather_places(sites, i, is_taken, &places);
        ok = uprobe_attach(&detail->target, &places, program_fd, notifier, out, error);
        vector_close(&places);
    }
    free(is_taken);
    return ok;
}
