/* Loads and attaches the kernel leak tracker. */
#include "heap/trackers/kernel/programs.h"

#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "abi/heap/kernel_tables.h"
#include "base/blob.h"
#include "base/bpf_calls.h"
#include "base/kernel_features.h"
#include "base/namespace.h"
#include "base/text.h"

enum {
    DEFAULT_BLOCKS = 512 * 1024,
    BYTES_PER_BLOCK = 96, /* with the kernel's own share of an entry */
};

extern const struct blob embedded_kernel_tracker;

static const char *const slab_sources[] = {
    "allocate_slab*",       "alloc_slab_page*",     "new_slab*",
    "*kmalloc_large_node*", "alloc_slab_obj_exts*", "memcg_alloc_slab_cgroups*",
    "*alloc_empty_sheaf*",
};

static bool is_slab_source(const struct kernel_symbol *symbol)
{
    const char *name = symbol->name;

    /* The first test spares most of the symbols the globs. */
    if (!strstr(name, "alloc") && !strstr(name, "slab"))
        return false;
    if (!strchr("tT", symbol->type) || string_starts_with(name, "__pfx_") || strstr(name, ".cold"))
        return false;
    for (size_t i = 0; i < COUNT_OF(slab_sources); i++)
        if (glob_matches(slab_sources[i], name))
            return true;
    return false;
}

static void find_slab_sources(struct kernel_symbols *symbols, struct kernel_settings *settings)
{
    size_t count;
    const struct kernel_symbol *all = kernel_symbols_all(symbols, &count);
    size_t found = 0;

    for (size_t i = 0; i + 1 < count && found < KERNEL_SLAB_SOURCES; i++) {
        if (is_slab_source(&all[i])) {
            settings->slab_sources[found].start = all[i].address;
            settings->slab_sources[found++].size = all[i + 1].address - all[i].address;
        }
    }
}

static bool configure(struct bpf_object *object, const struct leaks_options *options,
                      struct kernel_symbols *symbols, struct error *error)
{
    uint64_t blocks =
        options->buffer_bytes ? options->buffer_bytes / BYTES_PER_BLOCK : DEFAULT_BLOCKS;

    struct kernel_settings settings = {
        .only_pid = options->pid,
        .ignored_pid = options->pins ? 0 : getpid(),
        .pid_namespace = namespace_of_pids(),
    };

    find_slab_sources(symbols, &settings);
    bpf_program__set_autoload(bpf_object__find_program_by_name(object, "free_in_bulk"),
                              kernel_has(FEATURE_FENTRY) &&
                                  kernel_symbols_find(symbols, NULL, "kmem_cache_free_bulk"));
    bpf_map__set_max_entries(bpf_object__find_map_by_name(object, "blocks"),
                             MIN(MAX(blocks, 1), INT32_MAX));
    if (bpf_map__set_initial_value(bpf_object__find_map_by_name(object, ".rodata"), &settings,
                                   sizeof(settings)) != 0)
        return error_set_errno(error, "internal error: can't configure the kernel tracker");
    return true;
}

static bool attach(struct kernel_programs *programs, struct error *error)
{
    for (struct bpf_program *program = NULL;
         (program = bpf_object__next_program(programs->object, program));) {
        if (!bpf_program__autoload(program))
            continue;

        struct bpf_link *link = bpf_program__attach(program);

        if (!link) {
            error_set_errno(error, "can't attach to %s", bpf_program__section_name(program));
            return kernel_explain_refusal(error);
        }
        vector_push(&programs->links, (struct kernel_link){bpf_program__name(program), link});
    }
    return true;
}

bool kernel_programs_open(struct kernel_programs *programs, const struct leaks_options *options,
                          struct kernel_symbols *symbols, struct error *error)
{
    LIBBPF_OPTS(bpf_object_open_opts, open_options, .object_name = "sonde_leaks");

    if (!kernel_check_privileges(error) || !kernel_require(FEATURE_BTF, error))
        return false;
    programs->object = bpf_object__open_mem(embedded_kernel_tracker.data,
                                            embedded_kernel_tracker.size, &open_options);
    if (!programs->object)
        return error_set_errno(error, "internal error: can't read the kernel tracker");
    if (!configure(programs->object, options, symbols, error))
        return false;
    if (bpf_object__load(programs->object) != 0) {
        error_set_errno(error, "the kernel refused the leak tracker");
        return kernel_explain_refusal(error);
    }
    return attach(programs, error);
}

void kernel_programs_close(struct kernel_programs *programs)
{
    while (programs->links.count)
        bpf_link__destroy(programs->links.items[--programs->links.count].link);
    vector_close(&programs->links);
    bpf_object__close(programs->object);
    programs->object = NULL;
}

int kernel_programs_map(const struct kernel_programs *programs, const char *name)
{
    return bpf_object__find_map_fd_by_name(programs->object, name);
}

uint64_t kernel_programs_skipped(const struct kernel_programs *programs)
{
    uint64_t skipped = 0;

    for (struct bpf_program *program = NULL;
         (program = bpf_object__next_program(programs->object, program));)
        if (string_starts_with(bpf_program__name(program), "allocate_"))
            skipped += program_statistics(bpf_program__fd(program)).recursion_misses;
    return skipped;
}
