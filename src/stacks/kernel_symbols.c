/* Reads /proc/kallsyms, and keeps its names in one block. */
#include "stacks/kernel_symbols.h"

#include <string.h>

#include "base/memory.h"
#include "base/procfs.h"
#include "base/vector.h"

enum {
    /* The list gives no sizes. An address this far past a symbol belongs to something else. */
    MAX_SYMBOL_BYTES = 1 << 20,
};

struct kernel_symbols {
    VECTOR_OF(struct kernel_symbol); /* by address */
    char *names;
    size_t names_size;
    bool is_loaded;
};

struct kernel_symbols *kernel_symbols_open(void)
{
    return memory_alloc(sizeof(struct kernel_symbols));
}

void kernel_symbols_close(struct kernel_symbols *symbols)
{
    if (!symbols)
        return;
    vector_close(symbols);
    free(symbols->names);
    free(symbols);
}

static const char *keep(struct kernel_symbols *symbols, const char *name)
{
    char *copy = symbols->names + symbols->names_size;

    symbols->names_size += strlen(name) + 1;
    return memcpy(copy, name, strlen(name) + 1);
}

/* "address type name", and then a tab and "[module]" unless it is the kernel's own. */
static void add_line(struct kernel_symbols *symbols, char *line)
{
    char *rest;
    struct kernel_symbol symbol = {.address = strtoull(line, &rest, 16), .module = "vmlinux"};

    if (strnlen(rest, 4) < 4)
        return;
    symbol.type = rest[1];

    char *tab = strchr(rest, '\t');

    if (tab && tab[1] == '[') {
        tab[strcspn(tab, "]")] = '\0';
        tab[0] = '\0';
        symbol.module = keep(symbols, tab + 2);
    }
    symbol.name = keep(symbols, rest + 3);
    vector_push(symbols, symbol);
}

/* Among aliases the order of the list is kept: the kernel puts the name that it prefers first. */
static int compare_symbols(const void *left, const void *right)
{
    const struct kernel_symbol *a = left;
    const struct kernel_symbol *b = right;

    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return ORDER(a->name, b->name);
}

static void load(struct kernel_symbols *symbols)
{
    struct text text = {0};
    char *position;

    if (symbols->is_loaded)
        return;
    symbols->is_loaded = true;
    if (procfs_read(&text, "/proc/kallsyms") && text.length > 0) {
        symbols->names = memory_alloc(text.length + 1);
        for (char *line = strtok_r(text.bytes, "\n", &position); line;
             line = strtok_r(NULL, "\n", &position))
            add_line(symbols, line);
    }
    text_close(&text);
    vector_sort(symbols, compare_symbols);
}

const struct kernel_symbol *kernel_symbols_all(struct kernel_symbols *symbols, size_t *count)
{
    load(symbols);
    *count = symbols->count;
    return symbols->items;
}

const struct kernel_symbol *kernel_symbols_at(struct kernel_symbols *symbols, uint64_t address)
{
    load(symbols);

    size_t after = vector_count_up_to(symbols, address, address);

    if (after == 0)
        return NULL;

    const struct kernel_symbol *symbol = &symbols->items[after - 1];

    if (symbol->address == 0 || address - symbol->address >= MAX_SYMBOL_BYTES)
        return NULL;
    while (symbol > symbols->items && symbol[-1].address == symbol->address)
        symbol--;
    return symbol;
}

const struct kernel_symbol *kernel_symbols_find(struct kernel_symbols *symbols, const char *module,
                                                const char *name)
{
    load(symbols);
    vector_for_each(symbol, symbols)
        if (string_equals(symbol->name, name) && (!module || string_equals(symbol->module, module)))
            return symbol;
    return NULL;
}
