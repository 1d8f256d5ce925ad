/* See pool.h. */
#include "languages/php/provider/pool.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/table.h"
#include "base/text.h"
#include "inject/mapping.h"
#include "inject/remote.h"
#include "languages/php/abi/protocol.h"
#include "languages/php/provider/mappings.h"
#include "languages/php/provider/obstacles.h"
#include "languages/php/provider/traces.h"
#include "process/children.h"
#include "providers/replay/replayer.h"

#define CHANNEL_PREFIX "php-channel-"
#define CROWDED_BYTES (UINT64_C(256) << 20)

struct relative {
    pid_t pid;
    pid_t parent;
    struct process_image image;
    unsigned depth; /* among the relatives */
    bool is_traced;
};

struct relatives {
    VECTOR_OF(struct relative);
};

/* A NULL program image takes in every process that has a program. */
static void find_relatives(const struct process_image *wanted, struct relatives *out)
{
    struct process_ids all = {0};

    process_list_all(&all);
    vector_for_each(pid, &all) {
        struct relative relative = {*pid};
        char directory[32];

        snprintf(directory, sizeof(directory), "/proc/%d", relative.pid);
        if (process_image_read(directory, &relative.image, &relative.parent) &&
            (!wanted || process_image_equals(&relative.image, wanted)))
            vector_push(out, relative);
    }
    vector_close(&all);
}

static const struct relative *find_parent(const struct relatives *all, const struct relative *child)
{
    vector_for_each(relative, all)
        if (relative->pid == child->parent)
            return relative;
    return NULL;
}

static int compare_depths(const void *left, const void *right)
{
    return (int)((const struct relative *)left)->depth -
           (int)((const struct relative *)right)->depth;
}

bool php_pool_list(const struct php_runtime *target, bool with_relatives, struct php_members *out,
                   struct error *error)
{
    struct process *process = target->process;
    struct relatives relatives = {0};
    struct process_image image;
    struct error ignored;
    pid_t parent;

    if (strtol(string_basename(process->directory), NULL, 10) != process->pid) {
        error_set(error, "can't find the workers of process %d", process->pid);
        return error_fix(error, "Mount a /proc that belongs to sonde's own pid namespace.");
    }
    if (process_image_read(process->directory, &image, &parent))
        find_relatives(&image, &relatives);
    vector_for_each(relative, &relatives)
        for (const struct relative *at = relative; at && relative->depth <= relatives.count;
             at = find_parent(&relatives, at), relative->depth++)
            relative->is_traced |= at->pid == process->pid;
    vector_sort(&relatives, compare_depths);
    vector_for_each(relative, &relatives) {
        struct php_member member = {.is_traced = relative->is_traced};

        if (relative->is_traced || with_relatives)
            member.process = processes_get(process->registry, relative->pid, &ignored);
        if (member.process)
            vector_push(out, member);
    }
    vector_close(&relatives);
    return true;
}

void php_pool_find_all(struct processes *processes, struct php_members *out)
{
    struct relatives all = {0};
    struct error ignored;

    find_relatives(NULL, &all);
    vector_for_each(candidate, &all) {
        const struct relative *parent = find_parent(&all, candidate);

        if (parent && process_image_equals(&parent->image, &candidate->image))
            continue;

        struct process *process = processes_get(processes, candidate->pid, &ignored);

        if (process && php_runtime_module(process))
            vector_push(out, (struct php_member){process, true});
    }
    vector_close(&all);
}

static uint64_t inode_of(int fd)
{
    struct stat file;

    return fstat(fd, &file) == 0 ? file.st_ino : 0;
}

void php_pool_name_channel(const struct agent *agent, char *name, size_t size)
{
    snprintf(name, size, CHANNEL_PREFIX "%llu", (unsigned long long)inode_of(agent->fd));
}

/* Two copies of the agent would each take the other's redirects for leftovers. */
static bool check_other_sondes(struct stopped *stopped, const struct agent *agent,
                               const struct shared *channel, uint64_t *our_address,
                               struct error *error)
{
    struct found_mappings channels = {0};
    char our_name[sizeof(channels.items->name)];
    bool ok = mapping_find(stopped->process, CHANNEL_PREFIX, &channels, error);

    php_pool_name_channel(agent, our_name, sizeof(our_name));
    vector_for_each(found, &channels) {
        if (found->inode == inode_of(channel->fd))
            *our_address = found->address;
        if (!string_equals(found->name, our_name) &&
            !shared_is_abandoned(stopped, found->address)) {
            error_set(error, "another sonde, with another agent, is tracing PHP in process %d",
                      stopped->process->pid);
            ok = error_fix(error, "End it first. Two sondes of one version can share a process if "
                                  "they are started one after the other.");
        }
    }
    vector_close(&channels);
    return ok;
}

static bool describe_engine(const struct php_runtime *runtime, struct php_engine *engine,
                            struct error *error)
{
    const char *missing = NULL;
    struct error ignored;

    *engine = (struct php_engine){.user_handlers = (void *)runtime->user_handlers,
                                  .module_start = runtime->module->start,
                                  .module_end = runtime->module->end,
                                  .globals = runtime->places.globals,
                                  .layout = *runtime->layout};
    replayer_find_clock(runtime->process, &engine->clock, &ignored);
#define FIND_IMPORT(member, name, ...) \
    engine->member = (__typeof__(__VA_ARGS__))php_runtime_export(runtime, #name);
#define CHECK_IMPORT(member, name, ...) missing = engine->member ? missing : #name;
    PHP_IMPORTS(FIND_IMPORT)
    PHP_OPTIONAL_IMPORTS(FIND_IMPORT)
    if (!engine->is_instance)
        engine->is_instance = engine->is_instance_before_8;
    PHP_IMPORTS(CHECK_IMPORT)
    CHECK_IMPORT(is_instance, instanceof_function_slow)
    CHECK_IMPORT(user_handlers, zend_user_opcode_handlers)
    if (runtime->layout->api >= PHP_API_8_0) {
        CHECK_IMPORT(observe_errors, zend_observer_error_register)
        CHECK_IMPORT(is_exit, zend_is_unwind_exit)
    }
    return !missing || error_set(error, "can't find %s in the PHP of process %d", missing,
                                 runtime->process->pid);
}

static bool check_join_result(uint32_t result, pid_t pid, struct error *error)
{
    if (result == PHP_JOINED || result == PHP_JOINED_BEFORE_STARTUP)
        return true;
    if (result == PHP_HAS_TOO_MANY_TRACERS)
        return error_set(error, "too many sondes are tracing PHP in process %d", pid);
    return error_set(error, "the PHP in process %d has an unknown table of opcode handlers", pid);
}

struct joining {
    const struct agent *agent;
    const struct shared *channel;
    int rings_fd;
    struct process_image image;
    uint64_t near;      /* where the agent is to go, or 0 */
    uint64_t same_base; /* where it has gone, if `near` is set */
    bool has_started;
    bool has_changed_member; /* which may have forked since it was listed */
};

static bool is_of_image(const struct process *process, const struct process_image *wanted)
{
    struct process_image image;
    pid_t parent;

    return process_image_read(process->directory, &image, &parent) &&
           process_image_equals(&image, wanted);
}

/* The JIT compiles the address of a wrapper into code that the whole pool runs. */
static bool load_agent(struct joining *joining, struct stopped *stopped, uint64_t *base,
                       struct error *error)
{
    if (!agent_load(joining->agent, stopped, joining->near, base, error))
        return false;
    if (joining->near && !joining->same_base)
        joining->same_base = *base;
    if (!joining->same_base || *base == joining->same_base ||
        !((struct php_channel *)joining->channel->memory)->may_patch)
        return true;
    error_set(error,
              "process %d has no room for sonde's agent where its pool has it, as PHP's JIT needs",
              stopped->process->pid);
    return error_fix(error, "Try again once that worker has been replaced.");
}

static bool join_stopped(struct joining *joining, struct stopped *stopped, bool is_traced,
                         struct error *error)
{
    const struct agent *agent = joining->agent;
    struct php_runtime runtime;
    struct php_engine engine;
    uint64_t address = 0;
    uint64_t base;
    uint64_t result;

    /* A child of proc_open may have become another program, and Apache's may have no PHP. */
    if (!is_of_image(stopped->process, &joining->image) || !php_runtime_module(stopped->process))
        return true;
    if (!check_other_sondes(stopped, agent, joining->channel, &address, error) ||
        !php_runtime_open(&runtime, stopped->process, error) ||
        !describe_engine(&runtime, &engine, error) || !load_agent(joining, stopped, &base, error) ||
        !stopped_write(stopped, base + agent_symbol(agent, "php"), &engine, sizeof(engine), error))
        return false;
    php_mappings_release(stopped, agent, base, address);
    if (address == 0 && !shared_map(joining->channel, stopped, &address, error))
        return false;

    size_t memory_bytes = php_session_bytes(engine.thread_block != NULL);
    uint64_t memory = is_traced ? php_mappings_add(stopped, memory_bytes) : 0;
    bool has_clock = engine.clock.read_clock && engine.clock.read_cpu;
    uint64_t rings = memory && has_clock ? php_mappings_add_rings(stopped, joining->rings_fd) : 0;

    if (!remote_call(stopped, base + agent_symbol(agent, "php_agent_join"),
                     REMOTE_ARGUMENTS(address, !is_traced, joining->channel->size, memory, rings),
                     &result, error))
        return false;
    if ((uint32_t)result != PHP_JOINED && (uint32_t)result != PHP_JOINED_BEFORE_STARTUP) {
        php_mappings_remove(stopped, memory, memory_bytes);
        php_mappings_remove(stopped, rings, sizeof(struct recorder_rings));
    }
    if ((uint32_t)result == PHP_HAD_JOINED)
        return true;
    joining->has_changed_member = true;
    joining->has_started &= (uint32_t)result == PHP_JOINED;
    return check_join_result(result, stopped->process->pid, error);
}

static bool join_member(struct joining *joining, const struct php_member *member,
                        struct error *error)
{
    struct stopped stopped;
    bool ok = stopped_open(&stopped, member->process, error) &&
              join_stopped(joining, &stopped, member->is_traced, error);

    stopped_close(&stopped);
    return ok || process_has_gone(member->process, error);
}

/* Below the program, and below whatever sonde has put there in any one member. */
static uint64_t find_common_room(const struct php_runtime *target, bool with_relatives)
{
    uint64_t program = target->process->executable->start;
    uint64_t lowest = program;
    struct php_members members = {0};
    struct error ignored;

    php_pool_list(target, with_relatives, &members, &ignored);
    vector_for_each(member, &members) {
        process_refresh(member->process, &ignored);
        vector_for_each(mapping, &member->process->mappings)
            if (mapping->start < lowest && program - mapping->start < CROWDED_BYTES)
                lowest = mapping->start;
    }
    vector_close(&members);
    return lowest;
}

/* A child that is born after its parent has joined has joined too, so the passes soon end. */
bool php_pool_join(const struct php_runtime *target, const struct agent *agent,
                   const struct shared *channel, int rings_fd, bool *has_started,
                   struct error *error)
{
    struct joining joining = {agent, channel, rings_fd, .has_started = true};
    bool with_relatives = php_obstacles_shares_oplines(target);
    struct php_traces *traces = &((struct php_channel *)channel->memory)->traces;
    struct table joined = {0};
    pid_t parent;
    bool ok = true;

    process_image_read(target->process->directory, &joining.image, &parent);
    if (php_obstacles_read_jit(target) != PHP_JIT_NONE && target->process->executable)
        joining.near = find_common_room(target, with_relatives);
    *traces = php_traces_find(target);
    for (bool found_unarmed = true; ok && found_unarmed;) {
        struct php_members members = {0};

        found_unarmed = false;
        ok = php_pool_list(target, with_relatives, &members, error);
        for (size_t i = 0; ok && i < members.count; i++) {
            const struct php_member *member = &members.items[i];
            void **mark = table_put(&joined, &member->process, sizeof(member->process));

            if (*mark)
                continue;
            *mark = member->process;
            if (!member->is_traced)
                traces->table = 0; /* it bars no function, and the others would run its traces */
            joining.has_changed_member = false;
            ok = join_member(&joining, member, error);
            found_unarmed |= joining.has_changed_member || !process_is_alive(member->process);
        }
        vector_close(&members);
    }
    table_close(&joined);
    *has_started = joining.has_started;
    return ok;
}
