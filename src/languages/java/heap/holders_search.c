/* Each level is visited in the order of its addresses, so that the heap is read in long runs. */
#include "languages/java/heap/holders_search.h"

#include <string.h>

#include "base/memory.h"

#define SMALLEST_SHARE 1e-4 /* of the heap. A smaller branch counts for its parent */

enum {
    WORD = sizeof(uint64_t),
    STRETCH_SHIFT = 25, /* the bitmap is made piece by piece, as a heap may reserve terabytes */
    STRETCH_WORDS = (1 << STRETCH_SHIFT) / WORD,
    WIDEST_HEAP_SHIFT = 46,
    MARK_FORWARDED = 3,
    MARK_UNUSED_BITS = 0x780, /* with compact headers */
    MARK_POINTER_BITS = 47,
    HANDLE_TAG_BITS = 3,
    SORT_FIRST_BIT = 12,
    SORT_BITS = 8,
    SORT_BUCKETS = 1 << SORT_BITS,
    MOST_LEVELS_TO_CATCH_UP = 32,
};

struct object {
    uint64_t address;
    uint64_t mark;
    uint64_t bytes;
    uint64_t length; /* an array's elements, or a stack chunk's words */
    struct shape *shape;
};

static uint64_t read_number(struct heap_search *search, uint64_t address, size_t size)
{
    uint64_t word = memory_reader_word(&search->reader, address - address % WORD);

    return size == WORD ? word : (uint32_t)(word >> address % WORD * 8);
}

static uint64_t read_reference(struct heap_search *search, uint64_t address)
{
    return java_heap_decode(&search->heap,
                            read_number(search, address, search->heap.reference_bytes));
}

static bool is_in_heap(const struct heap_search *search, uint64_t address)
{
    return address >= search->heap.start && address < search->heap.end &&
           !(address & (search->alignment - 1));
}

/* Whether any word of the range had been reached. If `marks`, all of them are from now on. */
static bool reach(struct heap_search *search, uint64_t address, uint64_t bytes, bool marks)
{
    uint64_t word = (address - search->heap.start) / WORD;
    uint64_t earlier = 0;

    for (uint64_t end = word + bytes / WORD; word < end;) {
        uint64_t **stretch = &search->reached[word / STRETCH_WORDS];
        uint64_t count = MIN(end - word, 64 - word % 64);
        uint64_t mask = UINT64_MAX >> (64 - count) << word % 64;

        if (!*stretch)
            *stretch = memory_alloc(STRETCH_WORDS / 8);

        uint64_t *bits = &(*stretch)[word % STRETCH_WORDS / 64];

        earlier |= *bits & mask;
        *bits |= marks ? mask : 0;
        word += count;
    }
    return earlier;
}

static void note_unreadable(struct heap_search *search)
{
    search->unreadable += search->stage < STAGE_HANDLES && !search->has_guessed;
}

/* Whether this is the first reference to the object. */
static bool claim(struct heap_search *search, uint64_t address)
{
    if (is_in_heap(search, address))
        return !reach(search, address, WORD, true);
    if (address)
        note_unreadable(search);
    return false;
}

static void claim_waiting(struct heap_search *search, struct edges *level)
{
    for (size_t i = 0; i < search->waiting_count; i++)
        if (claim(search, search->waiting[i].object))
            vector_push(level, search->waiting[i]);
    search->waiting_count = 0;
}

/* The bitmap of a large heap is in no cache, so an edge waits while its bit is fetched. */
static void follow(struct heap_search *search, struct edge edge, struct edges *level)
{
    uint64_t word = (edge.object - search->heap.start) / WORD;

    if (!edge.object)
        return;
    if (is_in_heap(search, edge.object) && search->reached[word / STRETCH_WORDS])
        __builtin_prefetch(&search->reached[word / STRETCH_WORDS][word % STRETCH_WORDS / 64]);
    search->waiting[search->waiting_count++] = edge;
    if (search->waiting_count == COUNT_OF(search->waiting))
        claim_waiting(search, level);
}

static uint64_t where_now(struct heap_search *search, uint64_t address)
{
    uint64_t mark = search->follows_forwarding ? read_number(search, address, WORD) : 0;

    return (mark & MARK_FORWARDED) == MARK_FORWARDED ? mark - MARK_FORWARDED : address;
}

static uint64_t measure(struct heap_search *search, struct object *object)
{
    const struct shape *shape = object->shape;

    switch (shape->kind) {
    case SHAPE_CLASS:
        return read_number(search, object->address + search->mirror_words, 4) * WORD;
    case SHAPE_STACK_CHUNK: /* a bit for each reference that would fit follows the frames */
        object->length = read_number(search, object->address + shape->chunk_words, 4);
        return shape->bytes + object->length * WORD +
               ALIGN_UP(object->length * WORD / search->heap.reference_bytes, 64) / 8;
    case SHAPE_OBJECT_ARRAY:
    case SHAPE_PRIMITIVE_ARRAY:
        object->length = read_number(search, object->address + search->heap.array_length, 4);
        return shape->bytes + (object->length << shape->element_shift);
    default:
        return shape->bytes;
    }
}

static bool read_object(struct heap_search *search, uint64_t address, struct object *out)
{
    uint64_t header[] = {read_number(search, address, WORD),
                         read_number(search, address + WORD, WORD)};

    *out = (struct object){
        address, header[0],
        .shape = shapes_find(&search->shapes, java_heap_class_of(&search->heap, header))};
    if (!out->shape)
        return false;
    shapes_describe(&search->shapes, out->shape);
    out->bytes = ALIGN_UP(measure(search, out), search->alignment);
    return out->bytes > 0 && out->bytes <= search->heap.end - address;
}

/* These two are for what may be no object, or the remains of one that has been moved. */
static bool has_likely_mark(const struct heap_search *search, const struct object *object)
{
    bool is_compact = search->heap.objects.header == JAVA_HEADER_COMPACT;

    return (object->mark & MARK_FORWARDED) != MARK_FORWARDED &&
           !(is_compact ? object->mark & MARK_UNUSED_BITS : object->mark >> MARK_POINTER_BITS);
}

static bool has_room(struct heap_search *search, const struct object *object)
{
    const struct mapping *end =
        process_mapping_at(search->heap.vm->process, object->address + object->bytes - 1);

    return end && end->protection &&
           !reach(search, object->address + WORD, object->bytes - WORD, false);
}

void heap_search_add_root(struct heap_search *search, enum stage stage, const struct holder *root,
                          uint64_t object)
{
    if (object)
        vector_push(&search->roots[stage], (struct edge){object, root->index, LABEL_NONE});
}

static bool is_leaf(const struct shape *shape)
{
    return shape->kind == SHAPE_PRIMITIVE_ARRAY ||
           (shape->kind == SHAPE_INSTANCE && shape->fields.count == 0);
}

static void guess_at(struct heap_search *search, const struct holder *root, uint64_t address)
{
    struct object object;

    if (!is_in_heap(search, address))
        return;
    address = where_now(search, address);
    if (is_in_heap(search, address) && read_object(search, address, &object) &&
        has_likely_mark(search, &object))
        heap_search_add_root(search, is_leaf(object.shape) ? STAGE_LEAVES : STAGE_LOCALS, root,
                             address);
}

/* Compiled code keeps references in either form. */
void heap_search_guess(struct heap_search *search, const struct holder *root, uint64_t word)
{
    struct java_heap *heap = &search->heap;

    if (heap->zgc.is_generational || !heap->zgc.base)
        guess_at(search, root, word);
    if (heap->zgc.is_generational && is_in_heap(search, word)) {
        /* A frame's references have no colour, and stay stale until its thread wakes. */
        guess_at(search, root, zgc_forward(&heap->zgc, ZGC_YOUNG, word));
        guess_at(search, root, zgc_forward(&heap->zgc, ZGC_OLD, word));
    }
    if (heap->zgc.base && zgc_may_be_reference(&heap->zgc, word))
        guess_at(search, root, java_heap_decode(heap, word));
    if (heap->reference_bytes < WORD) {
        guess_at(search, root, java_heap_decode(heap, (uint32_t)word));
        guess_at(search, root, java_heap_decode(heap, word >> 32));
    }
}

void heap_search_guess_range(struct heap_search *search, const struct holder *root, uint64_t start,
                             uint64_t end)
{
    for (uint64_t at = ALIGN_UP(start, WORD); at < end; at += WORD)
        heap_search_guess(search, root, read_number(search, at, WORD));
}

/* The elements of unlike collections are unlike steps, although they may be called the same. */
static const char *name_step(struct heap_search *search, const struct holder *from, uint32_t label,
                             const struct shape *shape)
{
    const char *field = label == LABEL_NONE ? NULL : search->shapes.labels.items[label];
    const void *key[] = {field ?: from->name, shape};
    void **slot = table_put(&search->steps, (const void *)key, sizeof(key));
    struct text name = {0};

    if (*slot)
        return *slot;
    if (field)
        text_printf(&name, "%s: %s", field, shape->name);
    *slot = (void *)(field ? holders_name(search->holders, name.bytes)
                           : holders_name_in(search->holders, from->name, shape->name));
    text_close(&name);
    return *slot;
}

static const struct holder *take_step(struct heap_search *search, struct edge edge,
                                      struct shape *shape)
{
    const struct holder *from = search->holders->all.items[edge.from];

    if (edge.label == LABEL_INSIDE)
        return from;
    if (!shape->last_step.holder || shape->last_step.from != edge.from ||
        shape->last_step.label != edge.label) {
        shape->last_step.from = edge.from;
        shape->last_step.label = edge.label;
        shape->last_step.holder =
            holders_step(search->holders, from, name_step(search, from, edge.label, shape));
    }
    return shape->last_step.holder;
}

static struct amount *amount_of(struct heap_search *search, size_t holder)
{
    while (search->amounts.count <= holder)
        vector_push(&search->amounts, (struct amount){0});
    return &search->amounts.items[holder];
}

static void count(struct heap_search *search, const struct holder *holder,
                  const struct object *object)
{
    struct java_held_sample *sample = table_get(&search->samples, &object->address, WORD);

    amount_of(search, holder->index)->bytes += (double)object->bytes;
    amount_of(search, holder->index)->blocks++;
    if (!sample)
        return;
    sample->is_held = true;
    holders_count(search->holders,
                  &(struct holding){holder, sample->stack, sample->amount, .is_sampled = true});
}

static void wake(struct heap_search *search, struct shape_loader *loader, const struct holder *by)
{
    if (loader && !loader->is_alive) {
        loader->keeper = loader->is_superseded ? by : NULL;
        loader->is_alive = true;
        vector_push(&search->woken, loader);
    }
}

/* What an object keeps alive other than by its fields. */
static void follow_kind(struct heap_search *search, const struct object *object,
                        const struct holder *holder, struct edges *next)
{
    const struct shape *shape = object->shape;
    uint64_t address = object->address;

    if (shape->kind == SHAPE_OBJECT_ARRAY) {
        for (uint64_t i = 0; i < object->length; i++) {
            uint64_t element =
                read_reference(search, address + shape->bytes + (i << shape->element_shift));

            follow(search, (struct edge){element, holder->index, shape->element_label}, next);
        }
    } else if (shape->kind == SHAPE_CLASS) {
        const struct shape *class =
            shapes_find(&search->shapes, read_number(search, address + search->mirror_class, WORD));

        wake(search, class ? class->loader : NULL, holder);
    } else if (shape->kind == SHAPE_LOADER) {
        wake(search, shapes_of_loader(&search->shapes, address), holder);
    } else if (shape->kind == SHAPE_FINALIZER) {
        heap_search_add_root(search, STAGE_FINALIZERS,
                             holders_root(search->holders, "(waiting for a finalizer)"),
                             read_reference(search, address + shape->referent));
    } else if (shape->kind == SHAPE_STACK_CHUNK) {
        uint64_t top = read_number(search, address + shape->chunk_top, 4);

        heap_search_guess_range(search, holder, address + shape->bytes + top * WORD,
                                address + shape->bytes + object->length * WORD);
    }
}

static void visit(struct heap_search *search, struct edge edge, struct edges *next)
{
    uint64_t address = where_now(search, edge.object);
    struct object object;

    if (address != edge.object && !claim(search, address))
        return;
    if (!read_object(search, address, &object) ||
        (search->has_guessed && !(has_likely_mark(search, &object) && has_room(search, &object)))) {
        note_unreadable(search);
        return;
    }

    const struct holder *holder = take_step(search, edge, object.shape);

    reach(search, address, object.bytes, true); /* so that no guess leads into its middle */
    count(search, holder, &object);
    vector_for_each(field, &object.shape->fields)
        follow(search,
               (struct edge){read_reference(search, address + field->offset), holder->index,
                             field->label},
               next);
    follow_kind(search, &object, holder, next);
    if (!object.shape->loader->is_alive)
        follow(
            search,
            (struct edge){shape_mirror(&search->shapes, object.shape), holder->index, LABEL_CLASS},
            next);
}

/* Of a loader that should have gone, the question is what keeps it, so its roots go on that path.
 */
static const struct holder *root_in(struct heap_search *search, const struct shape_loader *loader,
                                    const char *name)
{
    struct holders *holders = search->holders;

    return loader->keeper ? holders_step(holders, loader->keeper, holders_name(holders, name))
                          : holders_root(holders, name);
}

static void add_class(struct heap_search *search, struct shape *shape, const struct holder *loader,
                      struct edges *level)
{
    uint64_t mirror = shape_mirror(&search->shapes, shape);
    struct text name = {0};

    if (!mirror) /* it is still being loaded */
        return;
    mirror = where_now(search, mirror);
    shapes_describe(&search->shapes, shape);
    heap_search_add_root(search, STAGE_LOADERS, loader, mirror);
    heap_search_add_root(search, STAGE_LOADERS, loader, shape_constants(&search->shapes, shape));
    vector_for_each(field, &shape->statics) {
        uint64_t value = read_reference(search, mirror + field->offset);

        if (!claim(search, value))
            continue;
        text_truncate(&name, 0);
        text_printf(&name, "%s.%s", shape->name, search->shapes.labels.items[field->label]);
        vector_push(level, (struct edge){value, root_in(search, shape->loader, name.bytes)->index});
    }
    text_close(&name);
}

/* A static field is a root only while its class's loader is alive. */
static void add_woken(struct heap_search *search, struct edges *level)
{
    struct text name = {0};

    vector_for_each(loader, &search->woken) {
        text_truncate(&name, 0);
        text_printf(&name, "class loader %s", (*loader)->name);

        const struct holder *root = root_in(search, *loader, name.bytes);

        vector_for_each(shape, &(*loader)->shapes)
            add_class(search, *shape, root, level);
        heap_search_add_dependencies(search, *loader, root);
    }
    search->woken.count = 0;
    text_close(&name);
}

/* By page only, and in linear time. `spare` is empty, and lends its room. */
static void sort_level(const struct heap_search *search, struct edges *level, struct edges *spare)
{
    if (level->count < SORT_BUCKETS) {
        vector_sort(level, vector_compare_first_words);
        return;
    }
    if (spare->capacity < level->count) {
        spare->items = memory_resize(spare->items, level->count, sizeof(*spare->items));
        spare->capacity = level->count;
    }
    for (unsigned shift = SORT_FIRST_BIT; (search->heap.end - search->heap.start) >> shift;
         shift += SORT_BITS) {
        size_t starts[SORT_BUCKETS + 1] = {0};
        struct edges sorted = {spare->items, level->count, spare->capacity};

        vector_for_each(edge, level)
            starts[((edge->object - search->heap.start) >> shift) % SORT_BUCKETS + 1]++;
        for (size_t i = 1; i < SORT_BUCKETS; i++)
            starts[i] += starts[i - 1];
        vector_for_each(edge, level)
            sorted.items[starts[((edge->object - search->heap.start) >> shift) % SORT_BUCKETS]++] =
                *edge;
        *spare = (struct edges){level->items, 0, level->capacity};
        *level = sorted;
    }
}

/* Leaves in `level` the edges that lie further than that. */
static void spread(struct heap_search *search, struct edges *level, size_t most_levels)
{
    struct edges next = {0};

    for (size_t depth = 0; depth < most_levels && level->count > 0; depth++) {
        struct edges visited = *level;
        struct edges late = {0};

        sort_level(search, &visited, &next);
        vector_for_each(edge, &visited)
            visit(search, *edge, &next);
        claim_waiting(search, &next);
        *level = next;
        next = visited;
        next.count = 0;

        /* Roots that are found on the way catch up, so that their paths are the short ones. */
        add_woken(search, &late);
        spread(search, &late, MIN(depth, MOST_LEVELS_TO_CATCH_UP));
        vector_for_each(edge, &late)
            vector_push(level, *edge);
        vector_close(&late);
    }
    vector_close(&next);
}

static bool search_next_stage(struct heap_search *search)
{
    struct edges level = {0};

    search->stage = 0;
    while (search->stage < STAGES && search->roots[search->stage].count == 0)
        search->stage++;
    if (search->stage == STAGES)
        return false;
    search->has_guessed |= search->stage == STAGE_LOCALS || search->stage == STAGE_LEAVES;
    add_woken(search, &level);
    vector_for_each(edge, &search->roots[search->stage])
        follow(search, *edge, &level);
    claim_waiting(search, &level);
    vector_close(&search->roots[search->stage]);
    spread(search, &level, SIZE_MAX);
    vector_close(&level);
    return true;
}

/* A real heap has about as many paths as objects, nearly all of no weight. */
static void count_branches(struct heap_search *search)
{
    struct holders *holders = search->holders;
    const struct holder *others = holders_root(holders, "(smaller roots)");
    double *kept = memory_alloc(holders->all.count * sizeof(*kept));
    double total = 0;

    amount_of(search, holders->all.count);
    vector_for_each(amount, &search->amounts)
        total += amount->bytes;
    for (size_t i = holders->all.count; i-- > 0;) {
        const struct holder *holder = holders->all.items[i];
        struct amount amount = search->amounts.items[i];
        bool is_small = (kept[i] += amount.bytes) < total * SMALLEST_SHARE;

        if (!is_small && holder->parent)
            kept[holder->parent->index] += kept[i];
        if (is_small && holder->parent) {
            search->amounts.items[holder->parent->index].bytes += amount.bytes;
            search->amounts.items[holder->parent->index].blocks += amount.blocks;
        } else if (amount.blocks > 0) {
            holders_count(holders,
                          &(struct holding){is_small ? others : holder, HOLDERS_NO_STACK, amount});
        }
    }
    free(kept);
}

void heap_search_run(struct heap_search *search, struct java_held_samples *samples)
{
    vector_for_each(sample, samples) {
        uint64_t object =
            java_heap_read_root(&search->heap, sample->handle & ~(uint64_t)HANDLE_TAG_BITS);

        if (object)
            *table_put(&search->samples, &(uint64_t){where_now(search, object)}, WORD) = sample;
    }
    vector_for_each(loader, &search->shapes.loaders)
        if ((*loader)->is_permanent)
            wake(search, *loader, NULL);
    while (search_next_stage(search))
        continue;
    count_branches(search);
}

static size_t count_stretches(const struct java_heap *heap)
{
    return ((heap->end - heap->start) >> STRETCH_SHIFT) + 1;
}

static uint32_t read_offset(const struct hotspot *vm, const char *name)
{
    return hotspot_read_field(vm, 0, name, sizeof(uint32_t));
}

bool heap_search_open(struct heap_search *search, const struct hotspot *vm, struct holders *holders,
                      struct error *error)
{
    *search = (struct heap_search){
        holders,
        .follows_forwarding = hotspot_flag(vm, "UseShenandoahGC", false),
        .alignment = hotspot_number(vm, hotspot_symbol(vm, "MinObjAlignmentInBytes"), 4),
        .mirror_class = read_offset(vm, "java_lang_Class::_klass_offset"),
        .mirror_words = read_offset(vm, "java_lang_Class::_oop_size_offset"),
    };
    java_heap_open(&search->heap, vm);
    if (!memory_reader_open(&search->reader, vm->process, error))
        return false;
    if (!search->alignment || search->alignment % WORD || !search->mirror_words ||
        (search->heap.end - search->heap.start) >> WIDEST_HEAP_SHIFT ||
        (search->heap.zgc.base && !zgc_has_tables(&search->heap.zgc)))
        return error_set(error, "the heap of this JDK %u has a layout that sonde does not know",
                         vm->release);
    search->reached = memory_alloc(count_stretches(&search->heap) * sizeof(*search->reached));
    shapes_open(&search->shapes, &search->heap);
    return true;
}

void heap_search_close(struct heap_search *search)
{
    for (size_t i = 0; search->reached && i < count_stretches(&search->heap); i++)
        free(search->reached[i]);
    free((void *)search->reached);
    for (size_t i = 0; i < STAGES; i++)
        vector_close(&search->roots[i]);
    vector_close(&search->woken);
    vector_close(&search->amounts);
    table_close(&search->steps);
    table_close(&search->samples);
    shapes_close(&search->shapes);
    memory_reader_close(&search->reader);
    java_heap_close(&search->heap);
}
