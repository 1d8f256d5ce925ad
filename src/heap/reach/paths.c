/*
 * Gives a native heap to the search for holders. Global variables go first, then threads, and then
 * whatever else may hold pointers.
 *
 * Outside glibc's heaps, blocks from before sonde came have no known bounds. Each address that
 * anything points to is taken to start one, which ends where the next starts. A path may lead
 * through those, as a last resort.
 */
#include "heap/reach/scan.h"

#include "arch/thread_state.h"
#include "elf/demangle.h"
#include "heap/reach/older.h"

struct paths {
    struct scan *scan;
    const struct searched_process *searched;
    struct holder_search search;
    size_t firsts[LAYER_COUNT + 1]; /* the number of each layer's first block, and then the older */

    struct spans unknown; /* memory in which older blocks may lie */
    VECTOR(struct { uint64_t start; }) older;
    const char *older_step;
    struct table steps; /* by stack */

    bool doubts_reach; /* the memory being read may be free, or the allocator's records */
    const struct holder *from;
    const struct module *module; /* whose variables are being read, in place of `from` */
};

static const struct span *span_at(const struct spans *spans, uint64_t address)
{
    if (!spans->count || address < spans->items[0].start || address >= vector_last(spans).end)
        return NULL;

    const struct span *span = spans_after(spans, address);

    return address >= span->start ? span : NULL;
}

static bool is_in_block(const struct paths *paths, uint64_t address)
{
    for (size_t layer = 0; layer < LAYER_COUNT; layer++)
        if (span_at(&paths->scan->layers[layer], address))
            return true;
    return false;
}

static bool may_start_older(const struct paths *paths, uint64_t pointer)
{
    return pointer % sizeof(uint64_t) == 0 && span_at(&paths->unknown, pointer) &&
           !is_in_block(paths, pointer);
}

static void note_older(void *context, const uint64_t *words, size_t count)
{
    struct paths *paths = context;

    for (size_t i = 0; i < count; i++)
        if (may_start_older(paths, words[i]))
            vector_push(&paths->older, {words[i]});
}

static struct span variables_of(const struct module *module)
{
    struct elf_section zeroed = {0};

    elf_find_section(module->elf, ".bss", &zeroed);
    return (struct span){module->start,
                         MAX(module->end, module->bias + zeroed.address + zeroed.size)};
}

static bool has_stack(const struct paths *paths, const struct span *span)
{
    vector_for_each(registers, paths->searched->threads)
        if (thread_sp(registers) >= span->start && thread_sp(registers) < span->end)
            return true;
    return false;
}

static void find_older(struct paths *paths, const struct roots *roots)
{
    const struct process *process = paths->scan->process;
    size_t kept = 0;

    vector_for_each(root, &roots->memory) {
        const struct module *before = process_module_at(process, root->start - 1);
        struct span rest = {MAX(root->start, before ? variables_of(before).end : 0), root->end};

        if (rest.start < rest.end && !process_module_at(process, root->start) &&
            !has_stack(paths, root))
            vector_push(&paths->unknown, rest);
    }
    spans_sort(&paths->unknown);
    paths->scan->visit = note_older;
    vector_for_each(root, &roots->memory)
        scan_range(paths->scan, root->start, root->end, 0);
    vector_sort(&paths->older, vector_compare_first_words);
    vector_for_each(block, &paths->older)
        if (kept == 0 || block->start != paths->older.items[kept - 1].start)
            paths->older.items[kept++] = *block;
    paths->older.count = kept;
}

static const char *step_of(struct paths *paths, uint32_t stack)
{
    void **slot = table_put(&paths->steps, &stack, sizeof(stack));
    struct text site = {0};

    if (!*slot) {
        paths->searched->name_site(paths->searched->context, stack, &site);
        *slot = (void *)holders_name(paths->search.holders, text_string(&site));
        text_close(&site);
    }
    return *slot;
}

static const struct holder *holder_at(struct paths *paths, uint64_t address)
{
    const struct module *module = paths->module;

    if (!module)
        return paths->from;

    const struct symbol *symbol = elf_symbol_at(module->elf, address - module->bias);
    struct text name = {0};

    text_printf(&name, "%s`", module->name);
    if (!symbol || symbol->kind != SYMBOL_DATA)
        text_append_string(&name, "(a variable without a symbol)");
    else if (!demangle(symbol->name, DEMANGLE_NAME, &name))
        text_append_string(&name, symbol->name);

    const struct holder *root = holders_root(paths->search.holders, name.bytes);

    text_close(&name);
    return root;
}

static struct amount amount_of(const struct paths *paths, const struct block *block)
{
    const struct leaks_options *options = paths->searched->options;
    int32_t age_ticks = live_heap_tick(paths->searched->now_ns) - block->allocated_tick;
    bool counts = !block->is_inherited && block->size >= options->min_size &&
                  (uint64_t)MAX(age_ticks, 0) << LIVE_HEAP_TICK_SHIFT >= options->older_than_ns;

    /* Where the blocks that were not sampled are unknown, a sample stands for them. */
    double weight = paths->searched->older && paths->searched->older->unread_allocator
                        ? live_heap_weight(block, options->sample_bytes)
                        : 1;

    return counts ? (struct amount){(double)block->size * weight, weight} : (struct amount){0};
}

static struct held_object object_of(struct paths *paths, const struct block *block, size_t number)
{
    const struct searched_process *searched = paths->searched;

    if (!block->is_older)
        return (struct held_object){number, step_of(paths, block->stack),
                                    searched->stack_base + block->stack, amount_of(paths, block)};

    const struct older_group *group = searched->older->groups.items[block->stack];
    bool counts = block->size >= searched->options->min_size;

    return (struct held_object){number,
                                group->is_class ? holders_name(searched->holders, group->name)
                                                : paths->older_step,
                                OLDER_FIRST_STACK + group->index,
                                {counts ? (double)block->size : 0, counts}};
}

static void follow(struct paths *paths, uint64_t pointer, uint64_t address)
{
    for (size_t layer = 0; layer < LAYER_COUNT; layer++) {
        const struct spans *spans = &paths->scan->layers[layer];
        const struct span *span = span_at(spans, pointer);
        size_t number = span ? paths->firsts[layer] + (span - spans->items) : 0;

        if (!span || span->block->reach > REACH_POSSIBLY_LOST || paths->search.is_reached[number])
            continue;
        if (paths->doubts_reach)
            span->block->reach = REACH_POSSIBLY_LOST;

        struct held_object object = object_of(paths, span->block, number);

        holder_search_add(&paths->search, holder_at(paths, address), &object);
    }
    if (!may_start_older(paths, pointer))
        return;

    size_t after = vector_count_up_to(&paths->older, start, pointer);

    if (after > 0 && paths->older.items[after - 1].start == pointer)
        holder_search_add(&paths->search, holder_at(paths, address),
                          &(struct held_object){paths->firsts[LAYER_COUNT] + after - 1,
                                                paths->older_step, .is_doubtful = true});
}

static void follow_all(void *context, const uint64_t *words, size_t count)
{
    struct paths *paths = context;

    for (size_t i = 0; i < count; i++)
        if (words[i] >= HEAP_PAGE_BYTES)
            follow(paths, words[i], paths->scan->reader.visited_address + i * sizeof(*words));
}

static void read_older(struct paths *paths, size_t index)
{
    uint64_t start = paths->older.items[index].start;
    uint64_t end = span_at(&paths->unknown, start)->end;

    if (index + 1 < paths->older.count)
        end = MIN(end, paths->older.items[index + 1].start);
    for (size_t layer = 0; layer < LAYER_COUNT; layer++) {
        const struct spans *spans = &paths->scan->layers[layer];

        if (spans->count && start < vector_last(spans).end)
            end = MIN(end, spans_after(spans, start)->start);
    }
    scan_range(paths->scan, start, end, 0);
}

static void search_onward(struct paths *paths)
{
    size_t number;

    paths->module = NULL;
    while (holder_search_next(&paths->search, &number, &paths->from)) {
        size_t layer = LAYER_COUNT;

        while (number < paths->firsts[layer])
            layer--;
        number -= paths->firsts[layer];
        if (layer == LAYER_COUNT) {
            read_older(paths, number);
        } else {
            const struct span *span = &paths->scan->layers[layer].items[number];

            scan_range(paths->scan, span->start, span->start + span->block->size, layer);
        }
    }
}

/* The C library's variables come later, since its allocator remembers blocks that it gave out. */
static void search_variables(struct paths *paths, const struct roots *roots, bool of_allocators)
{
    vector_for_each(module, &paths->scan->process->modules) {
        struct span variables = variables_of(*module);
        bool is_allocators = !(*module)->is_executable &&
                             allocators_in(paths->searched->allocators, *module)->has_malloc;

        if (is_allocators != of_allocators)
            continue;
        paths->module = *module;
        vector_for_each(root, &roots->memory)
            scan_range(paths->scan, MAX(root->start, variables.start),
                       MIN(root->end, variables.end), LAYER_COUNT);
    }
    search_onward(paths);
}

static void search_threads(struct paths *paths, const struct roots *roots)
{
    paths->from = holders_root(paths->search.holders, "(a thread's stack, storage or registers)");
    follow_all(paths, roots->words.items, roots->words.count);
    vector_for_each(stack, &roots->stacks)
        scan_range(paths->scan, stack->start, stack->end, LAYER_MAPPING);
    vector_for_each(root, &roots->memory)
        if (has_stack(paths, root))
            scan_range(paths->scan, root->start, root->end, LAYER_COUNT);
    search_onward(paths);
}

static void search_the_rest(struct paths *paths, const struct roots *roots)
{
    paths->from = holders_root(paths->search.holders, "(memory that children do not inherit)");
    follow_all(paths, paths->searched->more_roots.items, paths->searched->more_roots.count);
    search_onward(paths);
    paths->from = holders_root(paths->search.holders, "(other memory, which may be free)");
    paths->doubts_reach = paths->searched->is_running;
    vector_for_each(root, &roots->memory)
        scan_range(paths->scan, root->start, root->end, LAYER_COUNT);
    search_onward(paths);
}

void scan_for_holders(struct scan *scan, const struct searched_process *searched,
                      const struct roots *roots)
{
    struct paths paths = {scan, searched,
                          .older_step = holders_name(searched->holders, "(older blocks)")};

    scan->context = &paths;
    for (size_t layer = 0; layer < LAYER_COUNT; layer++)
        paths.firsts[layer + 1] = paths.firsts[layer] + scan->layers[layer].count;
    if (!searched->live_heap_is_whole)
        find_older(&paths, roots);
    scan->visit = follow_all;
    holder_search_open(&paths.search, searched->holders,
                       paths.firsts[LAYER_COUNT] + paths.older.count);
    search_variables(&paths, roots, false);
    search_threads(&paths, roots);
    search_variables(&paths, roots, true);
    search_the_rest(&paths, roots);
    holder_search_close(&paths.search);
    table_close(&paths.steps);
    vector_close(&paths.unknown);
    vector_close(&paths.older);
    scan->context = NULL;
}
