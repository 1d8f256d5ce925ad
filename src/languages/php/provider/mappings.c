/* See mappings.h. */
#include "languages/php/provider/mappings.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "inject/mapping.h"
#include "inject/remote.h"
#include "inject/room.h"
#include "languages/php/abi/protocol.h"
#include "languages/php/provider/pool.h"

uint64_t php_mappings_add(struct stopped *stopped, size_t size)
{
    struct error ignored;
    uint64_t address;

    if (!REMOTE_SYSTEM_CALL(stopped, mmap, &address, &ignored, 0, size, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, (uint64_t)-1, 0))
        return 0;
    room_unlock(stopped, address, size);
    return address;
}

uint64_t php_mappings_add_rings(struct stopped *stopped, int rings_fd)
{
    struct mapping_part rings = {.size = sizeof(struct recorder_rings),
                                 .protection = PROT_READ | PROT_WRITE,
                                 .is_shared = true};
    struct error ignored;

    return rings_fd >= 0 && room_check(stopped->process, rings.size, &ignored) &&
                   agent_may_read_ticks(stopped) &&
                   mapping_add(stopped, rings_fd, &rings, 1, &ignored)
               ? rings.address
               : 0;
}

void php_mappings_remove(struct stopped *stopped, uint64_t memory, size_t size)
{
    struct error ignored;

    if (memory)
        mapping_remove(stopped, memory, size, &ignored);
}

void php_mappings_release(struct stopped *stopped, const struct agent *agent, uint64_t agent_base,
                          uint64_t kept_channel)
{
    uint64_t function = agent_base + agent_symbol(agent, "php_agent_release");
    struct error ignored;
    uint64_t scratch = remote_scratch(stopped, &ignored);
    struct php_session_mappings left;
    uint64_t has_one;

    for (int i = 0; scratch && i < PHP_SESSION_LIMIT; i++) {
        if (!remote_call(stopped, function, REMOTE_ARGUMENTS(scratch), &has_one, &ignored) ||
            !(uint8_t)has_one || !stopped_read(stopped, scratch, &left, sizeof(left), &ignored))
            return;
        php_mappings_remove(stopped, left.memory, left.memory_bytes);
        php_mappings_remove(stopped, left.rings, sizeof(struct recorder_rings));
        if (left.channel != kept_channel)
            mapping_remove(stopped, left.channel, left.channel_bytes, &ignored);
    }
}

/* False if the process could not be stopped. That takes seconds, and is likely true of the rest. */
static bool release_member(struct process *process, const struct agent *agent)
{
    struct stopped stopped;
    struct error error;

    if (!process_refresh(process, &error) || !agent_find(agent, process))
        return true;
    if (!stopped_open(&stopped, process, &error))
        return error.number == ESRCH;

    uint64_t base = php_runtime_module(process) ? agent_find(agent, process) : 0;

    if (base)
        php_mappings_release(&stopped, agent, base, 0);
    stopped_close(&stopped);
    return true;
}

void php_mappings_release_pool(const struct php_runtime *target, const struct agent *agent)
{
    struct php_members members = {0};
    struct error ignored;

    php_pool_list(target, true, &members, &ignored);
    vector_for_each(member, &members)
        if (!release_member(member->process, agent))
            break;
    vector_close(&members);
}
