/*
 * A PHP binary names its API in a string such as "API20220829,NTS", which picks the layout. A
 * vendor's patch could still move things, so the layout is checked against the offsets that some
 * of the binary's own functions use.
 */
#include "languages/php/zend/runtime.h"

#include <string.h>

#include "arch/instruction.h"
#include "base/text.h"
#include "languages/php/zend/layouts.h"

enum {
    API_DIGITS = 8,
    WITNESS_BYTES = 4096, /* looked at, of a function */
};

/* A function that uses a member, on every build that we know. */
struct witness {
    const char *function;
    const char *member;
    size_t layout_offset;
};

#define WITNESS(function, member)                               \
    {                                                           \
#function, #member, offsetof(struct php_layout, member) \
    }

static const struct witness witnesses[] = {
    WITNESS(zend_get_executed_filename_ex, current_execute_data),
    WITNESS(zend_get_executed_filename_ex, filename),
    WITNESS(zend_get_executed_lineno, exception),
    WITNESS(zend_get_executed_lineno, opline_before_exception),
    WITNESS(zend_throw_exception_internal, exception_op),
    WITNESS(zend_objects_store_put, objects_store),
    WITNESS(zend_ini_long, ini_directives),
    WITNESS(execute_ex, vm_interrupt),
    WITNESS(destroy_op_array, opcodes),
    WITNESS(destroy_op_array, try_catch_array),
    WITNESS(execute_internal, handler),
};

struct module *php_runtime_module(const struct process *process)
{
    vector_for_each(entry, &process->modules) {
        struct module *module = *entry;

        if ((module->is_executable || strstr(module->name, "php")) &&
            elf_find_export(module->elf, "zend_execute_ex"))
            return module;
    }
    return NULL;
}

uint64_t php_runtime_export(const struct php_runtime *runtime, const char *name)
{
    const struct symbol *symbol = elf_find_export(runtime->module->elf, name);

    return symbol ? symbol->address + runtime->module->bias : 0;
}

struct decoder {
    const uint8_t *bytes;
    size_t left;
    uint64_t address; /* in the process */
};

static struct decoder decode_function(const struct php_runtime *runtime, const char *name)
{
    const struct symbol *symbol = elf_find_export(runtime->module->elf, name);
    struct decoder decoder = {0};

    if (symbol) {
        decoder.bytes = elf_bytes_at(runtime->module->elf, symbol->address, &decoder.left);
        decoder.left = MIN(decoder.left, MIN(symbol->size, (size_t)WITNESS_BYTES));
        decoder.address = symbol->address + runtime->module->bias;
    }
    return decoder;
}

static bool decode_next(struct decoder *decoder, struct instruction *out)
{
    if (!decoder->bytes ||
        !instruction_decode(decoder->bytes, decoder->left, decoder->address, out))
        return false;
    decoder->bytes += out->length;
    decoder->left -= out->length;
    decoder->address += out->length;
    return true;
}

static bool bears_witness(const struct php_runtime *runtime, const struct witness *witness)
{
    int64_t offset = ZEND_MEMBER(const uint16_t, runtime->layout, witness->layout_offset);
    struct decoder decoder = decode_function(runtime, witness->function);
    struct instruction instruction;

    while (decode_next(&decoder, &instruction)) {
        int64_t displacement = instruction.memory.displacement;

        if (instruction.has_memory &&
            (displacement == offset || displacement == (int64_t)runtime->executor_globals + offset))
            return true;
    }
    return false;
}

uint64_t php_runtime_user_handlers(const struct php_runtime *runtime)
{
    const struct module *module = runtime->module;
    struct decoder decoder = decode_function(runtime, "zend_get_user_opcode_handler");
    struct instruction instruction;

    while (decode_next(&decoder, &instruction)) {
        uint64_t address = instruction.memory.displacement;

        if (instruction.has_memory && address > module->start &&
            (instruction.operation == OPERATION_LOAD_ADDRESS || instruction.memory.scale == 8))
            return address;
    }
    return 0;
}

/* What follows "API" in the build id, such as "20220829,NTS"; or NULL. */
static const char *find_build_id(struct elf_file *elf)
{
    struct elf_section section;

    if (!elf_find_section(elf, ".rodata", &section) || !section.bytes)
        return NULL;

    const char *end = (const char *)section.bytes + section.size;

    for (const char *at = (const char *)section.bytes; (at = memmem(at, end - at, "API2", 4));) {
        at += strlen("API");
        if (memchr(at, '\0', end - at) && strspn(at, "0123456789") == API_DIGITS &&
            at[API_DIGITS] == ',')
            return at;
    }
    return NULL;
}

static bool choose_layout(struct php_runtime *runtime, struct error *error)
{
    const char *build_id = find_build_id(runtime->module->elf);
    pid_t pid = runtime->process->pid;

    if (!build_id)
        return error_set(error, "the PHP in process %d does not say which version it is", pid);

    unsigned long api = strtoul(build_id, NULL, 10);
    const char *kind = build_id + API_DIGITS;

    if (string_starts_with(kind, ",TS"))
        return error_set(error, "process %d runs a thread-safe (ZTS) build of PHP", pid);
    if (!string_equals(kind, ",NTS"))
        return error_set(error, "process %d runs a debug build of PHP", pid);
    for (size_t i = 0; i < COUNT_OF(php_versions); i++) {
        if (php_versions[i].layout.api != api)
            continue;
        runtime->version = php_versions[i].name;
        runtime->layout = &php_versions[i].layout;
        return runtime->layout->opcodes != 0 ||
               error_set(error, "process %d runs PHP %s, whose layout sonde does not know", pid,
                         runtime->version);
    }
    return error_set(error, "process %d runs a PHP with API %lu, whose layout sonde does not know",
                     pid, api);
}

static bool check_layout(const struct php_runtime *runtime, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(witnesses); i++)
        if (!bears_witness(runtime, &witnesses[i]))
            return error_set(error,
                             "the PHP %s in process %d has an unknown layout: %s does not find %s "
                             "in its usual place",
                             runtime->version, runtime->process->pid, witnesses[i].function,
                             witnesses[i].member);
    return true;
}

bool php_runtime_open(struct php_runtime *runtime, struct process *process, struct error *error)
{
    *runtime = (struct php_runtime){process, php_runtime_module(process)};
    if (!runtime->module) {
        error_set(error, "process %d is not PHP", process->pid);
        return error_fix(error, "Name php, php-fpm or an Apache with mod_php by -p, or start php "
                                "itself, not a wrapper script, with -c.");
    }
    runtime->executor_globals = php_runtime_export(runtime, "executor_globals");
    runtime->compiler_globals = php_runtime_export(runtime, "compiler_globals");
    runtime->sapi_globals = php_runtime_export(runtime, "sapi_globals");
    if (choose_layout(runtime, error) && check_layout(runtime, error))
        return true;
    return error_fix(error, "sonde reads PHP " PHP_SUPPORTED_VERSIONS ", built without thread "
                            "safety. The pid provider works on any build.");
}
