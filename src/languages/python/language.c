/* CPython, as a program of its own or embedded in another. */
#include "languages/language.h"

#include "languages/python/cpython/runtime.h"
#include "languages/python/frames/frames.h"

static bool recognize(const struct process *process)
{
    return python_runtime_module(process) != NULL;
}

const struct language python_language = {
    .name = "python",
    .kind = STACK_PYTHON,
    .hue = 285,
    .recognize = recognize,
    .frames = &python_frame_namer,
};
