/*
 * Diverts the entry of each allocator function to the heap agent. Patching the function
 * and not its callers' GOTs also catches static programs, RTLD_DEEPBIND, libc's calls of itself and
 * function pointers that were taken earlier.
 */
#include <string.h>

#include "abi/heap/setup.h"
#include "arch/heap_stub.h"
#include "heap/trackers/agent/install.h"
#include "inject/remote.h"
#include "providers/pid/entrances.h"
#include "providers/pid/fast/windows.h"
#include "providers/uprobe/hazards.h"

enum {
    MREMAP_FLAGS_ARGUMENT = 3, /* the last that the agent reads of any function but a pool's */
};

/* An instruction in front of which the agent is called. */
struct hook {
    uint64_t address;
    struct heap_function function;
};

/* The hooks of one file, whose stubs share a mapping near it. */
struct hooking {
    struct patcher patcher;
    VECTOR(struct hook) hooks;
    struct heap_stub_agent agent;
    bool skips_unsampled;
    uint64_t near;
};

static bool is_hooked(const struct module *module, const struct allocator_function *found)
{
    return patcher_leads_to(module, found->address, MAX(found->size, 1U), CODE_MAPPING_NAME);
}

static void add_range(struct heap_allocators *out, uint64_t start, uint64_t size)
{
    if (out->range_count == HEAP_ALLOCATOR_RANGES)
        return;
    out->ranges[out->range_count].start = start;
    out->ranges[out->range_count++].end = start + size;
}

static void list_allocators(struct family *family, const struct channel *channel,
                            const struct agent *agent, const struct process *process,
                            struct heap_allocators *out)
{
    size_t unwinders = 0;

    memset(out, 0, sizeof(*out));
    add_range(out, channel->agent_base, agent->image->size);
    vector_for_each(item, &process->modules) {
        const struct module *module = *item;
        const struct allocator_file *file = allocators_in(&family->allocators, module);
        const struct symbol *unwinder = allocators_find_symbol(module, "__register_frame_info");

        if (unwinder && unwinders < HEAP_UNWINDERS)
            out->unwinders[unwinders++] = module->bias + unwinder->address;
        if (file->is_only_an_allocator) {
            add_range(out, module->start, module->end - module->start);
            continue;
        }
        vector_for_each(found, &file->functions)
            if (found->function.role < ROLE_EXIT)
                add_range(out, module->bias + found->address, found->size);
    }
}

static uint64_t allocators_address(const struct channel *channel, const struct agent *agent)
{
    return channel->agent_base + agent_symbol(agent, "heap_setup") +
           offsetof(struct heap_setup, allocators);
}

bool install_is_needed(struct family *family, const struct channel *channel,
                       const struct agent *agent, const struct process *process)
{
    struct heap_allocators wanted;
    struct heap_allocators known;

    list_allocators(family, channel, agent, process, &wanted);
    if (!process_read(process, allocators_address(channel, agent), &known, sizeof(known)))
        return false;
    vector_for_each(module, &process->modules)
        vector_for_each(found, &allocators_in(&family->allocators, *module)->functions)
            if (found->function.role < ROLE_EXIT && !is_hooked(*module, found))
                return true;
    return memcmp(&wanted, &known, sizeof(known)) != 0;
}

static uint32_t argument_bit(unsigned index)
{
    return index == HEAP_NO_ARGUMENT ? 0 : REGISTER_BIT(register_of_argument(index));
}

/* Those with an argument that the agent reads. */
static uint32_t needed_registers(struct heap_function function)
{
    uint32_t registers = 0;

    if (function.role == ROLE_RELEASE)
        return argument_bit(function.block_argument);
    if (function.role == ROLE_ALLOCATE)
        return argument_bit(function.size_argument) | argument_bit(function.count_argument);
    for (unsigned i = 0; i <= MREMAP_FLAGS_ARGUMENT; i++)
        registers |= argument_bit(i);
    return registers;
}

static bool plan(struct hooking *hooking, struct entrances *entrances,
                 const struct allocator_function *found, struct error *error)
{
    const struct module *module = hooking->patcher.module;
    struct code_range range;
    struct window window;
    struct body body;
    bool is_found;

    if (!elf_is_code(module->elf, found->address))
        return error_set(error, "its code is not in the file");
    if (!patcher_matches_file(module, found->address, 1) ||
        !patcher_is_intact(module, found->address, found->size, NULL))
        return error_set(error, "a probe or another tool's patch is already there");
    if (!body_find_range(module->elf, found->address, &range))
        range.end = found->address + INSTRUCTION_MAX_BYTES;
    body_read(&body, module->elf, (struct code_range){found->address, range.end});
    entrances_add_foreign(entrances, &body);
    is_found = window_find(&hooking->patcher, &body, body.entry, needed_registers(found->function),
                           &window);
    body_close(&body);
    if (!is_found)
        return error_set(error, "it has no safe place for a jump");
    window_add(&hooking->patcher, &window);
    vector_push(&hooking->hooks, {found->address, found->function});
    return true;
}

/*
 * Debuggers, and sondes that wait for new libraries, put a breakpoint on the loader's hook at any
 * time. So it is its calls that are diverted, where they can be.
 */
static bool plan_loader_calls(struct hooking *hooking, const struct allocator_file *file,
                              struct heap_function function)
{
    struct patcher *patcher = &hooking->patcher;

    if (file->loader_calls.count == 0 || hazard_in_calls(patcher->module->process))
        return false;
    if (patcher_leads_to(patcher->module, file->loader_calls.items[0], 1, CODE_MAPPING_NAME))
        return true;
    vector_for_each(call, &file->loader_calls)
        if (!patcher_claim_jump(patcher, *call, *call + TRAMPOLINE_JUMP_BYTES))
            return false;
    vector_for_each(call, &file->loader_calls) {
        vector_push(&patcher->jumps, (struct patch_jump){*call});
        vector_push(&patcher->copies, (struct patch_copy){*call, .starts_function = true});
        vector_push(&hooking->hooks, {*call, function});
    }
    return true;
}

/* Tracking is wrong without any one of the allocator's functions, but only poorer without others.
 */
static bool plan_module(const struct installation *installation, const struct module *module,
                        struct hooking *hooking, struct entrances *entrances, struct error *error)
{
    struct family *family = installation->family;
    const struct allocator_file *file = allocators_in(&family->allocators, module);

    hooking->near = module->start + (module->end - module->start) / 2;
    hooking->skips_unsampled = family->options->sample_bytes && file->keeps_frames;
    vector_for_each(found, &file->functions) {
        if (is_hooked(module, found) ||
            (found->function.role == ROLE_LOADER &&
             plan_loader_calls(hooking, file, found->function)) ||
            plan(hooking, entrances, found, error))
            continue;
        error_prefix(error, "can't patch %s", found->name);
        if (found->function.role < ROLE_EXIT)
            return false;
        notice(family->notifier, "%s", error->message);
    }
    return true;
}

static uint64_t append_stub(void *context, const struct patch_copy *copy,
                            const struct instruction *in, const void *bytes, struct code *code)
{
    const struct hooking *hooking = context;

    (void)in, (void)bytes;
    vector_for_each(hook, &hooking->hooks)
        if (hook->address == copy->address)
            return heap_stub_emit(code, hook->function, &hooking->agent, hooking->skips_unsampled);
    return code_here(code);
}

static bool write_stubs(void *context, struct code *code)
{
    return patcher_assemble(&((struct hooking *)context)->patcher, code, append_stub, context);
}

static bool apply(struct stopped *stopped, struct patches *patches, struct hooking *hooking,
                  struct error *error)
{
    struct patcher *patcher = &hooking->patcher;

    return hooking->hooks.count == 0 ||
           (code_install(stopped, hooking->near, patcher_measure(patcher, append_stub, hooking),
                         write_stubs, hooking, error) &&
            patcher_apply(patcher, stopped, patches, error));
}

static bool tell_agent(const struct installation *installation, struct error *error)
{
    const struct channel *channel = installation->channel;
    const struct agent *agent = installation->agent;
    struct heap_allocators allocators;

    list_allocators(installation->family, channel, agent, installation->stopped->process,
                    &allocators);
    return stopped_write(installation->stopped, allocators_address(channel, agent), &allocators,
                         sizeof(allocators), error) &&
           remote_call(installation->stopped,
                       channel->agent_base + agent_symbol(agent, "walk_forget_rules"),
                       REMOTE_ARGUMENTS(0), NULL, error);
}

bool install_hooks(const struct installation *installation, struct patches *patches,
                   struct error *error)
{
    const struct agent *agent = installation->agent;
    uint64_t base = installation->channel->agent_base;
    struct heap_stub_agent addresses = {
        .wrap_thunk = base + agent_symbol(agent, "heap_wrap_thunk"),
        .observe_thunk = base + agent_symbol(agent, "heap_observe_thunk"),
        .stripes = base + agent_symbol(agent, "heap_stripes"),
        .filter = base + agent_symbol(agent, "heap_filter"),
    };
    VECTOR(struct hooking) hookings = {0};
    struct entrances entrances = {0};
    bool ok = true;

    vector_for_each(module, &installation->stopped->process->modules) {
        vector_push(&hookings, (struct hooking){{*module}, .agent = addresses});
        ok = ok && plan_module(installation, *module, &vector_last(&hookings), &entrances, error);
    }
    entrances_close(&entrances);
    ok = ok && tell_agent(installation, error);
    vector_for_each(hooking, &hookings) {
        ok = ok && apply(installation->stopped, patches, hooking, error);
        patcher_close(&hooking->patcher);
        vector_close(&hooking->hooks);
    }
    vector_close(&hookings);
    return ok;
}
