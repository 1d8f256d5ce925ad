/* Go on x86-64. */
#include "languages/go/arch/machine.h"

#include "arch/instruction.h"
#include "arch/registers.h"
#include "arch/x86_64/register_numbers.h"

int go_register_of_argument(unsigned index)
{
    static const int registers[] = {X86_RAX, X86_RBX, X86_RCX, X86_RDI, X86_RSI,
                                    X86_R8,  X86_R9,  X86_R10, X86_R11};

    return index < COUNT_OF(registers) ? registers[index] : REGISTER_NONE;
}

/* The offset is in the load, or the instruction before has put it in a register. */
static bool study_storage(const struct instruction *load, const struct instruction *before,
                          struct go_view *view)
{
    if (load->memory.base == REGISTER_NONE)
        view->storage_offset = load->memory.displacement;
    else if (before->has_memory && before->memory.is_code_relative)
        view->storage_slot = before->memory.displacement;
    else if (before->has_immediate)
        view->storage_offset = before->immediate;
    return view->storage_offset || view->storage_slot;
}

/* It loads g, and compares that with the thread's gsignal, its g0 and, furthest in, its curg. */
bool go_study_systemstack(struct elf_file *elf, const struct go_function *function,
                          struct go_view *view)
{
    struct instruction before = {0};
    struct instruction in;
    size_t size;
    const uint8_t *bytes = elf_bytes_at(elf, function->start, &size);
    bool has_storage = false;

    size = bytes ? MIN(size, function->limit - function->start) : 0;
    for (size_t at = 0;
         at < size && instruction_decode(bytes + at, size - at, function->start + at, &in);
         at += in.length) {
        if (in.has_memory && in.memory.is_thread_local && !has_storage)
            has_storage = study_storage(&in, &before, view);
        if (in.has_memory && in.operation == OPERATION_COMPARE && !in.has_immediate)
            view->m_curg = MAX(view->m_curg, (uint64_t)in.memory.displacement);
        if (in.operation != OPERATION_NOP)
            before = in;
    }
    return has_storage && view->m_curg;
}
