/* Joins kallsyms, which has the addresses, BTF, which has the types, and ftrace's own list. */
#include "providers/kernel/functions.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include <bpf/btf.h>

#include "base/table.h"
#include "providers/kernel/tracefs.h"
#include "stacks/kernel_symbols.h"

struct function_key {
    char string[600];
};

static struct function_key key_of(const char *module, const char *name)
{
    struct function_key key;

    snprintf(key.string, sizeof(key.string), "%s`%s", module, name);
    return key;
}

/* The kernel allows probes only on these. Lines are "name" or "name [module]". */
static void read_traceable_names(struct table *names)
{
    struct text list = {0};

    if (tracefs_read("available_filter_functions", &list)) {
        char *rest = list.bytes;

        for (char *line; (line = strsep(&rest, "\n"));)
            *table_put(names, line, strcspn(line, " ")) = names;
    }
    text_close(&list);
}

/* Not data, padding, or the rarely run part of a function. */
static bool is_function(const struct kernel_symbol *symbol)
{
    return strchr("tw", tolower((unsigned char)symbol->type)) &&
           !string_starts_with(symbol->name, "__pfx_") && !strstr(symbol->name, ".cold");
}

static void add_symbols(struct kernel_functions *functions, struct host *host, struct table *by_key)
{
    struct table traceable = {0};
    size_t count;
    const struct kernel_symbol *symbols = kernel_symbols_all(host->kernel_symbols, &count);

    read_traceable_names(&traceable);
    for (const struct kernel_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
        if (!is_function(symbol) ||
            (traceable.count && !table_get(&traceable, symbol->name, strlen(symbol->name))))
            continue;

        struct kernel_function **function = (struct kernel_function **)table_put_string(
            by_key, key_of(symbol->module, symbol->name).string);

        if (!*function) {
            *function = ARENA_NEW(host->arena, struct kernel_function);
            **function = (struct kernel_function){symbol->module, symbol->name};
            vector_push(functions, *function);
        } else if (!symbol->address) {
            continue;
        }
        vector_push_in(host->arena, &(*function)->addresses, symbol->address);
    }
    table_close(&traceable);
}

static void add_types(struct kernel_module *module, const struct table *by_key)
{
    for (uint32_t id = module->first_id; id < btf__type_cnt(module->btf); id++) {
        const struct btf_type *type = btf__type_by_id(module->btf, id);

        if (!btf_is_func(type))
            continue;

        const char *name = btf__name_by_offset(module->btf, type->name_off);
        struct kernel_function *function =
            table_get_string(by_key, key_of(module->name, name).string);

        if (function) {
            function->btf_id = id;
            function->prototype = (struct prototype){module, type->type};
        }
    }
}

bool functions_load(struct kernel_functions *functions, struct host *host, struct error *error)
{
    struct table by_key = {0};

    if (functions->modules.count)
        return true;
    if (!modules_load(&functions->modules, host, error))
        return false;
    add_symbols(functions, host, &by_key);
    vector_for_each(module, &functions->modules)
        add_types(module, &by_key);
    table_close(&by_key);
    return true;
}

void functions_close(struct kernel_functions *functions)
{
    modules_close(&functions->modules);
    vector_close(functions);
}
