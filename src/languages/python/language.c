/* CPython, as a program of its own or embedded in another. */
#include "languages/language.h"

#include "languages/python/cpython/runtime.h"
#include "languages/python/frames/frames.h"

static bool recognize(const struct process *process)
{
    return python_runtime_module(process) != NULL;
}

static void describe(struct process *process, struct arena *arena, struct runtime_facts *out)
{
    struct python_view view;
    struct error error;

    out->probes_obstacle = "only its native functions have probes";
    if (python_runtime_view(python_runtime_module(process), &view, &error))
        out->version = arena_format(arena, "3.%u", view.layout.minor);
    else
        out->stacks_obstacle = arena_string(arena, error.message);
}

const struct language python_language = {
    .name = "python",
    .kind = STACK_PYTHON,
    .hue = 285,
    .recognize = recognize,
    .describe = describe,
    .frames = &python_frame_namer,
};
