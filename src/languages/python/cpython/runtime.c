/*
 * All that is needed is exported, so it survives stripping, and is constant, so it is there before
 * the interpreter starts.
 */
#include "languages/python/cpython/runtime.h"

#include <string.h>

#include "languages/python/cpython/layouts.h"

enum {
    RELEASE_CANDIDATE = 0xc, /* layouts are frozen from this level */
};

const struct module *python_runtime_module(const struct process *process)
{
    const struct module *program = process->executable;

    if (program && elf_find_export(program->elf, "PyEval_EvalCode"))
        return program;
    vector_for_each(module, &process->modules)
        if (strstr((*module)->name, "python") && elf_find_export((*module)->elf, "PyEval_EvalCode"))
            return *module;
    return NULL;
}

/* A word of an exported variable, as the file initialises it; or 0. */
static uint64_t initial_word(const struct module *module, const char *name, size_t offset)
{
    const struct symbol *symbol = elf_find_export(module->elf, name);
    size_t available = 0;
    const uint8_t *bytes =
        symbol ? elf_bytes_at(module->elf, symbol->address + offset, &available) : NULL;
    uint64_t word = 0;

    if (bytes && available >= sizeof(word))
        memcpy(&word, bytes, sizeof(word));
    return word;
}

/* A program that uses a library's variable may hold the copy of it that counts. */
static uint64_t variable_address(const struct module *module, const char *name)
{
    const struct module *program = module->process->executable;
    const struct module *holder = program && elf_find_export(program->elf, name) ? program : module;
    const struct symbol *symbol = elf_find_export(holder->elf, name);

    return symbol ? symbol->address + holder->bias : 0;
}

/* Py_Version came with 3.11. The two before it are known by functions that they added. */
bool python_runtime_minor(const struct module *module, unsigned *minor, struct error *error)
{
    uint32_t version = (uint32_t)initial_word(module, "Py_Version", 0);

    *minor = version >> 16 & 0xff;
    if (version != 0)
        return (version >> 24 == 3 && (version >> 4 & 0xf) >= RELEASE_CANDIDATE) ||
               error_set(error, "it is a preview of Python %u.%u", version >> 24, *minor);
    *minor = elf_find_export(module->elf, "Py_NewRef") ? 10 : 9;
    return elf_find_export(module->elf, "PyFrame_GetCode") ||
           error_set(error, "it is older than Python 3.9");
}

static void look_up_thread_layout(const struct module *module, struct python_thread_layout *layout)
{
    __u16 *const members[] = {
        &layout->runtime_interpreters, &layout->interpreter_next, &layout->interpreter_threads,
        &layout->thread_next,          &layout->thread_id,        &layout->thread_frame};

    for (size_t i = 0; i < COUNT_OF(members); i++)
        *members[i] = (__u16)initial_word(module, "_PyRuntime", *members[i]);
}

static bool choose_layout(const struct module *module, struct python_layout *out,
                          struct error *error)
{
    unsigned minor;

    if (!elf_is_native(module->elf))
        return error_set(error, "it is built for another architecture");
    if (!python_runtime_minor(module, &minor, error))
        return false;

    bool has_offsets = minor >= PYTHON_FIRST_WITH_DEBUG_OFFSETS;
    bool is_free_threaded =
        has_offsets && initial_word(module, "_PyRuntime", PYTHON_DEBUG_OFFSETS_IS_FREE_THREADED);

    for (size_t i = 0; i < COUNT_OF(python_layouts); i++) {
        *out = python_layouts[i];
        if (out->minor != minor || out->is_free_threaded != is_free_threaded)
            continue;
        if (has_offsets)
            look_up_thread_layout(module, &out->threads);
        /* A fork of CPython, or a build that traces references, has other objects. */
        return initial_word(module, "PyCode_Type", out->object_size + PYTHON_TYPE_BASIC_SIZE) ==
                   out->code_size ||
               error_set(error, "it is not laid out as a stock Python 3.%u is", minor);
    }
    return error_set(error, "it is Python 3.%u", minor);
}

static struct python_code_range range_of(const struct module *module,
                                         const struct elf_function *function)
{
    return (struct python_code_range){function->start + module->bias,
                                      function->end - function->start};
}

bool python_runtime_view(const struct module *module, struct python_view *view, struct error *error)
{
    *view = (struct python_view){variable_address(module, "_PyRuntime"),
                                 variable_address(module, "PyCode_Type")};
    if (!choose_layout(module, &view->layout, error))
        return false;

    const struct symbol *symbol = elf_find_export(module->elf, "_PyEval_EvalFrameDefault");
    const struct elf_function *hot = symbol ? elf_function_at(module->elf, symbol->address) : NULL;
    const struct elf_function *cold = hot ? elf_cold_part(module->elf, hot) : NULL;

    if (!hot || !view->runtime)
        return error_set(error, "it hides _PyRuntime or _PyEval_EvalFrameDefault");
    view->evaluator[0] = range_of(module, hot);
    if (cold)
        view->evaluator[1] = range_of(module, cold);
    return true;
}
