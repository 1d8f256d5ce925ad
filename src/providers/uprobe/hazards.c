/* The kernel is only tried once a probe is about to go where its answer matters. */
#include "providers/uprobe/hazards.h"

#include <string.h>

#include "providers/uprobe/uprobe.h"

bool hazard_in_calls(const struct process *process)
{
    return process_may_have_shadow_stack(process) && !uprobe_keeps_shadow_stack();
}

static bool is_call(const struct instruction *in)
{
    return in->flow == FLOW_CALL || in->flow == FLOW_INDIRECT_CALL;
}

static bool decode(struct elf_file *elf, uint64_t address, struct instruction *out)
{
    size_t size;
    const uint8_t *bytes = elf_bytes_at(elf, address, &size);

    return bytes && instruction_decode(bytes, size, address, out);
}

/* Compilers use it only in functions that call nothing. Assembly may do so anywhere. */
bool hazard_may_use_red_zone(struct elf_file *elf, uint64_t address)
{
    const struct elf_function *function = elf_function_at(elf, address);
    struct instruction in;
    bool calls = false;

    if (!function) {
        const struct symbol *symbol = elf_symbol_at(elf, address);

        return !symbol || symbol->address != address;
    }
    if (address == function->start && !function->is_fragment)
        return false;
    for (uint64_t at = function->start; at < function->end; at += in.length) {
        if (!decode(elf, at, &in) || (in.has_memory && in.memory.base == register_stack_pointer() &&
                                      in.memory.displacement < 0))
            return true;
        calls |= is_call(&in);
    }
    return !calls;
}

static bool is_best_nop(struct elf_file *elf, const struct instruction *in)
{
    size_t size;

    return in->length == breakpoint_fast_nop.size &&
           memcmp(elf_bytes_at(elf, in->address, &size), breakpoint_fast_nop.bytes, in->length) ==
               0 &&
           uprobe_best_nop() == &breakpoint_fast_nop;
}

static const char *find_hazard(struct elf_file *elf, uint64_t address, bool avoids_calls)
{
    struct instruction in;

    if (!decode(elf, address, &in))
        return "bytes that are no instruction";
    /* While a thread steps the kernel's copy, being preempted would not restart the sequence. */
    if (elf_is_in_rseq(elf, address))
        return "an instruction in a restartable sequence";
    if (in.hazard)
        return is_best_nop(elf, &in) ? NULL : in.hazard;
    if (avoids_calls && is_call(&in))
        return "a call in a process with a shadow stack";
    if (in.may_become_call && hazard_may_use_red_zone(elf, address) && !uprobe_keeps_red_zone())
        return "a five-byte nop without overwriting the red zone";
    return NULL;
}

bool hazard_check(struct elf_file *elf, uint64_t address, bool avoids_calls, struct error *error)
{
    const char *hazard = find_hazard(elf, address, avoids_calls);

    return !hazard || error_set(error, "the kernel cannot probe %s", hazard);
}
