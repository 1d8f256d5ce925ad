/* Places hold points, and hears the requests of the threads that hit them (request.bpf.c). */
#include "providers/uprobe/watch.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <link.h>
#include <unistd.h>

#include "arch/registers.h"
#include "base/memory.h"
#include "process/follower.h"
#include "providers/uprobe/descriptors.h"
#include "providers/uprobe/uprobe.h"

#define LOADER_HOOK "_dl_debug_state"

struct watched {
    struct process *process;
    bool wants_loader;
    bool wants_exec; /* which a new child is given a moment to do without, for a quick start */
    const struct elf_file *probed_loader;
    unsigned examined_generation; /* plus 1 */
};

struct watch {
    struct host *host;
    VECTOR(struct watched) processes;
    VECTOR(uint32_t) waiting_threads;
    bool is_asked;
    bool has_told_of_delay;

    watch_tail_call *serve_tail_call;
    void *context;

    struct ring_buffer *doorbell;
    int requests_fd;
    struct firing firing;
    int program_fd;
    struct links loader_links;
};

struct watch *watch_open(struct host *host)
{
    struct watch *watch = memory_alloc(sizeof(*watch));

    *watch = (struct watch){host, .requests_fd = -1, .program_fd = -1};
    return watch;
}

void watch_close(struct watch *watch)
{
    ring_buffer__free(watch->doorbell);
    vector_close(&watch->processes);
    vector_close(&watch->waiting_threads);
    vector_close(&watch->loader_links);
    free(watch);
}

void watch_process(struct watch *watch, struct process *process, const char *module_pattern)
{
    struct watched *found = NULL;

    vector_for_each(watched, &watch->processes)
        if (watched->process == process)
            found = watched;
    if (!found) {
        vector_push(&watch->processes, {process});
        found = &vector_last(&watch->processes);
        follower_add(watch->host->follower, process)->watches_modules = true;
    }
    if (process->pid == getpid())
        return;
    found->wants_exec |= string_equals(module_pattern, "a.out");
    found->wants_loader |= !*module_pattern || glob_is_pattern(module_pattern) ||
                           !process_find_module(process, module_pattern);
}

void watch_reset(struct watch *watch)
{
    watch->processes.count = 0;
}

void watch_forget(struct watch *watch, pid_t pid, struct links *out)
{
    for (size_t i = watch->processes.count; i-- > 0;)
        if (watch->processes.items[i].process->pid == pid)
            watch->processes.items[i] = watch->processes.items[--watch->processes.count];
    descriptors_take(&watch->loader_links, pid, out);
}

static int ignore_ring(void *context, void *data, size_t size)
{
    (void)context, (void)data, (void)size;
    return 0;
}

static bool listen_for_requests(struct watch *watch, struct error *error)
{
    struct host *host = watch->host;
    int doorbell_fd;

    if (watch->doorbell)
        return true;
    watch->requests_fd = host->map_fd(host, "uprobe_requests", error);
    doorbell_fd = watch->requests_fd < 0 ? -1 : host->map_fd(host, "uprobe_doorbell", error);
    if (doorbell_fd < 0)
        return false;
    watch->doorbell = ring_buffer__new(doorbell_fd, ignore_ring, NULL, NULL);
    if (!watch->doorbell)
        return error_set_errno(error, "can't listen for new libraries");
    host_watch(host, ring_buffer__epoll_fd(watch->doorbell));
    return true;
}

bool watch_tail_calls(struct watch *watch, watch_tail_call *serve, void *context,
                      struct error *error)
{
    watch->serve_tail_call = serve;
    watch->context = context;
    return listen_for_requests(watch, error);
}

static const struct firing *hold_point_firing(struct watch *watch)
{
    struct arena *arena = watch->host->arena;

    if (watch->firing.guard)
        return &watch->firing;
    watch->firing = uprobe_firing();
    watch->firing.passes_gate = true;
    watch->firing.guard =
        location_routine(arena, "uprobe_hold", location_constant(arena, REQUEST_PROBES),
                         register_location(arena, register_program_counter()), NULL);
    return &watch->firing;
}

static bool load_hold_point_program(struct watch *watch, struct error *error)
{
    if (watch->program_fd < 0)
        watch->program_fd = watch->host->load_hidden(watch->host, hold_point_firing(watch), error);
    return watch->program_fd >= 0;
}

bool watch_add_hold_points(struct watch *watch, const struct module *module,
                           const struct hold_points *hold_points, struct links *out,
                           struct error *error)
{
    struct uprobe_target target = {elf_attach_path(module->elf), module->process->pid,
                                   .module = module};
    struct uprobe_places places = {0};
    bool ok;

    for (size_t i = 0; i < hold_points->count; i++) {
        const struct hold_point *hold_point = &hold_points->items[i];
        uint32_t data =
            hold_point_data(hold_point->word ? hold_point->word - hold_point->address : 0,
                            hold_point->holds_if_set);
        uint64_t offset;

        if (elf_address_to_offset(module->elf, hold_point->address, &offset))
            vector_push(&places, {offset, (uint64_t)data << 32});
    }
    ok = listen_for_requests(watch, error) && load_hold_point_program(watch, error) &&
         uprobe_attach(&target, &places, watch->program_fd, NULL, out, error);
    vector_close(&places);
    return ok;
}

/* The uprobe outlasts an exec, and so catches the next program too if it has the same loader. */
static bool probe_loader(struct watch *watch, struct watched *watched, struct error *error)
{
    uint64_t hook = process_find_export(watched->process, LOADER_HOOK);
    const struct module *loader = hook ? process_module_at(watched->process, hook) : NULL;
    const struct symbol *state;
    struct hold_point hold_point;

    if (!loader || loader->elf == watched->probed_loader)
        return true;
    watched->probed_loader = loader->elf;
    hold_point = (struct hold_point){hook - loader->bias};
    /* The loader also calls the hook before a change, with a state other than RT_CONSISTENT. */
    state = elf_find_export(loader->elf, "_r_debug");
    if (state)
        hold_point.word = state->address + offsetof(struct r_debug, r_state);
    return watch_add_hold_points(watch, loader, &(struct hold_points){&hold_point, 1},
                                 &watch->loader_links, error);
}

static bool is_waiting(const struct watch *watch, uint32_t thread)
{
    for (size_t i = 0; i < watch->waiting_threads.count; i++)
        if (watch->waiting_threads.items[i] == thread)
            return true;
    return false;
}

void watch_listen(struct watch *watch)
{
    uint32_t thread;
    struct request request;

    if (!watch->doorbell)
        return;
    ring_buffer__consume(watch->doorbell);
    for (const uint32_t *after = NULL;
         bpf_map_get_next_key(watch->requests_fd, after, &thread) == 0; after = &thread) {
        if (is_waiting(watch, thread) || bpf_map_lookup_elem(watch->requests_fd, &thread, &request))
            continue;
        if (request.kind == REQUEST_TAIL_CALL) {
            watch->serve_tail_call(watch->context, &request);
        } else {
            follower_look(watch->host->follower, (pid_t)request.pid);
            watch->is_asked = true;
        }
        vector_push(&watch->waiting_threads, thread);
    }
}

bool watch_is_asked(const struct watch *watch)
{
    return watch->is_asked;
}

static bool needs_examining(const struct watch *watch, const struct watched *watched)
{
    return watched->examined_generation != watched->process->generation + 1 &&
           (watched->wants_loader ||
            (watched->wants_exec && !host_is_held(watch->host, watched->process->pid)));
}

const struct firing *watch_wanted_firing(struct watch *watch)
{
    vector_for_each(watched, &watch->processes)
        if (watch->program_fd < 0 && needs_examining(watch, watched) &&
            process_find_export(watched->process, LOADER_HOOK))
            return hold_point_firing(watch);
    return NULL;
}

static bool probe_loaders(struct watch *watch, struct error *error)
{
    vector_for_each(watched, &watch->processes) {
        if (!needs_examining(watch, watched))
            continue;
        watched->examined_generation = watched->process->generation + 1;
        if (!probe_loader(watch, watched, error))
            return false;
    }
    return true;
}

bool watch_release(struct watch *watch, struct error *error)
{
    bool ok = probe_loaders(watch, error);

    vector_for_each(thread, &watch->waiting_threads) {
        struct request request;
        bool has_given_up = bpf_map_lookup_elem(watch->requests_fd, thread, &request) == 0 &&
                            request.has_given_up && request.kind == REQUEST_PROBES;

        bpf_map_delete_elem(watch->requests_fd, thread);
        if (has_given_up && !watch->has_told_of_delay) {
            notice(watch->host->notifier,
                   "pid %u ran new code before its probes were ready, so the first calls may "
                   "have been missed",
                   request.pid);
            watch->has_told_of_delay = true;
        }
    }
    watch->waiting_threads.count = 0;
    watch->is_asked = false;
    return ok;
}

void watch_renew_anchors(struct watch *watch)
{
    uprobe_renew_anchors(watch->host, &watch->loader_links);
}

void watch_stop(struct watch *watch)
{
    watch->host->keep_links(watch->host, &watch->loader_links);
}
