/* See wrappers.h. */
#include "languages/php/heap/wrappers.h"

#include "inject/code.h"
#include "providers/pid/fast/windows.h"

#define NAME_OF(name, count) #name,
#define WRAPPER_OF(name, count) "wrap_" #name,
#define COUNT_FOR(name, count) count,

static const char *const names[] = {PHP_HEAP_WRAPPED(NAME_OF)};
static const char *const wrapper_names[] = {PHP_HEAP_WRAPPED(WRAPPER_OF)};
static const unsigned parameter_counts[] = {PHP_HEAP_WRAPPED(COUNT_FOR)};

/* What they pass their work on to. */
static const char *const helpers[] = {"zend_mm_shutdown", "_zend_mm_block_size"};

static bool calls(struct elf_file *elf, const struct symbol *caller, const struct symbol *callee)
{
    struct body body;
    bool is_found = false;

    body_read(&body, elf, (struct code_range){caller->address, caller->address + caller->size});
    vector_for_each(step, &body.steps)
        is_found |= step->flow == FLOW_CALL && step->target == callee->address;
    body_close(&body);
    return is_found;
}

/* A library's own calls of its exports go by its tables, and are not inlined. */
bool php_wrappers_check(const struct module *module, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!elf_find_export(module->elf, names[i]))
            return error_set(error, "its PHP has no %s", names[i]);

    const struct symbol *caller = elf_find_export(module->elf, "php_request_shutdown");
    const char *name = names[WRAPPED_shutdown_memory_manager];

    return !module->is_executable ||
           (caller && calls(module->elf, caller, elf_find_export(module->elf, name))) ||
           error_set(error, "its PHP has %s inlined, so a request's end can't be seen", name);
}

bool php_wrappers_are_in_place(const struct module *module)
{
    const struct symbol *symbol =
        elf_find_export(module->elf, names[WRAPPED_shutdown_memory_manager]);

    return symbol && patcher_leads_to(module, symbol->address, symbol->size, CODE_MAPPING_NAME);
}

static bool is_in(const struct module *module, const char *name, uint64_t pc)
{
    const struct symbol *symbol = elf_find_export(module->elf, name);

    return symbol && pc - module->bias - symbol->address < symbol->size;
}

bool php_wrappers_would_miss(const struct module *module, uint64_t pc)
{
    bool is_inside = false;

    for (size_t i = 0; i < COUNT_OF(names); i++)
        is_inside |= is_in(module, names[i], pc);
    for (size_t i = 0; i < COUNT_OF(helpers); i++)
        is_inside |= is_in(module, helpers[i], pc);
    return is_inside;
}

static bool plan(struct patcher *patcher, const struct symbol *function, unsigned parameter_count,
                 struct error *error)
{
    uint32_t arguments = 0;
    struct window window;
    struct body body;

    for (unsigned i = 0; i < parameter_count; i++)
        arguments |= REGISTER_BIT(register_of_argument(i));
    if (!patcher_is_intact(patcher->module, function->address, function->size, NULL))
        return error_set(error, "a probe or another tool's patch is on %s", function->name);
    body_read(&body, patcher->module->elf,
              (struct code_range){function->address, function->address + function->size});

    bool is_found = window_find(patcher, &body, body.entry, arguments, &window);

    body_close(&body);
    if (!is_found)
        return error_set(error, "%s has no safe place for a jump", function->name);
    window_add(patcher, &window);
    return true;
}

struct assembly {
    struct php_wrappers *wrappers;
    bool is_in_reach;
};

static uint64_t append_jump(void *context, const struct patch_copy *copy,
                            const struct instruction *instruction, const void *bytes,
                            struct code *code)
{
    struct assembly *assembly = context;
    struct php_wrappers *wrappers = assembly->wrappers;
    uint64_t start = code_here(code);

    (void)instruction, (void)bytes;
    for (size_t i = 0; i < PHP_HEAP_WRAPPED_COUNT; i++) {
        if (wrappers->functions[i] == copy->address) {
            assembly->is_in_reach &= trampoline_append_jump(code, wrappers->wrappers[i]);
            wrappers->originals[i] = code_here(code);
        }
    }
    return start;
}

static bool assemble(void *context, struct code *code)
{
    struct assembly assembly = {context, true};

    return patcher_assemble(&assembly.wrappers->patcher, code, append_jump, &assembly) &&
           assembly.is_in_reach;
}

bool php_wrappers_prepare(struct php_wrappers *out, struct stopped *stopped,
                          const struct module *module, const struct agent *agent,
                          uint64_t agent_base, struct error *error)
{
    *out = (struct php_wrappers){{module}};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct symbol *function = elf_find_export(module->elf, names[i]);

        out->functions[i] = function->address;
        out->wrappers[i] = agent_base + agent_symbol(agent, wrapper_names[i]);
        if (!plan(&out->patcher, function, parameter_counts[i], error))
            return false;
    }
    return code_install(stopped, module->start,
                        patcher_measure(&out->patcher, append_jump, &(struct assembly){out}),
                        assemble, out, error);
}
