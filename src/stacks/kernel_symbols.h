/* The kernel's symbols, from /proc/kallsyms, which is read when it is first needed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct kernel_symbols;

struct kernel_symbol {
    uint64_t address; /* 0 if the kernel hides addresses */
    const char *name;
    const char *module; /* "vmlinux" for the kernel itself */
    char type;          /* as nm shows it */
};

struct kernel_symbols *kernel_symbols_open(void);
void kernel_symbols_close(struct kernel_symbols *symbols);

const struct kernel_symbol *kernel_symbols_all(struct kernel_symbols *symbols, size_t *count);
const struct kernel_symbol *kernel_symbols_at(struct kernel_symbols *symbols, uint64_t address);

/* `module` may be NULL, for any. */
const struct kernel_symbol *kernel_symbols_find(struct kernel_symbols *symbols, const char *module,
                                                const char *name);
