/*
 * A return is best caught by a uretprobe, which costs a twentieth of a probe on `ret`. But it
 * replaces the return address, which would end a program that throws, so operator new and the
 * user's own functions are probed at their exits. So are all, where the process's seccomp filter
 * could forbid a uretprobe.
 */
#include "heap/trackers/ebpf/places.h"

#include "arch/conditions.h"
#include "arch/return_trampoline.h"
#include "heap/trackers/ebpf/abi.h"
#include "providers/pid/anchors.h"
#include "providers/pid/callees.h"
#include "providers/pid/entrances.h"
#include "providers/uprobe/hazards.h"

enum {
    MAX_TAIL_CALLS = 4,
};

struct finding_places {
    struct file_places *out;
    const struct module *module;
    struct elf_file *elf;
    struct entrances entrances;
};

static void add(struct finding_places *finding, enum place_kind kind, uint64_t address,
                union heap_site site)
{
    struct uprobe_places *places = &finding->out->places[kind];
    uint64_t offset;

    if (!elf_address_to_offset(finding->elf, address, &offset))
        return;
    vector_for_each(place, places)
        if (place->offset == offset)
            return;
    vector_push(places, (struct uprobe_place){offset, place_cookie(site)});
}

static bool read_body(struct finding_places *finding, uint64_t address, struct body *body)
{
    struct code_range range;

    if (!body_find_range(finding->elf, address, &range))
        return false;
    body_read(body, finding->elf, range);
    return true;
}

/* As linked; 0 if it is unknown or in another file. */
static uint64_t tail_callee(const struct module *module, const struct body_exit *way_out)
{
    uint64_t slot = way_out->kind == EXIT_TAIL_SLOT ? way_out->target : 0;

    if (way_out->kind == EXIT_TAIL_CALL && !(slot = body_stub_slot(module->elf, way_out->target)))
        return way_out->target;

    uint64_t callee = slot ? callee_in_slot(module, slot) : 0;
    uint64_t unbound = callee_behind_stub(module, callee);

    if (unbound)
        callee = unbound;
    return callee >= module->start && callee < module->end ? callee - module->bias : 0;
}

/* A tail call out of the file goes to another allocator, whose own return is caught. */
static void add_exits(struct finding_places *finding, uint64_t address, union heap_site site,
                      unsigned tail_calls)
{
    struct body body = {0};

    if (!read_body(finding, address, &body))
        return;
    vector_for_each(way_out, &body.exits) {
        uint64_t callee = tail_callee(finding->module, way_out);

        if (way_out->kind == EXIT_RETURN)
            add(finding, PLACE_EXIT, body.steps.items[way_out->step].address, site);
        else if (callee && tail_calls < MAX_TAIL_CALLS)
            add_exits(finding, callee, site, tail_calls + 1);
        else if (way_out->kind == EXIT_TAIL_COMPUTED)
            finding->out->has_unknown_exit = true;
    }
    body_close(&body);
}

/* free() needs only its argument, so its probe can move to an instruction that is not stepped. */
static uint64_t cheapest_entry(struct finding_places *finding,
                               const struct allocator_function *found)
{
    struct needs needs = {REGISTER_BIT(register_of_argument(found->function.block_argument))};
    struct anchor anchor = {found->address};
    struct body body = {0};

    if (found->function.role != ROLE_RELEASE ||
        anchor_entry_in_place(finding->elf, found->address, &needs, &anchor) ||
        !read_body(finding, found->address, &body))
        return found->address;
    entrances_add_foreign(&finding->entrances, &body);
    if (hazard_in_calls(finding->module->process))
        body_avoid_calls(&body);

    bool can_move = anchor_entry(&body, &needs, &anchor) && anchor.condition == CONDITION_ALWAYS;

    body_close(&body);
    return can_move ? anchor.address : found->address;
}

void file_places_find(struct file_places *out, const struct module *module,
                      const struct allocator_file *file)
{
    struct finding_places finding = {out, module, module->elf};

    out->avoids_uretprobes = file->functions.count > 0 && process_has_seccomp(module->process) &&
                             return_trampoline_is_filtered();
    vector_for_each(found, &file->functions) {
        struct heap_function function = found->function;

        if (heap_role_returns_block(function.role) && out->avoids_uretprobes)
            function.may_throw = true;

        union heap_site site = {.role = function.role,
                                .size_argument = function.size_argument,
                                .count_argument = function.count_argument,
                                .block_argument = function.block_argument,
                                .is_pool = function.is_pool,
                                .may_throw = function.may_throw};

        add(&finding, PLACE_ENTRY, cheapest_entry(&finding, found), site);
        site.has_returned = !function.may_throw;
        if (function.may_throw)
            add_exits(&finding, found->address, site, 0);
        else if (heap_role_returns_block(function.role))
            add(&finding, PLACE_RETURN, found->address, site);
    }
    entrances_close(&finding.entrances);
}

void file_places_close(struct file_places *places)
{
    for (size_t kind = 0; kind < PLACE_KINDS; kind++)
        vector_close(&places->places[kind]);
}
