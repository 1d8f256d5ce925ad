/* See runtime.h. What layout.c learns from the file is checked against the process's own data. */
#include "languages/php/zend/runtime.h"

#include <string.h>

#include "arch/instruction.h"
#include "languages/php/zend/file.h"

enum {
    THREAD_LIMIT = 4096,
    LOOKS = 3, /* at data that the process may be changing */
    PROLOGUE_BYTES = 512,
    PATH_LIMIT = 1 << 16,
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

uint64_t php_runtime_dispatch(const struct php_runtime *runtime)
{
    const struct symbol *symbol = elf_find_export(runtime->module->elf, "execute_ex");
    size_t size = 0;
    const uint8_t *code =
        symbol ? elf_bytes_at(runtime->module->elf, symbol->address, &size) : NULL;
    struct instruction instruction;

    size = code ? MIN(size, MIN(symbol->size, (size_t)PROLOGUE_BYTES)) : 0;
    for (size_t at = 0; at < size && instruction_skim(code + at, size - at, at, &instruction);
         at += instruction.length)
        if (instruction.flow == FLOW_INDIRECT_JUMP)
            return symbol->address + at + runtime->module->bias;
    return 0;
}

/* 0 if it can't be read. */
static uint64_t read_number(const struct php_runtime *runtime, uint64_t address, size_t size)
{
    uint64_t number = 0;

    return process_read(runtime->process, address, &number, size) ? number : 0;
}

static uint64_t read_word(const struct php_runtime *runtime, uint64_t address)
{
    return read_number(runtime, address, sizeof(uint64_t));
}

static struct php_threads list_threads(const struct php_runtime *runtime, size_t limit)
{
    const struct php_places *places = &runtime->places;
    struct php_threads threads = {0};

    if (!places->thread_table) {
        vector_push(&threads, places->globals);
        return threads;
    }

    uint64_t table = read_word(runtime, places->thread_table);
    uint64_t size = read_number(runtime, places->thread_table_size, sizeof(int));
    struct php_globals offsets = {read_word(runtime, places->globals.executor),
                                  read_word(runtime, places->globals.compiler),
                                  read_word(runtime, places->globals.sapi)};

    for (uint64_t i = 0; offsets.executor && i < MIN(size, (uint64_t)THREAD_LIMIT); i++)
        for (uint64_t block = read_word(runtime, table + i * sizeof(void *));
             block && threads.count < limit; block = read_word(runtime, block + THREAD_BLOCK_NEXT))
            vector_push(&threads,
                        {block + offsets.executor, block + offsets.compiler, block + offsets.sapi,
                         read_word(runtime, block + THREAD_BLOCK_ID)});
    return threads;
}

struct php_threads php_runtime_threads(const struct php_runtime *runtime)
{
    return list_threads(runtime, THREAD_LIMIT);
}

struct php_globals php_runtime_globals(const struct php_runtime *runtime)
{
    struct php_threads threads = list_threads(runtime, 1);
    struct php_globals first = threads.count > 0 ? threads.items[0] : (struct php_globals){0};

    vector_close(&threads);
    return first;
}

/* The name of a member that the running function belies, or NULL. */
static const char *find_misfit_in_function(const struct php_runtime *runtime, uint64_t function)
{
    const struct php_layout *layout = runtime->layout;
    uint64_t file = read_word(runtime, function + layout->filename);
    uint64_t length = read_word(runtime, file + offsetof(struct zend_string, length));
    uint64_t count = read_number(runtime, function + layout->last, sizeof(uint32_t));
    struct zend_opline last;

    if (read_number(runtime, function, 1) == FUNCTION_BUILT_IN || count == 0)
        return NULL;
    if (length == 0 || length > PATH_LIMIT)
        return "filename";
    if (!process_read(runtime->process,
                      read_word(runtime, function + layout->opcodes) + (count - 1) * sizeof(last),
                      &last, sizeof(last)) ||
        last.opcode > layout->last_opcode)
        return "opcodes";
    if (read_number(runtime, function + layout->line_start, sizeof(uint32_t)) >
        read_number(runtime, function + layout->line_start + sizeof(uint32_t), sizeof(uint32_t)))
        return "line_start";
    return NULL;
}

static const char *find_misfit(const struct php_runtime *runtime)
{
    const struct php_layout *layout = runtime->layout;
    uint64_t executor = php_runtime_globals(runtime).executor;
    uint64_t frame = read_word(runtime, executor + layout->current_execute_data);
    uint64_t function = read_word(runtime, frame + offsetof(struct zend_frame, function));
    uint64_t settings = read_word(runtime, executor + layout->ini_directives);
    struct zend_opline opline;

    if (!frame ||
        !process_read(runtime->process, executor + layout->exception_op, &opline, sizeof(opline)))
        return NULL; /* it runs no PHP now, and may not have started */
    if (opline.opcode != OPCODE_HANDLE_EXCEPTION)
        return "exception_op";
    if (read_number(runtime, settings + offsetof(struct zend_table, count), sizeof(uint32_t)) == 0)
        return "ini_directives";
    return function ? find_misfit_in_function(runtime, function) : NULL;
}

static bool check_data(const struct php_runtime *runtime, struct error *error)
{
    const char *misfit = NULL;

    for (int i = 0; i < LOOKS; i++)
        if (!(misfit = find_misfit(runtime)))
            return true;
    return error_set(error,
                     "the PHP in process %d has an unknown layout: its data and its code disagree "
                     "about %s",
                     runtime->process->pid, misfit);
}

static void find_places(struct php_runtime *runtime, const struct php_variables *variables)
{
    uint64_t bias = runtime->module->bias;

    if (variables->user_handlers)
        runtime->user_handlers = variables->user_handlers + bias;
    if (variables->thread_table)
        runtime->places =
            (struct php_places){{php_runtime_export(runtime, "executor_globals_offset"),
                                 php_runtime_export(runtime, "compiler_globals_offset"),
                                 php_runtime_export(runtime, "sapi_globals_offset")},
                                variables->thread_table + bias,
                                variables->thread_table_size + bias};
    else
        runtime->places.globals =
            (struct php_globals){php_runtime_export(runtime, "executor_globals"),
                                 php_runtime_export(runtime, "compiler_globals"),
                                 php_runtime_export(runtime, "sapi_globals")};
}

bool php_runtime_open(struct php_runtime *runtime, struct process *process, struct error *error)
{
    *runtime = (struct php_runtime){process, php_runtime_module(process)};
    if (!runtime->module) {
        error_set(error, "process %d is not PHP", process->pid);
        return error_fix(error, "Name php, php-fpm or an Apache with mod_php by -p, or start php "
                                "itself, not a wrapper script, with -c.");
    }

    const struct php_file *file = php_file_read(runtime->module->elf);

    runtime->layout = &file->layout;
    find_places(runtime, &file->variables);
    if (!file->is_understood)
        error_set(error, "the PHP in process %d %s", process->pid, file->failure.message);
    else if (check_data(runtime, error))
        return true;
    return error_fix(error, "sonde reads PHP 7.4 and later, but for debug builds. The pid provider "
                            "works on any build.");
}
