/* CPython's own USDT probes. */
#include "base/text.h"
#include "languages/python/cpython/runtime.h"
#include "providers/usdt/needs.h"

/* 3.11 fires function-entry only in its tracing mode, which the semaphore of `line` turns on. */
void python_note_needs(const struct module *module, const struct usdt_note *note,
                       struct note_needs *out)
{
    unsigned minor;

    if (string_equals(note->provider, "python") && string_equals(note->name, "function__entry") &&
        python_runtime_minor(module, &minor, &(struct error){0}) && minor == 11)
        out->semaphore_of = "line";
}
