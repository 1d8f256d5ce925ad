/*
 * The heap's flag is raised last, and as a patch. So it is never up without the wrappers, whenever
 * sonde is killed and whichever sonde undoes the patches.
 */
#include "languages/php/heap/install.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "inject/code.h"
#include "inject/mapping.h"
#include "inject/remote.h"
#include "inject/room.h"
#include "languages/php/heap/wrappers.h"
#include "languages/php/zend/runtime.h"

enum {
    STOP_ATTEMPTS = 200,
    JOURNAL_ENTRIES = 64,
};

static bool check_unclaimed(struct process *process, struct error *error)
{
    struct found_mappings channels = {0};
    bool ok = mapping_find(process, PHP_HEAP_CHANNEL_NAME, &channels, error);
    struct liveness liveness;

    vector_for_each(found, &channels) {
        if (process_read(process, found->address, &liveness, sizeof(liveness)) &&
            !sonde_has_gone(&liveness) && liveness.sonde_pid != (uint32_t)getpid()) {
            ok = error_set(error, "another `sonde leaks` is tracking process %d", process->pid);
            error_fix(error, "End that one first: its pid is %u.", liveness.sonde_pid);
            error->number = EBUSY;
        }
    }
    vector_close(&channels);
    return ok;
}

bool php_install_check(struct process *process, struct error *error)
{
    struct php_runtime runtime;

    if (!php_runtime_open(&runtime, process, error))
        return false;
    if (runtime.places.thread_table)
        return error_set(error, "its PHP is thread-safe, with a heap for each thread");
    return php_wrappers_check(runtime.module, error) && check_unclaimed(process, error);
}

/* Of any copy of this build. */
static uint64_t find_agent(const struct agent *agent, struct process *process)
{
    struct found_mappings copies = {0};
    struct error ignored;
    uint64_t base = 0;

    if (mapping_find(process, agent->name, &copies, &ignored) && copies.count > 0)
        base = copies.items[0].address;
    vector_close(&copies);
    return base;
}

static struct php_installation locate(const struct agent *agent, uint64_t base,
                                      const struct php_heap_setup *setup)
{
    return (struct php_installation){(uintptr_t)setup->channel, (uintptr_t)setup->identity,
                                     base + agent_symbol(agent, "php_heap_found"),
                                     base + agent_symbol(agent, "php_heap_leave")};
}

static bool has_channel_at(const struct php_heap_link *link, const struct process *process,
                           uint64_t address)
{
    const struct mapping *mapping = process_mapping_at(process, address);
    struct stat file;

    return mapping && fstat(link->shared.fd, &file) == 0 && mapping->inode == file.st_ino &&
           strstr(mapping->path, PHP_HEAP_CHANNEL_NAME);
}

bool php_install_find(struct php_heap_link *link, const struct agent *agent,
                      struct process *process, struct php_installation *out)
{
    uint64_t base = find_agent(agent, process);
    const struct module *module = php_runtime_module(process);
    struct php_heap_setup setup;

    if (!base || !module ||
        !process_read(process, base + agent_symbol(agent, "php_heap_setup"), &setup, sizeof(setup)))
        return false;
    *out = locate(agent, base, &setup);
    return has_channel_at(link, process, out->channel) && php_wrappers_are_in_place(module);
}

static bool is_safe_moment(const struct stopped *stopped, const struct agent *agent)
{
    const struct module *module = php_runtime_module(stopped->process);
    uint64_t base = find_agent(agent, stopped->process);

    vector_for_each(thread, &stopped->threads) {
        const struct mapping *mapping = process_mapping_at(stopped->process, thread->pc);

        if ((base && thread->pc - base < agent_size(agent)) ||
            (mapping && strstr(mapping->path, CODE_MAPPING_NAME)) ||
            (module && php_wrappers_would_miss(module, thread->pc)))
            return false;
    }
    return true;
}

static bool stop_safely(struct stopped *stopped, const struct agent *agent, struct process *process,
                        struct error *error)
{
    for (unsigned attempt = 0; attempt < STOP_ATTEMPTS; attempt++) {
        if (!stopped_open(stopped, process, error))
            return false;
        if (is_safe_moment(stopped, agent))
            return true;
        stopped_close(stopped);
        clock_sleep_ns(NS_PER_MS);
    }
    return error_set(error, "a thread does not leave PHP's allocator");
}

static bool describe(const struct php_heap_link *link, const struct php_runtime *runtime,
                     struct php_heap_setup *setup, struct error *error)
{
    const char *missing = NULL;

#define FIND_IMPORT(name, ...)                                                 \
    setup->name = (__typeof__(__VA_ARGS__))php_runtime_export(runtime, #name); \
    missing = setup->name ? missing : #name;
    PHP_HEAP_IMPORTS(FIND_IMPORT)
    setup->sample_bytes = link->options->sample_bytes;
    setup->sends_everything = link->options->shows_peak;
    setup->channel_bytes = link->shared.size;
    setup->ring_bits = link->ring_bits;
    setup->sender_limit = link->sender_limit;
    setup->executor = (const char *)runtime->places.globals.executor;
    setup->layout = *runtime->layout;
    if (getrandom(&setup->seed, sizeof(setup->seed), GRND_NONBLOCK) < 0)
        setup->seed = clock_now_ns();
    setup->salt = setup->seed;
    return !missing || error_set(error, "its PHP has no %s", missing);
}

static bool map_memory(const struct php_heap_link *link, struct stopped *stopped,
                       struct php_heap_setup *setup, struct error *error)
{
    uint64_t identity = (uintptr_t)setup->identity;
    uint64_t channel;
    struct error ignored;

    if ((!identity && !mapping_add_wiped_on_fork(stopped, HEAP_PAGE_BYTES, &identity, error)) ||
        !shared_map(&link->shared, stopped, &channel, error))
        return false;
    REMOTE_SYSTEM_CALL(stopped, madvise, NULL, &ignored, channel, link->shared.size, MADV_DONTDUMP);
    setup->identity = (struct php_heap_identity *)identity;
    setup->channel = (struct php_heap_channel *)channel;
    return true;
}

static bool check_join_result(uint32_t result, struct error *error)
{
    if (result == PHP_HEAP_HAS_OTHER_HANDLERS)
        return error_set(error, "USE_ZEND_ALLOC=0 or an extension has replaced PHP's allocator");
    return result != PHP_HEAP_IS_UNKNOWN || error_set(error, "its allocator has an unknown layout");
}

static bool apply(struct php_heap_link *link, struct stopped *stopped,
                  const struct php_wrappers *wrappers, uint64_t found_address, struct error *error)
{
    struct php_heap_found found;

    vector_push(&link->patches, (struct patches){0});

    struct patches *patches = &vector_last(&link->patches);
    struct error ignored;

    if (patches_reserve(patches, JOURNAL_ENTRIES, error) &&
        stopped_read(stopped, found_address, &found, sizeof(found), error) &&
        patcher_apply(&wrappers->patcher, stopped, patches, error) &&
        (!found.heap ||
         patches_apply(patches, stopped, (uintptr_t)found.heap, &(int){1}, sizeof(int), error)))
        return true;
    patches_undo(patches, stopped, &ignored);
    return false;
}

static bool blank_channel(const struct php_heap_link *link, struct stopped *stopped,
                          uint64_t address, struct error *error)
{
    if (!has_channel_at(link, stopped->process, address))
        return true;
    if (!mapping_blank(stopped, address, link->shared.size, error))
        return false;
    room_unlock(stopped, address, link->shared.size);
    return true;
}

/* What an earlier sonde left of its channel can go only once the agent has another. */
static bool join(struct php_heap_link *link, const struct agent *agent, struct stopped *stopped,
                 struct php_installation *out, struct error *error)
{
    struct php_runtime runtime;
    struct php_heap_setup earlier;
    uint64_t base, result;

    if (!php_runtime_open(&runtime, stopped->process, error) ||
        !patches_undo_abandoned(stopped, error) ||
        !agent_load(agent, stopped, runtime.module->start, &base, error))
        return false;

    uint64_t setup_address = base + agent_symbol(agent, "php_heap_setup");

    if (!stopped_read(stopped, setup_address, &earlier, sizeof(earlier), error))
        return false;

    struct php_heap_setup setup = {.identity = earlier.identity};
    struct php_wrappers wrappers = {0};
    bool ok = describe(link, &runtime, &setup, error) &&
              php_wrappers_prepare(&wrappers, stopped, runtime.module, agent, base, error) &&
              map_memory(link, stopped, &setup, error);

    memcpy((void *)setup.originals, wrappers.originals, sizeof(setup.originals));
    *out = locate(agent, base, &setup);
    ok = ok && stopped_write(stopped, setup_address, &setup, sizeof(setup), error) &&
         remote_call(stopped, base + agent_symbol(agent, "php_heap_join"), REMOTE_ARGUMENTS(0),
                     &result, error) &&
         (!earlier.channel ||
          mapping_remove(stopped, (uintptr_t)earlier.channel, earlier.channel_bytes, error)) &&
         check_join_result(result, error) && apply(link, stopped, &wrappers, out->found, error);
    patcher_close(&wrappers.patcher);
    return ok;
}

bool php_install(struct php_heap_link *link, const struct agent *agent, struct process *process,
                 struct php_installation *out, struct error *error)
{
    struct stopped stopped = {0};
    struct agent earlier = {0};
    struct error ignored;
    bool was_loaded = find_agent(agent, process) != 0;

    *out = (struct php_installation){0};

    bool ok = (!was_loaded || agent_open(&earlier, "zendmm", agent->image, process, error)) &&
              stop_safely(&stopped, agent, process, error) && check_unclaimed(process, error) &&
              join(link, was_loaded ? &earlier : agent, &stopped, out, error);

    if (!ok && out->channel && process_refresh(process, &ignored))
        blank_channel(link, &stopped, out->channel, &ignored);
    stopped_close(&stopped);
    agent_close(&earlier);
    return ok;
}

/* It may have run another program since the follower last looked. */
bool php_install_undo(const struct php_heap_link *link, struct stopped *stopped,
                      const struct php_installation *installation, struct error *error)
{
    const struct module *module = php_runtime_module(stopped->process);

    if (!has_channel_at(link, stopped->process, installation->channel))
        return true;
    return blank_channel(link, stopped, installation->channel, error) &&
           (!module || !php_wrappers_are_in_place(module) ||
            remote_call(stopped, installation->leave, REMOTE_ARGUMENTS(0), NULL, error)) &&
           patches_undo_abandoned(stopped, error);
}
