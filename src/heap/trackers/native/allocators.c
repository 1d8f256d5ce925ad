/* The table of allocator functions. They are known by name, in whichever file defines them. */
#include "heap/trackers/native/allocators.h"

#include <stdio.h>
#include <string.h>

#include "arch/instruction.h"
#include "base/text.h"
#include "inject/patcher.h"
#include "languages/language.h"
#include "process/programs.h"

#define NONE HEAP_NO_ARGUMENT

enum {
    MAX_SPELLINGS = 12,
};

struct known_function {
    struct heap_function function;
    const char *names[MAX_SPELLINGS];
};

/* What allocators put before the names below: jemalloc, its Rust crate, tcmalloc and mimalloc. */
static const char *const prefixes[] = {"je_", "_rjem_", "tc_", "mi_"};

static const struct known_function c_functions[] = {
    {{ROLE_ALLOCATE, 0, NONE}, {"malloc", "valloc", "pvalloc", "mallocx"}},
    {{ROLE_ALLOCATE, 1, 0}, {"calloc"}},
    {{ROLE_ALLOCATE, 1, NONE}, {"aligned_alloc", "memalign"}},
    {{ROLE_ALLOCATE_INTO, 2, NONE}, {"posix_memalign"}},
    {{ROLE_REALLOCATE, 1, NONE}, {"realloc", "rallocx"}},
    {{ROLE_REALLOCATE, 2, 1}, {"reallocarray"}},
    {{ROLE_RELEASE, NONE, NONE},
     {"free", "free_sized", "free_aligned_sized", "dallocx", "sdallocx"}},
};

static const struct known_function system_functions[] = {
    {{ROLE_MAP, 1, NONE}, {"mmap", "mmap64"}},        {{ROLE_REMAP, 2, NONE}, {"mremap"}},
    {{ROLE_UNMAP, NONE, NONE}, {"munmap"}},           {{ROLE_EXIT, NONE, NONE}, {"exit"}},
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

/* Entry points that only one allocator has. Most of tcmalloc's are its operators' other names. */
static const struct known_function extensions[] = {
    {{ROLE_ALLOCATE, 0, NONE},
     {"tc_malloc_skip_new_handler", "mi_malloc_small", "mi_zalloc", "mi_zalloc_small",
      "mi_malloc_aligned", "mi_malloc_aligned_at", "mi_zalloc_aligned", "mi_zalloc_aligned_at",
      "mi_new_nothrow", "mi_new_aligned_nothrow"}},
    {{ROLE_ALLOCATE, 0, NONE, .may_throw = true}, {"mi_new", "mi_new_aligned"}},
    {{ROLE_ALLOCATE, 1, 0}, {"mi_mallocn", "mi_calloc_aligned", "mi_calloc_aligned_at"}},
    {{ROLE_ALLOCATE, 1, 0, .may_throw = true}, {"mi_new_n"}},
    {{ROLE_REALLOCATE, 1, NONE},
     {"mi_reallocf", "mi_rezalloc", "mi_realloc_aligned", "mi_realloc_aligned_at",
      "mi_rezalloc_aligned", "mi_rezalloc_aligned_at"}},
    {{ROLE_REALLOCATE, 2, 1},
     {"mi_reallocn", "mi_recalloc", "mi_recalloc_aligned", "mi_recalloc_aligned_at"}},
    {{ROLE_RELEASE, NONE, NONE}, {"mi_free_size", "mi_free_aligned", "mi_free_size_aligned"}},
};

static const char *const replacement_marks[] = {"mallocx", "je_mallocx", "_rjem_mallocx",
                                                "tc_malloc", "mi_free"};

/* Functions that no role describes. A file that imports one makes the report incomplete. */
static const struct {
    const char *glob;
    const char *key;
    const char *what;
} unseen_functions[] = {
    {"mi_heap_*alloc*", "mi_heap",
     "files call mimalloc's mi_heap_* functions, whose blocks are not seen"},
    {"mi_*dup", "mi_strdup",
     "files call mimalloc's mi_strdup or its like, whose blocks are not seen"},
    {"*xallocx", "xallocx",
     "files call jemalloc's xallocx, and a block that it resizes keeps its old size"},
};

_Static_assert(COUNT_OF(unseen_functions) == UNSEEN_KINDS, "each has a count");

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
                      const struct module *module, const char *prefix,
                      const struct known_function *rows, size_t count)
{
    char name[64];

    for (const struct known_function *row = rows; row < rows + count; row++) {
        for (size_t i = 0; i < MAX_SPELLINGS && row->names[i]; i++) {
            snprintf(name, sizeof(name), "%s%s", prefix, row->names[i]);
            add_function(allocators, file, allocators_find_symbol(module, name), row->function);
        }
    }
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

/* False if one of them is too short for a patch, or is conditional. */
static bool find_calls_in(struct allocators *allocators, struct allocator_file *file,
                          struct elf_file *elf, const struct elf_function *caller, uint64_t callee)
{
    struct instruction in;
    size_t size;

    for (uint64_t at = caller->start; at < caller->end; at += in.length) {
        const void *bytes = elf_bytes_at(elf, at, &size);

        if (!bytes || !instruction_skim(bytes, size, at, &in))
            return false;
        if ((in.flow != FLOW_CALL && in.flow != FLOW_JUMP && in.flow != FLOW_BRANCH) ||
            in.target != callee)
            continue;
        if (in.flow == FLOW_BRANCH || in.length < TRAMPOLINE_JUMP_BYTES)
            return false;
        vector_push_in(&allocators->arena, &file->loader_calls, at);
    }
    return true;
}

static void find_loader_calls(struct allocators *allocators, struct allocator_file *file,
                              struct elf_file *elf, uint64_t hook)
{
    struct elf_functions functions = elf_functions(elf);
    bool is_sure = elf_function_at(elf, hook) != NULL;

    for (size_t i = 0; is_sure && i < functions.count; i++)
        is_sure = find_calls_in(allocators, file, elf, &functions.items[i], hook);
    if (!is_sure)
        file->loader_calls.count = 0;
}

static void examine(struct allocators *allocators, struct allocator_file *file,
                    const struct module *module)
{
    bool is_static = module->is_executable && !elf_interpreter(module->elf);
    bool is_replacement = false;

    for (size_t i = 0; i < COUNT_OF(replacement_marks); i++)
        is_replacement |= allocators_find_symbol(module, replacement_marks[i]) != NULL;
    file->has_malloc = is_replacement || allocators_find_symbol(module, "malloc");
    file->is_only_an_allocator = is_replacement && !module->is_executable;
    file->keeps_frames = is_replacement
                             ? file->is_only_an_allocator
                             : allocators_find_symbol(module, "gnu_get_libc_version") != NULL;

    /* A program may have a static function of its own that happens to be called `free`. */
    if (file->has_malloc || !module->is_executable || is_static) {
        add_known(allocators, file, module, "", c_functions, COUNT_OF(c_functions));
        add_known(allocators, file, module, "", system_functions, COUNT_OF(system_functions));
    }
    vector_for_each(found, &file->functions)
        if (found->function.role == ROLE_LOADER && !module->is_executable)
            find_loader_calls(allocators, file, module->elf, found->address);
    if (is_replacement || (file->has_malloc && !is_static))
        add_known(allocators, file, module, "", operators, COUNT_OF(operators));
    else if (allocators_find_symbol(module, "_Znwm"))
        allocators->has_unknown_operators |=
            !allocators_find_symbol(module, "__cxa_throw") && module->is_executable;
    for (size_t i = 0; is_replacement && i < COUNT_OF(prefixes); i++)
        add_known(allocators, file, module, prefixes[i], c_functions, COUNT_OF(c_functions));
    if (is_replacement)
        add_known(allocators, file, module, "", extensions, COUNT_OF(extensions));
    for (size_t i = 0; i < UNSEEN_KINDS; i++)
        allocators->unseen_callers[i] += module_imports(module, unseen_functions[i].glob);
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
    if (process->executable && !elf_is_native(process->executable->elf)) {
        error_set(error, "process %d is not a 64-bit program for this processor", process->pid);
        return error_fix(error, "leaks can't track a 32-bit program. Try a 64-bit build of it.");
    }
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
    if (allocators->has_unknown_operators && allocators->pool_functions.count == 0)
        notice(notifier, "the program has an operator new of its own, so only what that takes from "
                         "malloc or mmap is seen; for its blocks, add --alloc _Znwm --free _ZdlPv "
                         "--free _ZdlPvm");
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

void allocators_note_unseen(const struct allocators *allocators, struct snapshot *snapshot)
{
    for (size_t i = 0; i < UNSEEN_KINDS; i++)
        if (allocators->unseen_callers[i])
            snapshot_note_drop(snapshot, unseen_functions[i].key, unseen_functions[i].what,
                               allocators->unseen_callers[i]);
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
