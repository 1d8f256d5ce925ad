/* The sensor that loads nothing into the target: uprobes on its allocators (heap_events.bpf.c). */
#include <errno.h>
#include <string.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "arch/registers.h"
#include "base/clock.h"
#include "base/memory.h"
#include "engine/links.h"
#include "heap/trackers/agent/install.h"
#include "heap/trackers/ebpf/abi.h"
#include "heap/trackers/ebpf/places.h"
#include "providers/uprobe/request.h"

enum {
    RECORDS_IN_A_DRAIN = HEAP_RECORD_RING_BYTES / sizeof(struct heap_record),
};

struct uprobe_sensing {
    struct family *family;
    int entry_program_fd;
    int leave_program_fd;
    int requests_fd;
    struct table places_by_file;
    uint32_t next_tag;
    bool has_warned_of_seccomp;
    bool has_warned_of_delay;

    /* Under the lock. */
    struct ring_buffer *ring;
    struct heap_drops *drops;
    struct heap_drop_counts counted_drops;
    uint64_t counted_firings;
    struct family_member *by_tag[HEAP_SITE_TAGS];
    VECTOR(struct family_member *) members;
    struct table stack_numbers; /* by the walker's id, which is too long for a live heap */
    VECTOR(uint64_t) stack_ids;
    uint32_t tick;
    size_t drained;
};

struct probing {
    uint32_t tag;
    struct links links;
    struct table probed_files;
};

static uint32_t number_of_stack(struct uprobe_sensing *sensing, uint64_t id)
{
    void **slot = table_put(&sensing->stack_numbers, &id, sizeof(id));

    if (!*slot) {
        *slot = (void *)(HEAP_STACK_FIRST + sensing->stack_ids.count);
        vector_push(&sensing->stack_ids, id);
        /* Its frames wait in another ring, which only the main thread may read. */
        family_wake(sensing->family);
    }
    return (uintptr_t)*slot;
}

static int apply_record(void *context, void *data, size_t size)
{
    struct uprobe_sensing *sensing = context;
    const struct heap_record *record = data;
    const struct family_member *member = sensing->by_tag[record->tag % HEAP_SITE_TAGS];
    struct live_heap_event event = {record->kind, HEAP_STACK_NESTED, record->address,
                                    MIN(record->size, HEAP_SIZE_MASK)};
    bool has_stack = event.kind == EVENT_ALLOCATE || event.kind == EVENT_POOL_ALLOCATE ||
                     event.kind == EVENT_MAP;

    (void)size;
    if (has_stack && record->stack != HEAP_RECORD_NESTED) {
        event.stack = number_of_stack(sensing, record->stack);
        sensing->family->losses.stacks += record->stack == 0;
    }
    if (member)
        live_heap_apply(member->live_heap, &event, sensing->tick);
    return ++sensing->drained < RECORDS_IN_A_DRAIN ? 0 : -EINTR;
}

static bool open_maps(struct uprobe_sensing *sensing, struct error *error)
{
    struct host *host = sensing->family->host;
    int records_fd = host->map_fd(host, "heap_records", error);

    if (records_fd < 0 || !(sensing->drops = host->map_memory(host, "heap_drops", error)) ||
        (sensing->requests_fd = host->map_fd(host, "uprobe_requests", error)) < 0)
        return false;
    sensing->ring = ring_buffer__new(records_fd, apply_record, sensing, NULL);
    return sensing->ring || error_set_errno(error, "can't map the tracker's ring");
}

static bool load_programs(struct uprobe_sensing *sensing, struct error *error)
{
    struct host *host = sensing->family->host;
    struct arena *arena = host->arena;
    const struct location *sp = register_location(arena, register_stack_pointer());
    const struct location *enter =
        location_routine(arena, "heap_enter", register_argument_location(arena, 0),
                         register_argument_location(arena, 1), sp,
                         register_location(arena, register_frame_pointer()), NULL);
    const struct location *leave = location_routine(
        arena, "heap_leave", register_location(arena, register_return_value()), sp, NULL);

    host->define_constant(host, "HEAP_RING_LIMIT", sensing->family->options->buffer_bytes);
    return (sensing->entry_program_fd = uprobe_load_routine(host, enter, error)) >= 0 &&
           (sensing->leave_program_fd = uprobe_load_routine(host, leave, error)) >= 0;
}

static void uprobe_sensor_close(void *self)
{
    struct uprobe_sensing *sensing = self;

    ring_buffer__free(sensing->ring);
    table_for_each(entry, &sensing->places_by_file) {
        file_places_close(entry->value);
        free(entry->value);
    }
    table_close(&sensing->places_by_file);
    vector_close(&sensing->members);
    table_close(&sensing->stack_numbers);
    vector_close(&sensing->stack_ids);
    free(sensing);
}

static void *uprobe_sensor_open(struct family *family, struct error *error)
{
    struct uprobe_sensing *sensing = memory_alloc(sizeof(*sensing));

    sensing->family = family;
    if (load_programs(sensing, error) && open_maps(sensing, error) &&
        family->host->start_hidden(family->host, error))
        return sensing;
    uprobe_sensor_close(sensing);
    return NULL;
}

static const struct file_places *places_of(struct uprobe_sensing *sensing,
                                           const struct module *module)
{
    void **slot =
        table_put(&sensing->places_by_file, (const void *)&module->elf, sizeof(module->elf));

    elf_hold(module->elf);
    if (*slot)
        return *slot;

    struct file_places *places = *slot = memory_alloc(sizeof(*places));

    file_places_find(places, module, allocators_in(&sensing->family->allocators, module));
    if (places->avoids_uretprobes && !sensing->has_warned_of_seccomp) {
        notice(sensing->family->notifier,
               "on this kernel a uretprobe could end process %d, which has a seccomp filter; "
               "without them, blocks from some of its allocator's functions may be missed",
               module->process->pid);
        sensing->has_warned_of_seccomp = true;
    }
    if (places->has_unknown_exit)
        notice(sensing->family->notifier,
               "an allocator of process %d can end by jumping through a pointer; without the "
               "agent, blocks that it returns that way may be missed",
               module->process->pid);
    return places;
}

/* Returns are probed first, so that every call that is noted is also finished. */
static bool probe_module(struct uprobe_sensing *sensing, struct probing *probing,
                         const struct module *module, struct error *error)
{
    const struct file_places *found = places_of(sensing, module);
    union heap_site site = {.tag = probing->tag};
    bool ok = true;

    for (size_t kind = PLACE_KINDS; ok && kind-- > 0;) {
        struct uprobe_target target = {elf_attach_path(module->elf), module->process->pid,
                                       kind == PLACE_RETURN, module};
        int program_fd =
            kind == PLACE_ENTRY ? sensing->entry_program_fd : sensing->leave_program_fd;
        struct uprobe_places places = {0};

        vector_for_each(place, &found->places[kind])
            vector_push(&places,
                        (struct uprobe_place){place->offset, place->cookie | place_cookie(site)});
        ok = places.count == 0 || uprobe_attach(&target, &places, program_fd,
                                                sensing->family->notifier, &probing->links, error);
        vector_close(&places);
    }
    return ok;
}

static bool probe_new_files(struct uprobe_sensing *sensing, struct family_member *member,
                            struct error *error)
{
    struct probing *probing = member->detail;

    stacks_follow(sensing->family->host->stacks, member->process);
    vector_for_each(module, &member->process->modules) {
        void **is_probed = table_put(&probing->probed_files, (const void *)&(*module)->elf,
                                     sizeof((*module)->elf));

        elf_hold((*module)->elf);
        if (*is_probed || (*module)->is_second_mapping)
            continue;
        *is_probed = probing;
        if (!allocators_are_intact(&sensing->family->allocators, *module, error) ||
            !probe_module(sensing, probing, *module, error))
            return false;
    }
    return true;
}

static void forget_member(struct uprobe_sensing *sensing, const struct family_member *member,
                          uint32_t tag)
{
    pthread_mutex_lock(&sensing->family->lock);
    sensing->by_tag[tag] = NULL;
    vector_remove(&sensing->members, member);
    pthread_mutex_unlock(&sensing->family->lock);
}

static void uprobe_detach(void *self, struct family_member *member, enum departure departure)
{
    struct uprobe_sensing *sensing = self;
    struct probing *probing = member->detail;

    forget_member(sensing, member, probing->tag);
    /* They would go on firing in the new program, and in the way of holding it at its start. */
    if (departure == MEMBER_REPLACED) {
        struct link_closer closer = {0};

        link_closer_start(&closer, &probing->links);
        link_closer_finish(&closer);
    }
    uprobe_close_in_background(&probing->links);
    vector_close(&probing->links);
    table_close(&probing->probed_files);
    free(probing);
    member->detail = NULL;
}

static bool listen_to(struct uprobe_sensing *sensing, struct family_member *member,
                      struct error *error)
{
    if (sensing->members.count == HEAP_SITE_TAGS)
        return error_set(error, "too many processes are tracked");
    while (sensing->by_tag[sensing->next_tag % HEAP_SITE_TAGS])
        sensing->next_tag++;

    struct probing *probing = memory_alloc(sizeof(*probing));

    probing->tag = sensing->next_tag++ % HEAP_SITE_TAGS;
    member->detail = probing;
    pthread_mutex_lock(&sensing->family->lock);
    sensing->by_tag[probing->tag] = member;
    vector_push(&sensing->members, member);
    pthread_mutex_unlock(&sensing->family->lock);
    if (probe_new_files(sensing, member, error))
        return true;
    uprobe_detach(sensing, member, MEMBER_STILL_RUNS);
    return false;
}

/* A uprobe in the middle of a jump that a killed sonde left would crash the process. */
static void undo_abandoned_patches(struct uprobe_sensing *sensing, struct process *process)
{
    struct stopped stopped = {0};
    struct error ignored;
    bool is_intact = true;

    vector_for_each(module, &process->modules)
        is_intact &= allocators_are_intact(&sensing->family->allocators, *module, &ignored);
    if (!is_intact && stopped_open(&stopped, process, &ignored))
        patches_undo_abandoned(&stopped, &ignored);
    stopped_close(&stopped);
}

static bool uprobe_sensor_attach(void *self, struct family_member *member, struct error *error)
{
    if (!install_check_unclaimed(member->process, error))
        return false;
    undo_abandoned_patches(self, member->process);
    return listen_to(self, member, error);
}

static bool uprobe_inherit(void *self, const struct family_member *parent,
                           struct family_member *child, struct error *error)
{
    (void)parent;
    return listen_to(self, child, error);
}

/* Threads wait in the dynamic linker until their requests have been deleted. */
static void visit_requests(struct uprobe_sensing *sensing, const struct family_member *answered)
{
    VECTOR(uint32_t) threads = {0};
    uint32_t thread;
    struct request request;

    for (const uint32_t *after = NULL;
         bpf_map_get_next_key(sensing->requests_fd, after, &thread) == 0; after = &thread) {
        if (bpf_map_lookup_elem(sensing->requests_fd, &thread, &request) != 0)
            continue;

        struct family_member *member = sensing->by_tag[request.detail % HEAP_SITE_TAGS];

        if (member && member == answered && request.has_given_up && !sensing->has_warned_of_delay) {
            notice(
                sensing->family->notifier,
                "process %d ran a new library before sonde was ready for it, so its first blocks "
                "may be missing or have short stacks",
                member->process->pid);
            sensing->has_warned_of_delay = true;
        }
        if (!member || member == answered)
            vector_push(&threads, thread);
        else
            family_note_load(sensing->family, member);
    }
    vector_for_each(waiting, &threads)
        bpf_map_delete_elem(sensing->requests_fd, waiting);
    vector_close(&threads);
}

static bool uprobe_refresh(void *self, struct family_member *member, struct error *error)
{
    struct uprobe_sensing *sensing = self;
    bool ok = probe_new_files(sensing, member, error);

    pthread_mutex_lock(&sensing->family->lock);
    visit_requests(sensing, member);
    member->has_loaded = false;
    pthread_mutex_unlock(&sensing->family->lock);
    return ok;
}

static size_t uprobe_drain(void *self)
{
    struct uprobe_sensing *sensing = self;

    sensing->tick = live_heap_tick(clock_now_ns());
    sensing->drained = 0;
    ring_buffer__consume(sensing->ring);
    visit_requests(sensing, NULL);
    return sensing->drained;
}

static bool is_any(const struct block *block, const void *context)
{
    (void)block, (void)context;
    return true;
}

static void uprobe_settle(void *self, bool may_lag)
{
    struct uprobe_sensing *sensing = self;
    struct losses *losses = &sensing->family->losses;
    struct missed missed = losses_take(losses, sensing->drops, &sensing->counted_drops);
    struct host *host = sensing->family->host;
    uint64_t firings = host->drops(host, DROP_FIRING) - sensing->counted_firings;

    (void)may_lag;
    uprobe_drain(sensing);

    /* A probe that the engine had no room to run may have been any block's release. */
    sensing->counted_firings += firings;
    losses->releases += firings;
    missed.unmaps |= firings > 0;
    vector_for_each(member, &sensing->members) {
        struct probing *probing = (*member)->detail;

        losses_set_aside(losses, &missed, (*member)->live_heap);
        if (!uprobe_renew_anchors(host, &probing->links) || firings > 0)
            losses->blocks_set_aside +=
                blocks_remove_if(&(*member)->live_heap->blocks, is_any, NULL);
    }
    free(missed.releases);
}

static void uprobe_name_stack(void *self, uint64_t stack, struct stack_frames *out)
{
    struct uprobe_sensing *sensing = self;
    uint32_t index = (uint32_t)stack - HEAP_STACK_FIRST;

    pthread_mutex_lock(&sensing->family->lock);

    uint64_t id = index < sensing->stack_ids.count ? sensing->stack_ids.items[index] : 0;

    pthread_mutex_unlock(&sensing->family->lock);
    stacks_name(sensing->family->host->stacks, id, STACK_SOURCE, out);
}

const struct sensor uprobe_sensor = {
    .name = "ebpf",
    .open = uprobe_sensor_open,
    .attach = uprobe_sensor_attach,
    .inherit = uprobe_inherit,
    .refresh = uprobe_refresh,
    .detach = uprobe_detach,
    .drain = uprobe_drain,
    .settle = uprobe_settle,
    .name_stack = uprobe_name_stack,
    .close = uprobe_sensor_close,
};
