/* The functions of traced processes, and whether a probe can go on them. */
#include <inttypes.h>
#include <string.h>

#include "abi/arch/frames.h"
#include "arch/breakpoint.h"
#include "base/memory.h"
#include "providers/pid/fast/detours.h"
#include "providers/pid/pid.h"
#include "providers/uprobe/hazards.h"
#include "providers/uprobe/uprobe.h"

enum {
    PATCH_REACH_BYTES = 4, /* how far before an instruction a jump that covers it can start */
};

struct module *tracee_module(const struct tracee *tracee, const struct elf_file *elf)
{
    vector_for_each(module, &tracee->process->modules)
        if ((*module)->elf == elf)
            return *module;
    return NULL;
}

#define ASK_CONVENTION(name, NAME) found = found ? found : name##_convention(elf, address);

static const struct convention *convention_at(struct elf_file *elf, uint64_t address)
{
    const struct convention *found = NULL;

    FOR_EACH_COMPILED_LANGUAGE(ASK_CONVENTION)
    return found;
}

struct function *function_get(struct tracee *tracee, struct elf_file *elf, uint64_t start)
{
    const uint64_t key[] = {(uintptr_t)elf, start};
    struct function **function =
        (struct function **)table_put(&tracee->functions, key, sizeof(key));
    struct code_range range;

    if (*function)
        return *function;
    if (!body_find_range(elf, start, &range))
        range.end = start;
    elf_hold(elf);
    *function = ARENA_NEW(&tracee->arena, struct function);
    **function = (struct function){
        tracee, elf, {start, range.end}, tracee->functions.count, convention_at(elf, start)};
    return *function;
}

struct body *function_body(struct pid_provider *provider, struct function *function)
{
    if (!function->body && function->range.end > function->range.start) {
        function->body = memory_alloc(sizeof(*function->body));
        body_read(function->body, function->elf, function->range);
        entrances_add_foreign(&provider->entrances, function->body);
        if (function->tracee->avoids_calls)
            body_avoid_calls(function->body);
    }
    return function->body;
}

static void function_forget_body(struct function *function)
{
    if (function->body)
        body_close(function->body);
    free(function->body);
    function->body = NULL;
}

bool function_is_in_file(const struct function *function, uint64_t address, struct error *error)
{
    const struct module *module = tracee_module(function->tracee, function->elf);
    const struct mapping *mapping =
        module ? process_mapping_at(module->process, module->bias + address) : NULL;

    if (!mapping || !mapping_is_anonymous(mapping))
        return true;
    error_set(error,
              "the process has moved the code of %s out of its file, where no uprobe sees it",
              module->name);
    return error_fix(error,
                     "Switch off its huge pages for code, as opcache.huge_code_pages=0 does.");
}

static uint64_t first_byte_to_check(const struct function *function, uint64_t address)
{
    if (address < function->range.start)
        return address;
    return MAX(address - PATCH_REACH_BYTES, function->range.start);
}

static bool is_unchanged(const struct function *function, struct code_range range,
                         struct error *error)
{
    const struct module *module = tracee_module(function->tracee, function->elf);

    if (!module)
        return true;
    if (!function_is_in_file(function, range.start, error))
        return false;
    if (detours_is_intact(function, module, range))
        return true;
    error_set(error, "another tool has patched its code");
    return error_fix(error,
                     "End that tool first. It may be a sonde with --fast, fastprobes or leaks.");
}

/* The kernel runs the file's instruction, whatever is in memory, and goes on after it. */
bool function_is_unchanged_at(const struct function *function, uint64_t address,
                              struct error *error)
{
    return is_unchanged(
        function, (struct code_range){first_byte_to_check(function, address), address + 1}, error);
}

bool function_is_unchanged(const struct function *function, struct error *error)
{
    return is_unchanged(function, function->range, error);
}

static bool fail_without_end(struct error *error)
{
    return error_set(error, "neither its symbol nor unwind information says where it ends");
}

static bool check_place(const struct function *function, uint64_t address, struct error *error)
{
    return hazard_check(function->elf, address, function->tracee->avoids_calls, error);
}

/* No instruction nearby will do instead of this one. */
static bool fail_at(const struct function *function, uint64_t address, const char *role,
                    struct error *error)
{
    if (check_place(function, address, error))
        error_set(error, "no probe can go there");
    return error_prefix(error, "its %s at offset 0x%" PRIx64, role,
                        address - function->range.start);
}

bool function_check_exits(struct pid_provider *provider, struct function *function,
                          struct error *error)
{
    const struct body *body = function_body(provider, function);
    const struct needs needs = {.result = true, .exact_place = true};
    struct anchors anchors;

    if (!body)
        return fail_without_end(error);
    if (body->is_broken)
        return error_set(error, "some of its code can't be decoded, so its exits are not known");
    vector_for_each(exit, &body->exits)
        if (!anchor_exit(body, exit, &needs, &anchors))
            return fail_at(function, body->steps.items[exit->step].address, "exit", error);
    return true;
}

static bool anchor_offset(struct pid_provider *provider, struct pid_probe *probe,
                          struct error *error)
{
    const struct body *body = function_body(provider, probe->function);
    uint64_t address = probe->function->range.start + probe->offset;
    uint32_t step = body ? body_step_at(body, address) : STEP_NONE;
    struct unwind_rule rule;

    if (step == STEP_NONE)
        return error_set(error, "no instruction starts there");
    if (!check_place(probe->function, address, error)) {
        step = body_step_before(body, step);
        if (!anchor_stands_for_next(body, step, &probe->needs))
            return false;
        address = body->steps.items[step].address;
    }
    rule = elf_unwind_rule_at(probe->function->elf, address);
    probe->anchor = (struct anchor){address, CONDITION_ALWAYS, register_stack_pointer(),
                                    .is_emulated = body->steps.items[step].is_emulated};
    if (rule.kind == UNWIND_SP)
        probe->anchor.stack_offset = rule.offset - ARCH_ENTRY_CFA_OFFSET;
    return true;
}

/* Some programs are built with room for a probe. */
static bool starts_with_fast_nop(const struct function *function)
{
    size_t size;
    const uint8_t *bytes = elf_bytes_at(function->elf, function->range.start, &size);

    return bytes && size >= breakpoint_fast_nop.size &&
           memcmp(bytes, breakpoint_fast_nop.bytes, breakpoint_fast_nop.size) == 0 &&
           uprobe_best_nop() == &breakpoint_fast_nop;
}

static bool anchor_at_entry(struct pid_provider *provider, struct pid_probe *probe,
                            struct error *error)
{
    struct function *function = probe->function;
    struct needs needs = probe->needs;
    bool had_body = function->body != NULL;
    const struct body *body;
    bool is_found;

    needs.exact_place |=
        function->has_offset_probes || function->range.end == function->range.start;
    if (starts_with_fast_nop(function)) {
        probe->anchor = (struct anchor){function->range.start, CONDITION_ALWAYS,
                                        register_stack_pointer(), .is_emulated = true};
        return true;
    }
    if (provider->is_fast && !function->convention && (body = function_body(provider, function)))
        needs.exact_place |= detours_will_cover(provider, function, body->entry);
    if (has_many_returns(provider) && !function->convention && !needs.exact_place &&
        (body = function_body(provider, function)) &&
        anchor_entry_at_first_turn(body, &needs, &probe->anchor))
        return true;
    if (!function->convention &&
        anchor_entry_in_place(function->elf, function->range.start, &needs, &probe->anchor))
        return true;
    body = function_body(provider, function);
    is_found =
        body && ((function->convention && anchor_entry_after_stack_check(body, &probe->anchor)) ||
                 anchor_entry(body, &needs, &probe->anchor));
    if (!had_body && !provider->is_fast)
        function_forget_body(function);
    if (is_found)
        return true;
    /* Without a body, the first instruction is the only choice. */
    probe->anchor =
        (struct anchor){function->range.start, CONDITION_ALWAYS, register_stack_pointer()};
    return (!body && check_place(function, function->range.start, error)) ||
           fail_at(function, function->range.start, "entry", error);
}

bool function_anchor_probe(struct pid_provider *provider, struct pid_probe *probe,
                           struct error *error)
{
    probe->function->must_stay |= probe->needs.exact_place;
    switch (probe->kind) {
    case PROBE_ENTRY:
        return anchor_at_entry(provider, probe, error);
    case PROBE_OFFSET:
        return anchor_offset(provider, probe, error);
    default:
        return function_check_exits(provider, probe->function, error);
    }
}

void pid_functions_forget(struct tracee *tracee)
{
    table_for_each(entry, &tracee->functions)
        function_forget_body(entry->value);
    table_close(&tracee->functions);
    table_close(&tracee->placed);
}
