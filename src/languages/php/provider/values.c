/* The paths go into the channel before the answer that tells the agent to follow them. */
#include "languages/php/provider/values.h"

#include <string.h>

#include "dlang/script.h"

enum value_root php_values_root(void *self, const struct probe *probe, unsigned root,
                                struct error *error)
{
    enum php_event event = ((const struct php_probe *)probe)->event;

    (void)self;
    if (php_event_has_root(event, root))
        return ROOT_UNKNOWN;
    if (root == VALUE_RECEIVER)
        error_set(error, "this %s probe has no receiver", probe->name);
    else
        error_set(error, "this %s probe has no args[%u]", probe->name, root);
    if (event < PHP_FUNCTION_EVENTS)
        error_fix(error, "return has the result in args[1], and unwind the exception in args[0]. "
                         "Keep what entry has in a self-> variable.");
    else
        error_fix(error, "Use arg0, arg1 and so on, with copyinstr() for text.");
    return ROOT_ABSENT;
}

void php_values_use(const struct php_probe *probe)
{
    struct php_tracee *tracee = probe->tracee;
    struct host *host = tracee->host;
    const struct clause *clause;
    uint64_t paths = 0;

    if (!probe->function)
        return;
    for (size_t i = 0; (clause = host->clause(host, &probe->probe, i)); i++)
        paths |= clause->used_values;
    probe->function->used_values[probe->event] |= paths;
    tracee->link.memory->longest_text = type_size(type_string(host->types)) - 1;
    for (; paths; paths &= paths - 1) {
        unsigned number = __builtin_ctzll(paths);

        if (!tracee->path_names[number])
            tracee->link.memory->paths[number] = *host->script->values.items[number].path;
        tracee->path_names[number] = host->script->values.items[number].name;
    }
}

void php_values_report(struct php_tracee *tracee)
{
    for (unsigned i = 0; i < VALUE_MAX_PATHS; i++) {
        struct text text = {0};

        if (!tracee->path_names[i] || tracee->has_complained[i])
            continue;

        const struct php_complaint *complaint = &tracee->link.memory->complaints[i];

        if (!__atomic_load_n(&complaint->is_written, __ATOMIC_ACQUIRE))
            continue;
        tracee->has_complained[i] = true;
        text_append_escaped(&text, complaint->text,
                            strnlen(complaint->text, sizeof(complaint->text)));
        notice(tracee->host->notifier, "%s: %s", tracee->path_names[i], text_string(&text));
        text_close(&text);
    }
}
