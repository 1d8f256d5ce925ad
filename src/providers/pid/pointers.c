/*
 * Names that stand for a function which is chosen at run time: variables that point to one, and
 * IFUNCs. In a program that has not started, neither is set. Code that calls through a variable
 * has to mention it first, so a hold point on each mention holds the first call until it has
 * probes.
 */

#include "arch/scan.h"
#include "providers/pid/pid.h"
#include "providers/uprobe/naming.h"

enum {
    MAX_STEPS_TO_CALL = 24,
};

struct pointer_uses {
    struct elf_file *elf;
    const struct symbol *symbol;
    struct hold_points mentions;
    bool is_called;
    bool is_awaited;
    const struct tracee *tracee;
    uint64_t traced_value; /* 0 until the user has been told */
};

static bool goes_through(const struct instruction *in, uint64_t variable, uint32_t addresses)
{
    if (!in->has_memory)
        return false;
    if (in->memory.is_code_relative)
        return (uint64_t)in->memory.displacement == variable;
    return in->memory.base != REGISTER_NONE && (addresses & REGISTER_BIT(in->memory.base)) &&
           in->memory.displacement == 0 && in->memory.index == REGISTER_NONE;
}

/* Follows which registers hold the variable's address and its value, up to the next call. */
static bool leads_to_call(struct elf_file *elf, struct instruction in, uint64_t variable)
{
    uint32_t addresses = 0;
    uint32_t values = 0;

    for (unsigned i = 0; i < MAX_STEPS_TO_CALL; i++) {
        bool is_through = goes_through(&in, variable, addresses);

        if (in.flow == FLOW_INDIRECT_CALL || in.flow == FLOW_INDIRECT_JUMP)
            return is_through || (in.source != REGISTER_NONE && (values & REGISTER_BIT(in.source)));
        addresses &= ~in.writes;
        values &= ~in.writes;
        if (is_through && in.destination != REGISTER_NONE)
            *(in.memory.is_read ? &values : &addresses) |= REGISTER_BIT(in.destination);
        if ((in.flow != FLOW_NEXT && in.flow != FLOW_BRANCH) ||
            !body_decode(elf, in.address + in.length, &in))
            break;
    }
    return false;
}

static void note_mention(void *context, uint64_t from, uint64_t variable)
{
    struct pointer_uses *uses = context;
    const struct elf_function *function = elf_function_at(uses->elf, from);
    struct instruction in;

    if (!function || !body_decode_around(uses->elf, function->start, from, &in) ||
        !goes_through(&in, variable, 0) || !in.can_be_probed)
        return;
    vector_push(&uses->mentions, {in.address, variable, .holds_if_set = true});
    uses->is_called |= leads_to_call(uses->elf, in, variable);
}

static struct pointer_uses *find_uses(struct pid_provider *provider, const struct process *process,
                                      struct elf_file *elf, const struct symbol *symbol)
{
    const void *key[] = {process, symbol};
    struct pointer_uses **uses =
        (struct pointer_uses **)table_put(&provider->pointers, key, sizeof(key));
    struct elf_section text;

    if (*uses)
        return *uses;
    *uses = ARENA_NEW(&provider->arena, struct pointer_uses);
    **uses = (struct pointer_uses){elf, symbol};
    if (elf_find_section(elf, ".text", &text) && text.bytes)
        scan_references(&(struct scan){text.bytes, text.size, text.address, note_mention, *uses},
                        symbol->address);
    return *uses;
}

static uint64_t read_pointer(const struct module *module, const struct symbol *symbol)
{
    uint64_t value;

    return module && process_read(module->process, module->bias + symbol->address, &value,
                                  sizeof(value))
               ? value
               : 0;
}

/* The module in which a function starts at this address, or NULL. */
static struct module *module_of_function(const struct process *process, uint64_t address)
{
    struct module *module = process_module_at(process, address);
    struct code_range range;

    if (!module || elf_descriptor(module->elf) < 0 ||
        !body_find_range(module->elf, address - module->bias, &range))
        return NULL;
    return range.start == address - module->bias ? module : NULL;
}

bool pointer_is_called(struct pid_provider *provider, const struct module *module,
                       const struct symbol *symbol)
{
    if (symbol->kind != SYMBOL_DATA || symbol->size != sizeof(uint64_t))
        return false;
    return module_of_function(module->process, read_pointer(module, symbol)) ||
           find_uses(provider, module->process, module->elf, symbol)->is_called;
}

static bool bind_variable(struct pid_provider *provider, struct pid_probe *probe,
                          const struct module *holder)
{
    struct pointer_uses *uses = find_uses(provider, holder->process, probe->elf, probe->symbol);
    uint64_t value = uses->traced_value ?: read_pointer(holder, probe->symbol);
    const struct module *module = module_of_function(holder->process, value);

    if (!module)
        return false;
    probe->function = function_get(probe->tracee, module->elf, value - module->bias);
    if (!uses->traced_value)
        notice(provider->host->notifier, "%s is a pointer to %s; tracing that function",
               probe->probe.function,
               naming_address(&provider->arena, module, value - module->bias));
    uses->traced_value = value;
    uses->tracee = probe->tracee;
    return true;
}

bool pointer_bind(struct pid_provider *provider, struct pid_probe *probe)
{
    const struct module *module = tracee_module(probe->tracee, probe->elf);
    uint64_t address;

    if (probe->function || !module)
        return probe->function != NULL;
    if (probe->symbol->kind == SYMBOL_DATA)
        return bind_variable(provider, probe, module);
    address = module_resolve_indirect(module, probe->symbol);
    if (address)
        probe->function = function_get(probe->tracee, probe->elf, address);
    return address != 0;
}

/* A static program resolves its IFUNCs on the way to main. */
static bool await_indirect(struct pid_provider *provider, const struct module *module,
                           struct error *error)
{
    const struct symbol *main_symbol =
        module->is_executable ? elf_find_symbol(module->elf, "main") : NULL;
    struct hold_point hold_point = {main_symbol ? main_symbol->address : 0};

    return !main_symbol || provider->hold_points.count > 0 ||
           watch_add_hold_points(provider->watch, module, &(struct hold_points){&hold_point, 1},
                                 &provider->hold_points, error);
}

bool pointer_await(struct pid_provider *provider, struct pid_probe *probe, struct error *error)
{
    const struct module *module = tracee_module(probe->tracee, probe->elf);
    struct pointer_uses *uses;

    if (!module)
        return true;
    if (probe->symbol->kind != SYMBOL_DATA)
        return await_indirect(provider, module, error);
    uses = find_uses(provider, module->process, probe->elf, probe->symbol);
    if (uses->is_awaited)
        return true;
    uses->is_awaited = true;
    return watch_add_hold_points(provider->watch, module, &uses->mentions, &provider->hold_points,
                                 error);
}

void pointers_report(struct pid_provider *provider)
{
    vector_for_each(probe, &provider->unbound)
        if ((*probe)->symbol->kind != SYMBOL_DATA)
            notice(provider->host->notifier,
                   "%s:%s:%s:%s never fired: the process chose no "
                   "function for that IFUNC",
                   (*probe)->probe.provider_name, (*probe)->probe.module, (*probe)->probe.function,
                   (*probe)->probe.name);
    table_for_each(entry, &provider->pointers) {
        const struct pointer_uses *uses = entry->value;
        uint64_t value =
            uses->tracee ? read_pointer(tracee_module(uses->tracee, uses->elf), uses->symbol) : 0;

        if (value && value != uses->traced_value)
            notice(provider->host->notifier,
                   "%s has been pointed at another function, whose calls were not traced",
                   naming_function(&provider->arena, uses->symbol));
    }
}

void pointers_close(struct pid_provider *provider)
{
    table_for_each(entry, &provider->pointers)
        vector_close(&((struct pointer_uses *)entry->value)->mentions);
    table_close(&provider->pointers);
}
