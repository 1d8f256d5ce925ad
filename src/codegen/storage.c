/*
 * Decides where everything lives, and defines the maps that hold it. A program may use only 64
 * maps, and even an empty table takes megabytes, so keys and values come in a few sizes, and all
 * variables or aggregations of the same sizes share a table.
 */
#include "bpf/buckets.h"
#include "bpf/strings.h"
#include "codegen/generator.h"

enum {
    LARGEST_WORKSPACE = 8 << 20,
    LARGEST_GLOBALS = 64 << 20,
    LARGEST_TABLE_ENTRY = 1 << 20,
    WORKSPACE_POOL_BYTES = 2 << 20,
    WORKSPACE_POOL_COUNT = 256,
    FEWEST_WORKSPACES_PER_CPU = 4, /* a task, a soft interrupt, a hard one and an NMI */
    /* An empty table costs 16 bytes for each entry that it may hold. */
    DEFAULT_VARIABLE_ENTRIES = 1 << 18,
    DEFAULT_AGGREGATION_ENTRIES = 1 << 19,
    MOST_CACHED_VARIABLES = 8,
    MOST_NAMED_PROBES = 1 << 17,
    GLOBAL_KEY_BYTES = 8, /* before those that the script gives */
    THREAD_KEY_BYTES = 16,
    FEWEST_ENTRIES = 16,
    MOST_ENTRIES = 1 << 26,
};

static struct map_definition *define(struct generator *generator, struct named_map map)
{
    void **slot = table_put_string(&generator->maps, map.name);

    if (!*slot)
        *slot = arena_copy(&generator->arena, &map.definition, sizeof(map.definition));
    return *slot;
}

static void define_array(struct generator *generator, const char *name, uint32_t value_size,
                         uint32_t count, uint32_t flags)
{
    define(generator, (struct named_map){
                          name, {BPF_MAP_TYPE_ARRAY, sizeof(uint32_t), value_size, count, flags}});
}

static struct map_definition empty_table(uint32_t key_size, uint32_t value_size)
{
    return (struct map_definition){BPF_MAP_TYPE_HASH, key_size, value_size, 0, BPF_F_NO_PREALLOC};
}

static uint32_t entries_within(uint64_t bytes, const struct map_definition *table, uint32_t usual)
{
    uint64_t entries = bytes ? bytes / (table->key_size + table->value_size) : usual;

    return MAX(MIN(entries, MOST_ENTRIES), FEWEST_ENTRIES);
}

static struct named_map variable_table(const struct codegen_options *options, uint32_t key_size,
                                       uint32_t value_size, struct arena *arena)
{
    struct map_definition table = empty_table(key_size, value_size);

    table.max_entries =
        entries_within(options->dynamic_variable_size, &table, DEFAULT_VARIABLE_ENTRIES);
    return (struct named_map){arena_format(arena, "vars_%u_%u", key_size, value_size), table};
}

static struct named_map ring(const struct codegen_options *options)
{
    return (struct named_map){"records", {BPF_MAP_TYPE_RINGBUF, .max_entries = options->ring_size}};
}

static const struct named_map probe_names = {
    "probe_names",
    {BPF_MAP_TYPE_HASH, sizeof(uint32_t), sizeof(struct probe_names), MOST_NAMED_PROBES,
     BPF_F_NO_PREALLOC},
};

uint32_t storage_value_size(const struct type *type)
{
    return ALIGN_UP(MAX(type_size(type), 1), 8);
}

/* The steps suit a few integers, and then one, two or four strings of the usual size beside them.
 */
static uint64_t size_class(uint64_t size)
{
    uint64_t class = size <= 64 ? 8 : 320;

    while (class < size)
        class *= 2;
    return class;
}

struct named_maps codegen_maps_for_timing(const struct codegen_options *options,
                                          struct arena *arena)
{
    uint32_t key_size = size_class(THREAD_KEY_BYTES + 3 * sizeof(uint64_t));
    struct named_maps maps = {0};

    vector_push_in(arena, &maps, ring(options));
    vector_push_in(arena, &maps, probe_names);
    vector_push_in(arena, &maps, variable_table(options, key_size, sizeof(uint64_t), arena));
    return maps;
}

/* Returns the size of the whole key. */
static uint64_t place_keys(struct fields *keys, uint64_t offset)
{
    vector_for_each(key, keys) {
        if (key->probe_part)
            key->size = sizeof(uint64_t);
        key->offset = offset;
        offset += ALIGN_UP((uint64_t)key->size, 8);
    }
    return size_class(offset);
}

static bool too_large(struct error *error, const char *what, uint64_t size, uint64_t limit)
{
    error_set(error, "%s would take %llu bytes, and the limit is %llu", what,
              (unsigned long long)size, (unsigned long long)limit);
    return error_fix(error, "Use smaller types, or lower -x strsize or -x scratchsize.");
}

static bool place_dynamic(struct generator *generator, const struct variable *variable,
                          struct error *error)
{
    struct variable_home *home = &generator->homes[variable->index];
    uint64_t key_size = place_keys(&home->keys, variable->scope == SCOPE_GLOBAL ? GLOBAL_KEY_BYTES
                                                                                : THREAD_KEY_BYTES);
    uint64_t value_size = size_class(storage_value_size(variable->type));

    if (key_size + value_size > LARGEST_TABLE_ENTRY)
        return too_large(error, arena_format(&generator->arena, "an element of %s", variable->name),
                         key_size + value_size, LARGEST_TABLE_ENTRY);

    struct named_map table =
        variable_table(&generator->options, key_size, value_size, &generator->arena);

    home->key_size = key_size;
    home->table = table.name;
    define(generator, table);
    return true;
}

static uint64_t bucket_count(const struct aggregation *aggregation)
{
    switch (aggregation->function) {
    case BUILTIN_QUANTIZE:
        return QUANTIZE_BUCKETS;
    case BUILTIN_LQUANTIZE:
        return aggregation->linear.levels + 2;
    case BUILTIN_LLQUANTIZE:
        return 3 + 2 * (uint64_t)aggregation->logarithmic.steps *
                       (aggregation->logarithmic.high - aggregation->logarithmic.low + 1);
    default:
        return 1;
    }
}

static bool place_aggregation(struct generator *generator, const struct aggregation *aggregation,
                              struct error *error)
{
    struct aggregation_layout *layout = &generator->aggregations[aggregation->index];
    uint64_t key_size = place_keys(&layout->keys, sizeof(struct aggregation_key));
    enum builtin_id function = aggregation->function;

    if (key_size > LARGEST_TABLE_ENTRY)
        return too_large(error, arena_format(&generator->arena, "a key of @%s", aggregation->name),
                         key_size, LARGEST_TABLE_ENTRY);
    layout->key_size = key_size;
    layout->value_size = function == BUILTIN_STDDEV || function == BUILTIN_AVG ? 32 : 8;
    for (unsigned generation = 0; generation < 2; generation++) {
        const char *name = arena_format(&generator->arena, "agg%u_%u_%u", generation,
                                        layout->key_size, layout->value_size);
        struct map_definition *table =
            define(generator, (struct named_map){name, empty_table(key_size, layout->value_size)});
        /* Without keys, all that can ever be in the table is known. */
        uint64_t all =
            table->max_entries + bucket_count(aggregation) * generator->options.cpu_count;

        layout->tables[generation] = name;
        table->max_entries = layout->keys.count == 0
                                 ? MIN(all, DEFAULT_AGGREGATION_ENTRIES)
                                 : entries_within(generator->options.aggregation_size, table,
                                                  DEFAULT_AGGREGATION_ENTRIES);
        if (layout->keys.count > 0)
            generator->fewest_keyed_entries =
                MIN(generator->fewest_keyed_entries, table->max_entries);
    }
    return true;
}

static bool is_threads_scalar(const struct variable *variable)
{
    return variable->scope == SCOPE_THREAD && variable->keys.count == 0 &&
           !type_is_by_reference(variable->type) && type_size(variable->type) > 0;
}

bool storage_place_variables(struct generator *generator, struct error *error)
{
    uint32_t zeros = 8;
    unsigned cached_count = 0;

    vector_for_each(each, &generator->script->variables) {
        const struct variable *variable = *each;
        uint32_t size = storage_value_size(variable->type);
        uint64_t *used =
            variable->scope == SCOPE_GLOBAL ? &generator->globals_size : &generator->demand.locals;

        if (variable->scope == SCOPE_THREAD || variable->keys.count > 0) {
            if (!place_dynamic(generator, variable, error))
                return false;
            zeros = MAX(zeros, size_class(size));
        } else {
            generator->homes[variable->index].offset = *used;
            *used += size;
        }
        if (is_threads_scalar(variable) && cached_count++ < MOST_CACHED_VARIABLES) {
            generator->homes[variable->index].is_cached = true;
            generator->homes[variable->index].offset = *used;
            *used += 2 * sizeof(uint64_t);
        }
    }
    if (generator->globals_size > LARGEST_GLOBALS)
        return too_large(error, "the global variables", generator->globals_size, LARGEST_GLOBALS);
    define_array(generator, "globals", MAX(generator->globals_size, 8), 1, 0);
    define_array(generator, "zeros", zeros, 1, 0);
    generator->fewest_keyed_entries = MOST_ENTRIES;
    vector_for_each(aggregation, &generator->script->aggregations)
        if (!place_aggregation(generator, *aggregation, error))
            return false;
    return true;
}

static uint32_t take(uint64_t *end, uint64_t size)
{
    uint64_t start = *end;

    *end += ALIGN_UP(size, 8);
    return start;
}

bool storage_place_workspace(struct generator *generator, struct error *error)
{
    const struct codegen_options *options = &generator->options;
    struct workspace_layout *space = &generator->space;
    uint64_t scratch = generator->uses_scratch ? 2 * (uint64_t)options->scratch_size + 8 : 0;
    uint64_t end = sizeof(struct workspace);

    take(&end, generator->demand.words);
    space->locals = take(&end, generator->demand.locals);
    space->string_work = take(&end, STRING_WORK_BYTES((uint64_t)options->string_size));
    space->scratch = take(&end, scratch + 2 * SCRATCH_GUARD_BYTES) + SCRATCH_GUARD_BYTES;
    space->record = take(&end, generator->demand.record);
    space->buffers = take(&end, generator->demand.buffers);
    /*
     * Routines bound an offset by the workspace's size less a whole string or a whole scratch area.
     */
    take(&end, MAX(scratch, options->string_size));
    if (end > LARGEST_WORKSPACE)
        return too_large(error, "one firing's variables and temporaries", end, LARGEST_WORKSPACE);
    space->size = ALIGN_UP(end, 64);

    uint32_t count = options->is_never_preempted
                         ? 0
                         : MIN(WORKSPACE_POOL_BYTES / space->size, WORKSPACE_POOL_COUNT);

    generator->workspaces_per_cpu = MAX(count / options->cpu_count, FEWEST_WORKSPACES_PER_CPU);
    define_array(generator, "workspaces", space->size, codegen_workspace_count(generator), 0);
    define_array(generator, "drops", 8, options->cpu_count * DROP_KINDS, BPF_F_MMAPABLE);
    define_array(generator, "speculations", 8, MAX(options->speculation_count, 1), 0);
    define(generator, ring(options));
    define(generator, probe_names);
    return true;
}
