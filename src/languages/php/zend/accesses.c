/*
 * Follows every branch of a function once, and keeps track of which registers point into what. A
 * pointer that passes through the stack is lost, so an access can be missed but is not invented.
 */
#include "languages/php/zend/accesses.h"

#include "arch/instruction.h"
#include "base/table.h"
#include "languages/php/abi/zend.h"

enum {
    INSTRUCTION_LIMIT = 2048,
};

struct pointer {
    enum zend_struct in;
    uint64_t offset;
    uint64_t loaded_from; /* a variable of the file, or 0 */
};

struct path {
    uint64_t address;
    struct pointer registers[REGISTER_LIMIT];
};

struct reading {
    struct elf_file *elf;
    const struct symbol *executor;        /* NULL in a thread-safe build, */
    const struct symbol *executor_offset; /* which adds this to the address of a thread's block */
    uint64_t running_frame;
    VECTOR(struct path) paths;
    struct table seen;
    struct accesses found;
};

static struct pointer at_address(const struct reading *reading, uint64_t address)
{
    const struct symbol *executor = reading->executor;

    if (executor && address - executor->address < executor->size)
        return (struct pointer){IN_EXECUTOR, address - executor->address};
    return (struct pointer){IN_FILE, address};
}

static struct pointer in_register(const struct path *path, int number)
{
    return number == REGISTER_NONE ? (struct pointer){0} : path->registers[number];
}

/* A thread's block counts as 0, so that the sum of the two is the executor's globals. */
static struct pointer sum_of(struct pointer left, struct pointer right)
{
    return left.in == IN_EXECUTOR ? left : right.in == IN_EXECUTOR ? right : (struct pointer){0};
}

static struct pointer place_of(const struct reading *reading, const struct path *path,
                               const struct memory_operand *memory)
{
    struct pointer place = in_register(path, memory->base);

    if (memory->is_thread_local)
        return (struct pointer){0};
    if (memory->is_code_relative || memory->base == REGISTER_NONE)
        return at_address(reading, memory->displacement);
    if (memory->index != REGISTER_NONE && place.in != IN_FILE)
        place = !reading->executor && memory->scale == 1
                    ? sum_of(place, in_register(path, memory->index))
                    : (struct pointer){0};
    return (struct pointer){place.in, place.offset + memory->displacement};
}

static struct pointer load(const struct reading *reading, struct pointer place)
{
    if (place.in == IN_FILE) {
        uint64_t target = elf_pointer_at(reading->elf, place.offset); /* if it is in the GOT */

        if (reading->executor_offset && place.offset == reading->executor_offset->address)
            return (struct pointer){IN_EXECUTOR};
        return target ? at_address(reading, target) : (struct pointer){.loaded_from = place.offset};
    }
    if ((place.in == IN_EXECUTOR && place.offset == reading->running_frame && place.offset) ||
        (place.in == IN_FRAME && place.offset == offsetof(struct zend_frame, previous)))
        return (struct pointer){IN_FRAME};
    if (place.in == IN_FRAME && place.offset == offsetof(struct zend_frame, function))
        return (struct pointer){IN_FUNCTION};
    return (struct pointer){0};
}

static void note(struct reading *reading, struct pointer place, unsigned size, unsigned kinds)
{
    /* A compiler may move neighbouring pointers together. */
    for (unsigned at = 0; place.in != IN_UNKNOWN && at < size; at += sizeof(void *))
        vector_push(&reading->found,
                    {place.in, place.offset + at, MIN(size, (unsigned)sizeof(void *)), kinds});
}

static void note_accesses(struct reading *reading, const struct path *path,
                          const struct instruction *instruction)
{
    const struct memory_operand *memory = &instruction->memory;
    uint64_t variable = in_register(path, memory->base).loaded_from;

    if (instruction->operation == OPERATION_COMPARE && instruction->has_immediate)
        note(reading, (struct pointer){IN_CONSTANT, (uint8_t)instruction->immediate}, 1,
             ACCESS_READ);
    if (!instruction->has_memory || instruction->operation == OPERATION_LOAD_ADDRESS ||
        instruction->operation == OPERATION_NOP)
        return;
    note(reading, place_of(reading, path, memory), memory->size,
         (memory->is_read ? ACCESS_READ : 0) | (memory->is_written ? ACCESS_WRITE : 0));
    if (instruction->operation == OPERATION_MOVE && memory->is_written)
        note(reading, in_register(path, instruction->source), sizeof(void *), ACCESS_ADDRESS);
    if (variable && memory->index != REGISTER_NONE && memory->scale == sizeof(void *))
        note(reading, (struct pointer){IN_FILE, variable}, sizeof(void *), ACCESS_FOLLOW);
}

static struct pointer result_of(const struct reading *reading, const struct path *path,
                                const struct instruction *instruction)
{
    struct pointer before = path->registers[instruction->destination];
    struct pointer operand = in_register(path, instruction->source);

    if (instruction->operation == OPERATION_MOVE && instruction->has_immediate)
        return reading->executor && (uint64_t)instruction->immediate == reading->executor->address
                   ? (struct pointer){IN_EXECUTOR}
                   : (struct pointer){0};
    if (instruction->operand_size != sizeof(void *))
        return (struct pointer){0};
    if (instruction->has_memory)
        operand = place_of(reading, path, &instruction->memory);
    if (instruction->operation == OPERATION_LOAD_ADDRESS)
        return operand;
    if (instruction->has_memory)
        operand = load(reading, operand);
    if (instruction->operation == OPERATION_MOVE)
        return operand;
    if (instruction->operation == OPERATION_ADD && instruction->has_immediate)
        return (struct pointer){before.in, before.offset + instruction->immediate};
    if (instruction->operation == OPERATION_ADD && !reading->executor)
        return sum_of(before, operand);
    return (struct pointer){0};
}

static void step(const struct reading *reading, struct path *path,
                 const struct instruction *instruction)
{
    bool has_result = instruction->destination != REGISTER_NONE &&
                      (instruction->writes & REGISTER_BIT(instruction->destination));
    struct pointer result =
        has_result ? result_of(reading, path, instruction) : (struct pointer){0};

    for (int i = 0; i < REGISTER_LIMIT; i++)
        if (instruction->writes & REGISTER_BIT(i))
            path->registers[i] = (struct pointer){0};
    if (has_result)
        path->registers[instruction->destination] = result;
    if (instruction->flow == FLOW_CALL || instruction->flow == FLOW_INDIRECT_CALL)
        path->registers[register_return_value()] = (struct pointer){0};
}

/* Until the path ends, joins another, or runs out of its function after a call that never returns.
 */
static void follow(struct reading *reading, struct path path)
{
    const struct elf_function *function = elf_function_at(reading->elf, path.address);

    while (function && path.address < function->end && reading->seen.count < INSTRUCTION_LIMIT) {
        void **mark = table_put(&reading->seen, &path.address, sizeof(path.address));
        struct instruction instruction;
        size_t available;
        const uint8_t *bytes = elf_bytes_at(reading->elf, path.address, &available);

        if (*mark || !bytes || !instruction_decode(bytes, available, path.address, &instruction))
            return;
        *mark = reading;
        note_accesses(reading, &path, &instruction);
        step(reading, &path, &instruction);
        path.address = instruction.target;
        if (instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH)
            vector_push(&reading->paths, path);
        path.address = instruction.address + instruction.length;
        if (instruction.flow == FLOW_JUMP || instruction.flow == FLOW_INDIRECT_JUMP ||
            instruction.flow == FLOW_RETURN || instruction.flow == FLOW_TRAP)
            return;
    }
}

struct accesses php_accesses_of(struct elf_file *elf, const struct witness *witness,
                                uint64_t running_frame)
{
    const struct symbol *function = elf_find_export(elf, witness->function);
    bool is_of_compiler = witness->is_of_compiler;
    struct reading reading = {
        elf, elf_find_export(elf, is_of_compiler ? "compiler_globals" : "executor_globals"),
        elf_find_export(elf,
                        is_of_compiler ? "compiler_globals_offset" : "executor_globals_offset"),
        is_of_compiler ? 0 : running_frame};
    struct path entry = {function ? function->address : 0};

    for (unsigned i = 0; i < COUNT_OF(witness->parameters); i++)
        entry.registers[register_of_argument(i)].in = witness->parameters[i];
    vector_push(&reading.paths, entry);
    for (size_t i = 0; function && i < reading.paths.count; i++)
        follow(&reading, reading.paths.items[i]);
    vector_for_each(access, &reading.found)
        if (is_of_compiler && access->in == IN_EXECUTOR)
            access->in = IN_COMPILER;
    vector_close(&reading.paths);
    table_close(&reading.seen);
    return reading.found;
}
