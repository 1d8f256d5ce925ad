/* See recorder.h. */
#include "providers/pid/replay/recorder.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "abi/recorder.h"
#include "inject/mapping.h"
#include "inject/remote.h"
#include "providers/replay/replayer.h"

extern const struct blob embedded_agent_recorder;

bool recorder_open(struct recorder *recorder, struct arena *arena, struct process *process,
                   struct error *error)
{
    if (!trampoline_can_read_thread_pointer())
        return error_set(error, "it can't tell the thread without the kernel");
    if (!agent_open(&recorder->agent, "recorder",
                    agent_with_sites(arena, &embedded_agent_recorder, uprobe_best_nop()->bytes),
                    process, error) ||
        !shared_open(&recorder->setup, RECORDER_SETUP_NAME, sizeof(struct recorder_setup),
                     SHARED_READ_ONLY, error))
        return false;
    return replayer_find_clock(process, &((struct recorder_setup *)recorder->setup.memory)->clock,
                               error);
}

static bool check_thread_pointers(const struct stopped *stopped, struct error *error)
{
    VECTOR(uint64_t) pointers = {0};
    bool are_distinct = true;

    vector_for_each(thread, &stopped->threads)
        vector_push(&pointers, thread->storage_pointer);
    vector_sort(&pointers, vector_compare_first_words);
    for (size_t i = 1; i < pointers.count; i++)
        are_distinct &= pointers.items[i] != pointers.items[i - 1];
    vector_close(&pointers);
    return are_distinct || error_set(error, "two of its threads have the same thread pointer");
}

/* The vDSO makes them where the hardware can't help it. */
static bool check_system_calls(struct stopped *stopped, struct error *error)
{
    return remote_check_system_call(stopped, "clock_gettime", SYS_clock_gettime,
                                    REMOTE_ARGUMENTS(CLOCK_MONOTONIC), error);
}

static bool map_state(struct stopped *stopped, uint64_t *address, struct error *error)
{
    const enum recorder_state live = RECORDER_LIVE;

    return mapping_add_wiped_on_fork(stopped, sizeof(live), address, error) &&
           stopped_write(stopped, *address, &live, sizeof(live), error);
}

bool recorder_load(struct recorder *recorder, struct stopped *stopped, int rings_fd,
                   struct error *error)
{
    struct recorder_setup *setup = recorder->setup.memory;
    struct mapping_part rings = {.size =
                                     ALIGN_UP(sizeof(struct recorder_rings), (size_t)getpagesize()),
                                 .protection = PROT_READ | PROT_WRITE,
                                 .is_shared = true};
    uint64_t state_address;

    if (!check_thread_pointers(stopped, error) || !check_system_calls(stopped, error) ||
        !agent_load(&recorder->agent, stopped, 0, &recorder->agent_address, error) ||
        !map_state(stopped, &state_address, error) ||
        !shared_map(&recorder->setup, stopped, &recorder->setup_address, error) ||
        !mapping_add(stopped, rings_fd, &rings, 1, error))
        return false;
    setup->rings = (void *)rings.address;
    setup->rings_size = rings.size;
    setup->state = (void *)state_address;
    return true;
}

struct trampoline_call recorder_call(const struct recorder *recorder, uint32_t spot)
{
    return (struct trampoline_call){recorder->agent_address +
                                        agent_symbol(&recorder->agent, "recorder_hit"),
                                    recorder->setup_address, spot, .saves_hook_frame = true};
}

/* After an exec, or once the agent has retired, something else is there. */
static bool release_rings(struct stopped *stopped, const struct recorder_setup *setup,
                          struct error *error)
{
    uint64_t address = (uintptr_t)setup->rings;
    size_t size = setup->rings_size;
    const struct mapping *mapping = process_mapping_at(stopped->process, address);

    return !mapping || mapping->start != address || mapping->end != address + size ||
           !string_equals(mapping->path, "anon_inode:bpf-map") ||
           mapping_blank(stopped, address, size, error);
}

bool recorder_release(const struct recorder *recorder, struct stopped *stopped, struct error *error)
{
    return release_rings(stopped, recorder->setup.memory, error);
}

bool recorder_release_abandoned(struct stopped *stopped, struct error *error)
{
    struct found_mappings found = {0};
    bool ok = mapping_find(stopped->process, RECORDER_SETUP_NAME, &found, error);

    vector_for_each(mapping, &found) {
        struct recorder_setup setup;

        if (ok && shared_is_abandoned(stopped, mapping->address))
            ok = stopped_read(stopped, mapping->address, &setup, sizeof(setup), error) &&
                 release_rings(stopped, &setup, error);
    }
    vector_close(&found);
    return ok;
}

void recorder_close(struct recorder *recorder)
{
    agent_close(&recorder->agent);
    shared_close(&recorder->setup);
}
