/* See patcher.h. */
#include "inject/patcher.h"

#include <string.h>
#include <unistd.h>

#include "arch/breakpoint.h"
#include "base/memory.h"

enum {
    JUMP_BYTES = TRAMPOLINE_JUMP_BYTES,
    SHORT_JUMP_BYTES = TRAMPOLINE_SHORT_JUMP_BYTES,
};

bool patcher_matches_file(const struct module *module, uint64_t address, size_t size)
{
    uint8_t now[INSTRUCTION_MAX_BYTES];
    size_t available;
    const uint8_t *original = elf_bytes_at(module->elf, address, &available);

    return original && size <= MIN(available, sizeof(now)) &&
           process_read(module->process, module->bias + address, now, size) &&
           memcmp(now, original, size) == 0;
}

/* Where a jump in the process leads, or 0 if there is none. */
static uint64_t jump_target(const struct module *module, uint64_t address)
{
    uint8_t now[JUMP_BYTES];

    return process_read(module->process, module->bias + address, now, sizeof(now))
               ? trampoline_jump_target(now, address)
               : 0;
}

static uint64_t claimant(const struct patcher *patcher, uint64_t address)
{
    return (uintptr_t)table_get(&patcher->claims, &address, sizeof(address));
}

/* A write across two pages is two writes, between which sonde could be killed. */
static bool can_claim(const struct patcher *patcher, uint64_t jump, uint64_t start, size_t size)
{
    uint64_t page = getpagesize();

    for (uint64_t at = start; at < start + size; at++)
        if (claimant(patcher, at) != 0 && claimant(patcher, at) != jump)
            return false;
    return start % page + size <= page;
}

static void claim(struct patcher *patcher, uint64_t jump, uint64_t start, size_t size)
{
    for (uint64_t at = start; at < start + size; at++)
        *table_put(&patcher->claims, &at, sizeof(at)) = (void *)(uintptr_t)jump;
}

static bool can_replace(const struct patcher *patcher, uint64_t address, size_t size)
{
    size_t available;
    const uint8_t *bytes = elf_bytes_at(patcher->module->elf, address, &available);

    return can_claim(patcher, address, address, size) &&
           patcher_matches_file(patcher->module, address, size) &&
           !trampoline_is_branch_mark(bytes, available);
}

bool patcher_claim_jump(struct patcher *patcher, uint64_t address, uint64_t room_end)
{
    if (room_end - address < JUMP_BYTES || !can_replace(patcher, address, JUMP_BYTES))
        return false;
    claim(patcher, address, address, JUMP_BYTES);
    return true;
}

/* The tail of another sonde's jump may reach into the padding, and happen to look like it. */
static bool is_hop_free(const struct module *module, uint64_t hop, uint64_t padding_start,
                        uint64_t jump)
{
    uint64_t from = hop - padding_start < JUMP_BYTES ? padding_start - (JUMP_BYTES - 1) : hop;

    return patcher_matches_file(module, from, hop + JUMP_BYTES - from) ||
           jump_target(module, hop) == jump;
}

/* Hops are counted off from the padding's end, so that no two sondes make theirs overlap. */
uint64_t patcher_claim_hop(struct patcher *patcher, const struct instruction *instruction,
                           uint64_t padding_start, uint64_t padding_end)
{
    uint64_t jump = instruction->address;
    uint8_t bytes[JUMP_BYTES];

    for (uint64_t end = padding_end; end >= padding_start + JUMP_BYTES; end -= JUMP_BYTES) {
        uint64_t hop = end - JUMP_BYTES;

        if (instruction->length >= SHORT_JUMP_BYTES &&
            trampoline_encode_short_jump(bytes, jump, hop) &&
            can_claim(patcher, jump, hop, JUMP_BYTES) &&
            is_hop_free(patcher->module, hop, padding_start, jump) &&
            can_replace(patcher, jump, SHORT_JUMP_BYTES)) {
            claim(patcher, jump, hop, JUMP_BYTES);
            claim(patcher, jump, jump, SHORT_JUMP_BYTES);
            return hop;
        }
    }
    return 0;
}

static bool is_in_undone_hop(const struct module *module, uint64_t address)
{
    uint8_t bytes[JUMP_BYTES];

    for (uint64_t hop = address; hop + JUMP_BYTES > address; hop--)
        if (process_read(module->process, module->bias + hop, bytes, sizeof(bytes)) &&
            trampoline_is_jump(bytes) && !patcher_matches_file(module, hop, 1) &&
            trampoline_encode_short_jump(bytes, trampoline_jump_target(bytes, hop), hop))
            return true;
    return false;
}

bool patcher_is_intact(const struct module *module, uint64_t address, size_t size,
                       const struct patcher *own)
{
    size_t available = 0;
    const uint8_t *original = elf_bytes_at(module->elf, address, &available);
    bool is_intact = true;

    size = original ? MIN(size, available) : 0;

    uint8_t *now = memory_alloc(size + 1);

    if (process_read(module->process, module->bias + address, now, size))
        for (size_t i = 0; is_intact && i < size; i++)
            is_intact = now[i] == original[i] || now[i] == breakpoint_instruction.bytes[0] ||
                        (own && claimant(own, address + i)) ||
                        is_in_undone_hop(module, address + i);
    free(now);
    return is_intact;
}

bool patcher_leads_to(const struct module *module, uint64_t address, size_t size, const char *name)
{
    uint8_t *now = memory_alloc(size + JUMP_BYTES);
    bool is_found = false;

    if (!process_read(module->process, module->bias + address, now, size + JUMP_BYTES))
        size = 0;
    for (size_t i = 0; !is_found && i < size; i++) {
        uint64_t target = trampoline_jump_target(now + i, address + i);

        if (!target || patcher_matches_file(module, address + i, JUMP_BYTES))
            continue;
        if (!trampoline_is_jump(now + i))
            target = jump_target(module, target);

        const struct mapping *mapping = process_mapping_at(module->process, module->bias + target);

        is_found = mapping && strstr(mapping->path, name);
    }
    free(now);
    return is_found;
}

/* Plans overlap. Each that shares a jump with a function's entry relies on its starting over. */
static void merge_plans(struct patcher *patcher)
{
    size_t kept = 0;

    vector_sort(&patcher->jumps, vector_compare_first_words);
    vector_for_each(jump, &patcher->jumps) {
        if (kept == 0 || patcher->jumps.items[kept - 1].address != jump->address)
            patcher->jumps.items[kept++] = *jump;
        else if (jump->entry)
            patcher->jumps.items[kept - 1] = *jump;
    }
    patcher->jumps.count = kept;
    kept = 0;
    vector_sort(&patcher->copies, vector_compare_first_words);
    vector_for_each(copy, &patcher->copies) {
        if (kept == 0 || patcher->copies.items[kept - 1].address != copy->address)
            patcher->copies.items[kept++] = *copy;
        else
            patcher->copies.items[kept - 1].starts_function |= copy->starts_function;
    }
    patcher->copies.count = kept;
}

static uint64_t destination_of(const struct patcher *patcher, uint64_t address)
{
    const struct patch_copy *copy = bsearch(&address, patcher->copies.items, patcher->copies.count,
                                            sizeof(*copy), vector_compare_first_words);

    return copy && copy->destination ? copy->destination : patcher->module->bias + address;
}

static bool append_copy(struct patcher *patcher, struct patch_copy *copy, struct code *code,
                        patcher_hook *hook, void *context)
{
    uint64_t bias = patcher->module->bias;
    uint8_t relocated[INSTRUCTION_MAX_RELOCATED_BYTES];
    struct instruction in;
    size_t size;
    const uint8_t *bytes = elf_bytes_at(patcher->module->elf, copy->address, &size);

    if (!instruction_decode(bytes, size, bias + copy->address, &in))
        return false;
    copy->destination = hook(context, copy, &in, bytes, code);
    if (in.flow == FLOW_JUMP || in.flow == FLOW_BRANCH)
        in.target = destination_of(patcher, in.target - bias);
    size = instruction_relocate(&in, bytes, code_here(code), relocated);
    text_append(&code->bytes, relocated, size);

    uint64_t next = copy->address + in.length;
    bool runs_into_next = copy != &vector_last(&patcher->copies) && copy[1].address == next &&
                          !copy[1].starts_function;

    return size > 0 &&
           (runs_into_next || trampoline_append_jump(code, destination_of(patcher, next)));
}

static bool append_all(struct patcher *patcher, struct code *code, patcher_hook *hook,
                       void *context)
{
    uint8_t bytes[JUMP_BYTES];
    bool ok = true;

    text_truncate(&code->bytes, 0);
    vector_for_each(copy, &patcher->copies)
        ok &= append_copy(patcher, copy, code, hook, context);
    vector_for_each(jump, &patcher->jumps) {
        uint64_t start = code_here(code);

        jump->destination = destination_of(patcher, jump->entry ?: jump->address);
        if (jump->entry)
            trampoline_append_rewind(code, &jump->prologue);
        if (code_here(code) > start) {
            ok &= trampoline_append_jump(code, jump->destination);
            jump->destination = start;
        }
        ok &= trampoline_encode_jump(bytes, patcher->module->bias + (jump->hop ?: jump->address),
                                     jump->destination);
    }
    return ok;
}

/* The first pass learns where each instruction goes, and the second points jumps there. */
bool patcher_assemble(struct patcher *patcher, struct code *code, patcher_hook *hook, void *context)
{
    merge_plans(patcher);
    vector_for_each(copy, &patcher->copies)
        copy->destination = 0;
    for (int pass = 0; pass < 2; pass++)
        if (!append_all(patcher, code, hook, context))
            return false;
    return true;
}

size_t patcher_measure(struct patcher *patcher, patcher_hook *hook, void *context)
{
    struct code code = {patcher->module->start};
    size_t size;

    merge_plans(patcher);
    append_all(patcher, &code, hook, context);
    size = code.bytes.length;
    text_close(&code.bytes);
    return size;
}

static bool apply_jump(const struct module *module, const struct patch_jump *jump,
                       struct stopped *stopped, struct patches *patches, struct error *error)
{
    uint64_t address = module->bias + jump->address;
    uint64_t hop = module->bias + jump->hop;
    uint8_t bytes[JUMP_BYTES];
    uint8_t way_back[JUMP_BYTES];

    trampoline_encode_jump(bytes, jump->hop ? hop : address, jump->destination);
    if (!jump->hop)
        return patches_apply(patches, stopped, address, bytes, JUMP_BYTES, error);
    trampoline_encode_jump(way_back, hop, address);
    return stopped_write(stopped, hop, way_back, JUMP_BYTES, error) &&
           patches_apply(patches, stopped, hop, bytes, JUMP_BYTES, error) &&
           trampoline_encode_short_jump(bytes, address, hop) &&
           patches_apply(patches, stopped, address, bytes, SHORT_JUMP_BYTES, error);
}

/* The process has run since the bytes were claimed. */
static bool is_still_free(const struct module *module, const struct patch_jump *jump)
{
    if (!jump->hop)
        return patcher_matches_file(module, jump->address, JUMP_BYTES);
    return patcher_matches_file(module, jump->address, SHORT_JUMP_BYTES) &&
           (patcher_matches_file(module, jump->hop, JUMP_BYTES) ||
            jump_target(module, jump->hop) == jump->address);
}

bool patcher_apply(const struct patcher *patcher, struct stopped *stopped, struct patches *patches,
                   struct error *error)
{
    const struct module *module = patcher->module;

    vector_for_each(jump, &patcher->jumps) {
        if (!module->is_mapped || !is_still_free(module, jump))
            return error_set(error, "the code of %s has just been changed", module->name);
        if (!apply_jump(module, jump, stopped, patches, error))
            return false;
    }
    return true;
}

void patcher_close(struct patcher *patcher)
{
    table_close(&patcher->claims);
    vector_close(&patcher->jumps);
    vector_close(&patcher->copies);
}
