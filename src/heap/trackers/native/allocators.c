/* The table of allocator functions. They are known by name, in whichever file defines them. */
#include "heap/trackers/native/allocators.h"

#include <string.h>

#include "base/text.h"
#include "inject/patcher.h"
#include "languages/language.h"

#define NONE HEAP_NO_ARGUMENT

enum {
    MAX_SPELLINGS = 12,
};

struct known_function {
    struct heap_function function;
    const char *names[MAX_SPELLINGS];
};

static const struct known_function c_functions[] = {
    {{ROLE_ALLOCATE, 0, NONE},
     {"malloc", "valloc", "pvalloc", "mallocx", "je_malloc", "je_mallocx", "tc_malloc"}},
    {{ROLE_ALLOCATE, 1, 0}, {"calloc", "je_calloc", "tc_calloc"}},
    {{ROLE_ALLOCATE, 1, NONE}, {"aligned_alloc", "memalign", "je_aligned_alloc", "tc_memalign"}},
    {{ROLE_ALLOCATE_INTO, 2, NONE}, {"posix_memalign", "je_posix_memalign", "tc_posix_memalign"}},
    {{ROLE_REALLOCATE, 1, NONE}, {"realloc", "rallocx", "je_realloc", "je_rallocx", "tc_realloc"}},
    {{ROLE_REALLOCATE, 2, 1}, {"reallocarray"}},
    {{ROLE_RELEASE, NONE, NONE},
     {"free", "free_sized", "free_aligned_sized", "dallocx", "sdallocx", "je_free", "je_dallocx",
      "je_sdallocx", "tc_free", "tc_free_sized"}},
    {{ROLE_MAP, 1, NONE}, {"mmap", "mmap64"}},
    {{ROLE_REMAP, 2, NONE}, {"mremap"}},
    {{ROLE_UNMAP, NONE, NONE}, {"munmap"}},
    {{ROLE_EXIT, NONE, NONE}, {"exit"}},
    {{ROLE_LOADER, NONE, NONE}, {"_dl_debug_state"}},
};

/* The C++ libraries' own operators call malloc and free. These matter where an allocator has its.
 */
static const struct known_function operators[] = {
    {{ROLE_ALLOCATE, 0, NONE, .may_throw = true},
     {"_Znwm", "_Znam", "_ZnwmSt11align_val_t", "_ZnamSt11align_val_t"}},
    {{ROLE_ALLOCATE, 0, NONE},
     {"_ZnwmRKSt9nothrow_t", "_ZnamRKSt9nothrow_t", "_ZnwmSt11align_val_tRKSt9nothrow_t",
      "_ZnamSt11align_val_tRKSt9nothrow_t"}},
    {{ROLE_RELEASE, NONE, NONE},
     {"_ZdlPv", "_ZdaPv", "_ZdlPvm", "_ZdaPvm", "_ZdlPvRKSt9nothrow_t", "_ZdaPvRKSt9nothrow_t",
      "_ZdlPvSt11align_val_t", "_ZdaPvSt11align_val_t", "_ZdlPvmSt11align_val_t",
      "_ZdaPvmSt11align_val_t", "_ZdlPvSt11align_val_tRKSt9nothrow_t",
      "_ZdaPvSt11align_val_tRKSt9nothrow_t"}},
};

/* Only jemalloc and tcmalloc have these. */
static const char *const replacement_marks[] = {"mallocx", "je_mallocx", "tc_malloc"};

/* NAME or NAME:N, where N counts arguments from 1. For an allocator, NAME:0 means no size. */
static bool add_pool_function(struct allocators *allocators, const char *text, enum heap_role role,
                              struct error *error)
{
    const char *colon = strrchr(text, ':');
    bool has_number = colon && colon > text && colon[-1] != ':';
    unsigned number = has_number ? (unsigned)(colon[1] - '0') : 1;
    struct heap_function function = {role, NONE, NONE, .is_pool = true};

    if (has_number && (number > HEAP_ARGUMENT_COUNT || colon[2] != '\0' ||
                       (number == 0 && role == ROLE_RELEASE))) {
        error_set(error, "'%s' does not end in the number of an argument", text);
        return error_fix(error, "Write NAME:2 if the size, or the block to free, is the second "
                                "argument. It may be any of the first six.");
    }
    if (role == ROLE_RELEASE) {
        function.block_argument = number - 1;
    } else {
        function.size_argument = number ? number - 1 : NONE;
        function.may_throw = true;
    }

    size_t length = has_number ? (size_t)(colon - text) : strlen(text);

    vector_push_in(
        &allocators->arena, &allocators->pool_functions,
        (struct pool_function){arena_substring(&allocators->arena, text, length), function});
    return true;
}

bool allocators_open(struct allocators *allocators, const struct leaks_options *options,
                     struct error *error)
{
    vector_for_each(text, &options->pool_allocators)
        if (!add_pool_function(allocators, *text, ROLE_ALLOCATE, error))
            return false;
    vector_for_each(text, &options->pool_releasers)
        if (!add_pool_function(allocators, *text, ROLE_RELEASE, error))
            return false;
    return true;
}

bool allocators_is_sondes(const struct module *module)
{
    return string_starts_with(module->name, "memfd:sonde-");
}

const struct symbol *allocators_find_symbol(const struct module *module, const char *name)
{
    if (module->is_second_mapping)
        return NULL;

    return module->is_executable ? elf_find_symbol(module->elf, name)
                                 : elf_find_export(module->elf, name);
}

static void add_function(struct allocators *allocators, struct allocator_file *file,
                         const struct symbol *symbol, struct heap_function function)
{
    if (!symbol || symbol->kind != SYMBOL_FUNCTION)
        return;
    vector_for_each(known, &file->functions)
        if (known->address == symbol->address)
            return;
    vector_push_in(
        &allocators->arena, &file->functions,
        (struct allocator_function){symbol->name, symbol->address, symbol->size, function});
}

static void add_known(struct allocators *allocators, struct allocator_file *file,
                      const struct module *module, const struct known_function *rows, size_t count)
{
    for (const struct known_function *row = rows; row < rows + count; row++)
        for (size_t i = 0; i < MAX_SPELLINGS && row->names[i]; i++)
            add_function(allocators, file, allocators_find_symbol(module, row->names[i]),
                         row->function);
}

static const char *find_clone(struct elf_file *elf, const char *name)
{
    struct symbols symbols = elf_symbols(elf);

    for (size_t i = 0; i < symbols.count; i++) {
        const char *other = symbols.items[i].name;

        if (string_starts_with(other, name) &&
            (string_starts_with(other + strlen(name), ".isra") ||
             string_starts_with(other + strlen(name), ".constprop")))
            return other;
    }
    return NULL;
}

static void examine(struct allocators *allocators, struct allocator_file *file,
                    const struct module *module)
{
    bool is_replacement = false;

    for (size_t i = 0; i < COUNT_OF(replacement_marks); i++)
        is_replacement |= allocators_find_symbol(module, replacement_marks[i]) != NULL;
    file->has_malloc = is_replacement || allocators_find_symbol(module, "malloc");
    file->is_only_an_allocator = is_replacement && !module->is_executable;
    file->keeps_frames = is_replacement
                             ? file->is_only_an_allocator
                             : allocators_find_symbol(module, "gnu_get_libc_version") != NULL;

    /* A program may have a static function of its own that happens to be called `free`. */
    if (file->has_malloc || !module->is_executable || !elf_interpreter(module->elf))
        add_known(allocators, file, module, c_functions, COUNT_OF(c_functions));
    if (is_replacement)
        add_known(allocators, file, module, operators, COUNT_OF(operators));
    vector_for_each(pool, &allocators->pool_functions) {
        const struct symbol *symbol = elf_find_symbol(module->elf, pool->name);

        add_function(allocators, file, symbol, pool->function);
        pool->was_found |= symbol && symbol->kind == SYMBOL_FUNCTION;
        if (!pool->clone)
            pool->clone = find_clone(module->elf, pool->name);
    }
}

const struct allocator_file *allocators_in(struct allocators *allocators,
                                           const struct module *module)
{
    static const struct allocator_file none;

    if (module->is_second_mapping)
        return &none;

    void **slot = table_put(&allocators->by_file, &module->elf, sizeof(module->elf));

    elf_hold(module->elf);
    if (!*slot) {
        *slot = ARENA_NEW(&allocators->arena, struct allocator_file);
        if (elf_is_native(module->elf) && !allocators_is_sondes(module))
            examine(allocators, *slot, module);
    }
    return *slot;
}

bool allocators_check(struct allocators *allocators, const struct process *process,
                      struct error *error)
{
    bool allocates = false;

    vector_for_each(module, &process->modules)
        vector_for_each(found, &allocators_in(allocators, *module)->functions)
            allocates |= heap_role_returns_block(found->function.role);
    if (allocates)
        return true;
    error_set(error, "process %d has no malloc that can be found", process->pid);
    for_each_language(language)
        if (language->runtime_allocators && language->recognize(process))
            return error_fix(error,
                             "Its %s runtime has a heap of its own, which leaks does not track.",
                             language->name);
    return error_fix(error, "A static program needs its symbols. If it has an allocator of its "
                            "own, name the functions with --alloc and --free.");
}

void allocators_warn(const struct allocators *allocators, const struct notifier *notifier)
{
    vector_for_each(pool, &allocators->pool_functions) {
        struct text clone = {0};

        if (pool->clone) {
            text_append_escaped(&clone, pool->clone, strlen(pool->clone));
            notice(notifier,
                   "some calls of '%s' go to the compiler's copy '%s', whose arguments may differ; "
                   "name it too",
                   pool->name, text_string(&clone));
        } else if (!pool->was_found) {
            notice(notifier, "no function '%s' is loaded yet; it is tracked if it appears",
                   pool->name);
        }
        text_close(&clone);
    }
}

bool allocators_are_intact(struct allocators *allocators, const struct module *module,
                           struct error *error)
{
    vector_for_each(found, &allocators_in(allocators, module)->functions)
        if (!patcher_is_intact(module, found->address, MAX(found->size, 1U), NULL))
            return error_set(error, "another tool has patched %s in process %d", found->name,
                             module->process->pid);
    return true;
}

void allocators_close(struct allocators *allocators)
{
    table_close(&allocators->by_file);
    arena_close(&allocators->arena);
}
