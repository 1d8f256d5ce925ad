/* The sensor that works inside the process: one agent and one channel for each program. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "abi/journal.h"
#include "arch/borrowed_frame.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "heap/trackers/agent/install.h"
#include "heap/trackers/agent/names.h"
#include "heap/trackers/agent/queries.h"
#include "heap/trackers/agent/walk_budget.h"
#include "inject/reclaimer.h"
#include "inject/room.h"

extern const struct blob embedded_agent_heap;

enum {
    EXACT_RING_BYTES = 32 << 20,
    SAMPLED_RING_BYTES = 2 << 20,
    JOURNAL_BYTES = 2 << 20, /* the usual one, for probes on every function, is eight times that */
    ROOM_SHARES = 100,       /* of which the agent may take one, under a limit on memory */
    CHANNEL_SHIFT = 32,      /* of a channel's number, in a stack's number */
    STOP_ATTEMPTS = 200,
};

struct agent_sensing {
    struct family *family;
    struct agent agent;
    struct agent_queries queries;
    struct table borrowed_frames; /* by file */
    int reclaimer;
    bool has_warned_of_room;
    struct table channels; /* by their members' stack_base */
    uint64_t channels_made;
    VECTOR(struct channel *) live_channels; /* under the lock */
};

struct attachment {
    struct channel *channel;
    struct sender *sender;
    size_t patches; /* 1 + the index of its own in the channel's, or 0 */
};

static void *agent_sensor_open(struct family *family, struct error *error)
{
    struct agent_sensing *sensing = memory_alloc(sizeof(*sensing));

    if (!agent_open(&sensing->agent, "heap", &embedded_agent_heap, NULL, error)) {
        free(sensing);
        return NULL;
    }
    sensing->family = family;
    sensing->reclaimer = reclaimer_start();
    agent_queries_open(&sensing->queries, family->host);
    return sensing;
}

/* Half of the journal is far more than the hooks of one round take. */
static bool hook_allocators(const struct installation *installation, struct attachment *attachment,
                            struct error *error)
{
    if (!attachment->patches) {
        vector_push(&attachment->channel->patches, (struct patches){0});
        attachment->patches = attachment->channel->patches.count;
    }

    struct patches *patches = &attachment->channel->patches.items[attachment->patches - 1];

    if (!patches->journal.memory &&
        !shared_open(&patches->journal, JOURNAL_NAME, JOURNAL_BYTES, SHARED_READ_ONLY, error))
        return false;

    const struct journal *journal = patches->journal.memory;

    if (journal->count * sizeof(struct journal_entry) > JOURNAL_BYTES / 2)
        return error_set(error, "it has loaded allocators too many times");
    return install_hooks(installation, patches, error);
}

static bool listen_to(struct agent_sensing *sensing, struct family_member *member,
                      struct attachment attachment, struct error *error)
{
    pthread_mutex_lock(&sensing->family->lock);
    attachment.sender = channel_add_member(attachment.channel, member);
    pthread_mutex_unlock(&sensing->family->lock);
    if (!attachment.sender)
        return error_set(error,
                         "in its pid namespace, it has the number of another tracked process");
    member->detail = memcpy(memory_alloc(sizeof(attachment)), &attachment, sizeof(attachment));
    return true;
}

/* An agent that an earlier sonde left is started afresh, which no thread may be in the middle of.
 */
static bool stop_outside_agent(struct stopped *stopped, const struct agent *agent,
                               struct process *process, struct error *error)
{
    uint64_t base = agent_find(agent, process);

    for (unsigned attempt = 0; attempt < STOP_ATTEMPTS; attempt++) {
        if (!stopped_open(stopped, process, error))
            return false;
        if (!install_has_thread_in_agent(stopped, agent, base))
            return true;
        stopped_close(stopped);
        clock_sleep_ns(NS_PER_MS);
    }
    return error_set(error, "a thread does not leave the agent that an earlier sonde loaded");
}

static bool has_agent(struct process *process, const struct agent *agent)
{
    vector_for_each(mapping, &process->mappings)
        if (strstr(mapping->path, agent->name))
            return true;
    return false;
}

static uint64_t bytes_taken(const struct agent_sensing *sensing, uint64_t ring_bytes)
{
    return agent_size(&sensing->agent) + channel_bytes(ring_bytes) + JOURNAL_BYTES;
}

/* What the agent maps counts against the process's limits, so the ring shrinks to fit them. */
static bool choose_ring(struct agent_sensing *sensing, const struct process *process,
                        uint64_t *bytes, struct error *error)
{
    const struct leaks_options *options = sensing->family->options;
    uint64_t room = room_left(process);

    *bytes = options->buffer_bytes;
    if (*bytes)
        return true;
    for (*bytes = options->sample_bytes ? SAMPLED_RING_BYTES : EXACT_RING_BYTES;
         bytes_taken(sensing, *bytes) > room / ROOM_SHARES; *bytes /= 2) {
        if (*bytes > SAMPLED_RING_BYTES)
            continue;
        error_set(error,
                  "the agent takes %" PRIu64 " MiB of the %" PRIu64
                  " MiB that the memory limits of process %d leave it",
                  bytes_taken(sensing, *bytes) >> 20, room >> 20, process->pid);

        /* eBPF can take over only at the start, and can't sample. */
        if (sensing->channels_made == 0 && !options->sample_bytes &&
            sensing->queries.answers_fd >= 0)
            return false;
        if (!sensing->has_warned_of_room)
            notice(sensing->family->notifier, "%s", error->message);
        sensing->has_warned_of_room = true;
        break;
    }
    return true;
}

static bool open_channel(struct agent_sensing *sensing, const struct process *process,
                         struct channel *channel, struct error *error)
{
    const struct leaks_options *options = sensing->family->options;
    uint64_t ring_bytes;

    if (!choose_ring(sensing, process, &ring_bytes, error) ||
        !channel_open(channel, ring_bytes, error))
        return false;
    reclaimer_add(sensing->reclaimer, &channel->shared, 0);
    /* A long run uses all of the ring in the end, and memory that creeps up looks like a leak. */
    if (sensing->channels_made == 0 && !options->command)
        channel_back_ring(channel, UINT64_MAX);
    return true;
}

static struct heap_borrowed_frame frame_in(struct agent_sensing *sensing,
                                           const struct module *module)
{
    void **slot =
        table_put(&sensing->borrowed_frames, (const void *)&module->elf, sizeof(module->elf));

    elf_hold(module->elf);
    if (!*slot) {
        struct heap_borrowed_frame found = borrowed_frame_find(module->elf);

        *slot = memcpy(memory_alloc(sizeof(found)), &found, sizeof(found));
    }

    struct heap_borrowed_frame frame = *(const struct heap_borrowed_frame *)*slot;

    if (frame.return_address)
        frame.return_address += module->bias;
    return frame;
}

static bool is_glibc(const struct module *module)
{
    return allocators_find_symbol(module, "_rtld_global") ||
           allocators_find_symbol(module, "gnu_get_libc_version");
}

/* Its file must stay loaded. glibc has such a frame, and musl, which has none, unloads nothing. */
static struct heap_borrowed_frame find_frame_to_borrow(struct agent_sensing *sensing,
                                                       const struct process *process)
{
    struct heap_borrowed_frame frame = {0};
    bool has_glibc = false;

    vector_for_each(module, &process->modules)
        has_glibc |= is_glibc(*module);

    /* From the top, as the libc of a later namespace, which can go again, lies lower. */
    for (size_t i = process->modules.count; !frame.return_address && i-- > 0;) {
        const struct module *module = process->modules.items[i];

        if (has_glibc ? is_glibc(module)
                      : !module->is_second_mapping && !allocators_is_sondes(module))
            frame = frame_in(sensing, module);
    }
    return frame;
}

/* A command is under test, where the same run must give the same stacks. */
static void offer_walker(struct agent_sensing *sensing, struct channel *channel,
                         const struct family_member *member)
{
    if (!channel->memory || !agent_queries_serve_walks(&sensing->queries, member->process))
        return;
    pthread_mutex_lock(&sensing->family->lock);
    if (!channel->walk_budget && !sensing->family->options->command)
        walk_budget_open(channel);
    pthread_mutex_unlock(&sensing->family->lock);
    __atomic_store_n(&channel->memory->has_walker, true, __ATOMIC_RELEASE);
}

/* The channel is read before the process goes on, so that the ring does not fill at the start. */
static bool install(struct agent_sensing *sensing, const struct agent *agent,
                    struct family_member *member, struct channel *channel, struct error *error)
{
    struct stopped stopped = {0};
    struct installation installation = {&stopped, agent, channel, sensing->family};
    struct attachment attachment = {channel};
    struct error ignored;

    installation.answers_fd =
        agent_queries_serve(&sensing->queries, agent) ? sensing->queries.answers_fd : -1;
    offer_walker(sensing, channel, member);
    installation.borrowed = find_frame_to_borrow(sensing, member->process);
    if (!stop_outside_agent(&stopped, agent, member->process, error))
        return false;

    bool ok = install_agent(&installation, error) &&
              hook_allocators(&installation, &attachment, error) &&
              listen_to(sensing, member, attachment, error);

    if (ok) {
        member->stack_base = sensing->channels_made++ << CHANNEL_SHIFT;
        *table_put(&sensing->channels, &member->stack_base, sizeof(member->stack_base)) = channel;
        pthread_mutex_lock(&sensing->family->lock);
        vector_push(&sensing->live_channels, channel);
        pthread_mutex_unlock(&sensing->family->lock);
    } else {
        install_undo(&installation, &ignored);
    }
    stopped_close(&stopped);
    return ok;
}

static bool agent_attach(void *self, struct family_member *member, struct error *error)
{
    struct agent_sensing *sensing = self;
    struct channel *channel = memory_alloc(sizeof(*channel));
    struct agent earlier = {0};
    bool was_loaded = has_agent(member->process, &sensing->agent);

    /* Reading symbols takes a while, which the process need not spend stopped. */
    vector_for_each(module, &member->process->modules)
        allocators_in(&sensing->family->allocators, *module);

    bool ok = install_check_unclaimed(member->process, error) &&
              open_channel(sensing, member->process, channel, error) &&
              (!was_loaded ||
               agent_open(&earlier, "heap", &embedded_agent_heap, member->process, error)) &&
              install(sensing, was_loaded ? &earlier : &sensing->agent, member, channel, error);

    agent_close(&earlier);
    if (!ok) {
        channel_close(channel);
        free(channel);
    }
    return ok;
}

static bool agent_inherit(void *self, const struct family_member *parent,
                          struct family_member *child, struct error *error)
{
    const struct attachment *attachment = parent->detail;
    const struct mapping *mapping =
        process_mapping_at(child->process, attachment->channel->address);

    /* The follower may find a child that was forked just before the agent came. */
    if (!mapping || !strstr(mapping->path, HEAP_CHANNEL_NAME))
        return agent_attach(self, child, error);
    child->stack_base = parent->stack_base;
    offer_walker(self, attachment->channel, child);
    return listen_to(self, child, (struct attachment){attachment->channel}, error);
}

static bool patch_new_allocators(struct agent_sensing *sensing, struct family_member *member,
                                 struct error *error)
{
    struct attachment *attachment = member->detail; /* gone if the hold fails */
    struct stopped stopped = {0};
    struct installation installation = {&stopped, &sensing->agent, attachment->channel,
                                        sensing->family};

    bool ok = family_hold(sensing->family, member, error) &&
              stopped_open(&stopped, member->process, error) &&
              hook_allocators(&installation, attachment, error);

    stopped_close(&stopped);
    family_release(sensing->family, member);
    return ok;
}

static bool agent_refresh(void *self, struct family_member *member, struct error *error)
{
    struct agent_sensing *sensing = self;
    const struct attachment *attachment = member->detail;
    struct channel *channel = attachment->channel;

    pthread_mutex_lock(&sensing->family->lock);

    struct sender sender = *attachment->sender;

    pthread_mutex_unlock(&sensing->family->lock);
    agent_names_find_files(channel, member->process);
    offer_walker(sensing, channel, member);

    bool ok = !install_is_needed(sensing->family, channel, &sensing->agent, member->process) ||
              patch_new_allocators(sensing, member, error);

    if (channel->memory)
        __atomic_store_n(&channel->memory->loads_seen[sender.load_tag], sender.load,
                         __ATOMIC_RELEASE);
    return ok;
}

static bool has_members(const struct channel *channel)
{
    vector_for_each(sender, &channel->senders)
        if ((*sender)->member)
            return true;
    return false;
}

/* It may have run another program since the follower last looked. */
static void uninstall(struct agent_sensing *sensing, struct family_member *member,
                      struct channel *channel)
{
    struct stopped stopped = {0};
    struct installation installation = {&stopped, &sensing->agent, channel, sensing->family};
    struct error error;
    bool ok = stopped_open(&stopped, member->process, &error);
    const struct mapping *mapping =
        ok ? process_mapping_at(member->process, channel->address) : NULL;

    if (mapping && strstr(mapping->path, HEAP_CHANNEL_NAME))
        ok = install_undo(&installation, &error);
    if (!ok && error.number != ESRCH)
        notice(sensing->family->notifier, "the agent stays in process %d, switched off: %s",
               member->process->pid, error.message);
    stopped_close(&stopped);
}

/* A limit can come after the agent. */
static void warn_of_room(struct agent_sensing *sensing, const struct process *process,
                         const struct channel *channel)
{
    uint64_t taken = bytes_taken(sensing, sizeof(union heap_slot) << channel->ring_bits);

    if (sensing->has_warned_of_room || taken <= room_left(process) / ROOM_SHARES)
        return;
    notice(sensing->family->notifier,
           "the agent's %" PRIu64 " MiB counted against the memory limits of process %d; "
           "--no-agent takes none",
           taken >> 20, process->pid);
    sensing->has_warned_of_room = true;
}

static void agent_detach(void *self, struct family_member *member, enum departure departure)
{
    struct agent_sensing *sensing = self;
    struct attachment *attachment = member->detail;
    struct channel *channel = attachment->channel;

    agent_names_find_files(channel, member->process);
    warn_of_room(sensing, member->process, channel);
    pthread_mutex_lock(&sensing->family->lock);
    channel_remove_sender(channel, attachment->sender);

    bool was_last = !has_members(channel);

    if (was_last)
        vector_remove(&sensing->live_channels, channel);
    pthread_mutex_unlock(&sensing->family->lock);
    if (departure == MEMBER_STILL_RUNS)
        uninstall(sensing, member, channel);
    if (was_last)
        channel_retire(channel);
    free(attachment);
    member->detail = NULL;
}

static size_t agent_drain(void *self)
{
    struct agent_sensing *sensing = self;
    size_t count = 0;

    sensing->family->drainer.has_large_rings = true;
    vector_for_each(channel, &sensing->live_channels) {
        sensing->family->drainer.has_large_rings &=
            (*channel)->ring_bits >= heap_ring_bits_for(EXACT_RING_BYTES);
        count += channel_drain(*channel, sensing->family);
        if ((*channel)->walk_budget)
            walk_budget_share_out((*channel)->walk_budget);
    }
    return count;
}

static void agent_settle(void *self, bool may_lag)
{
    struct agent_sensing *sensing = self;

    vector_for_each(channel, &sensing->live_channels)
        channel_settle(*channel, sensing->family, may_lag);
}

static void agent_name_stack(void *self, uint64_t stack, struct stack_frames *out)
{
    struct agent_sensing *sensing = self;
    uint64_t base = stack - (uint32_t)stack;
    const struct channel *channel = table_get(&sensing->channels, &base, sizeof(base));

    agent_names_of_stack(sensing->family->host->stacks, channel, (uint32_t)stack, out);
}

/* A channel that is still read has a member, and so is kept. */
static void agent_sweep(void *self, const struct table *kept)
{
    struct agent_sensing *sensing = self;
    struct table left = {0};

    table_for_each(entry, &sensing->channels) {
        if (table_get(kept, entry->key, entry->key_size)) {
            *table_put(&left, entry->key, entry->key_size) = entry->value;
        } else {
            channel_close(entry->value);
            free(entry->value);
        }
    }
    table_close(&sensing->channels);
    sensing->channels = left;
}

static void agent_sensor_close(void *self)
{
    struct agent_sensing *sensing = self;

    agent_sweep(sensing, &(struct table){0});
    agent_queries_close(&sensing->queries);
    table_for_each(entry, &sensing->borrowed_frames)
        free(entry->value);
    table_close(&sensing->borrowed_frames);
    file_close(&sensing->reclaimer);
    vector_close(&sensing->live_channels);
    agent_close(&sensing->agent);
    free(sensing);
}

const struct sensor agent_sensor = {
    .name = "agent",
    .open = agent_sensor_open,
    .attach = agent_attach,
    .inherit = agent_inherit,
    .refresh = agent_refresh,
    .detach = agent_detach,
    .drain = agent_drain,
    .settle = agent_settle,
    .name_stack = agent_name_stack,
    .sweep = agent_sweep,
    .close = agent_sensor_close,
};
