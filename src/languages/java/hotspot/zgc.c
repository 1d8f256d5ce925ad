/* See zgc.h. A page's hash table of moves is read whole on first use, and kept sorted. */
#include "languages/java/hotspot/zgc.h"

#include <stdio.h>

#include "base/memory.h"
#include "languages/java/arch/frames.h"

enum {
    GRANULE_SHIFT = 21,
    MOST_MOVES = 1 << 20,
    GENERATION_WORDS_BEFORE_TABLE = 8, /* at most */
    REMAPPED_BIT = 2,                  /* above the offset, without generations */
    REMEMBERED_BITS = 0x30,

    /* An entry has a bit that says it is in use, the new offset, and the index in the old page. */
    INDEX_SHIFT = 46,

    /* In JDK 11 it has no such bit, and is part of the page. */
    OLD_INDEX_SHIFT = 42,
    OLD_PAGE_IS_MOVING = 1,
    OLD_MEDIUM_PAGE = 1,
    OLD_MEDIUM_ALIGNMENT_SHIFT = 12,
};

struct move {
    uint64_t from;
    uint64_t to;
};

struct moves {
    VECTOR_OF(struct move);
};

/* Where a page's table is in the JVM. */
struct forwarding {
    uint64_t page_start;
    uint64_t alignment_shift;
    uint64_t entries;
    uint64_t count;
};

/* As hotspot_field and hotspot_symbol, for a name without its first letter. */
static uint64_t place_of(const struct zgc *zgc, const char *name)
{
    char whole[64];
    uint64_t place;

    snprintf(whole, sizeof(whole), "%c%s", zgc->letter, name);
    return hotspot_field(zgc->vm, whole, &place) ? place : hotspot_symbol(zgc->vm, whole);
}

static uint64_t read_word(const struct zgc *zgc, uint64_t object, const char *name)
{
    return hotspot_pointer(zgc->vm, object + place_of(zgc, name));
}

static bool is_old(const struct zgc *zgc)
{
    return zgc->vm->release <= JAVA_LAST_OLD_RELEASE;
}

/* HotSpot does not describe a generation, whose table is known by the length that precedes it. */
static uint64_t find_table(const struct zgc *zgc, const char *symbol)
{
    uint64_t generation = hotspot_pointer(zgc->vm, hotspot_symbol(zgc->vm, symbol));

    for (uint64_t i = 0; generation && i < GENERATION_WORDS_BEFORE_TABLE; i++) {
        uint64_t at = generation + i * sizeof(uint64_t);

        if (hotspot_pointer(zgc->vm, at) == zgc->offsets >> GRANULE_SHIFT)
            return read_word(zgc, at, "GranuleMapForForwarding::_map");
    }
    return 0;
}

static void open_generations(struct zgc *zgc)
{
    zgc->offset_mask = read_word(zgc, 0, "AddressOffsetMask");
    zgc->offsets = read_word(zgc, 0, "AddressOffsetMax");
    zgc->base = read_word(zgc, 0, "AddressHeapBase");
    zgc->generations[ZGC_YOUNG].settled_colours = read_word(zgc, 0, "PointerRemappedYoungMask");
    zgc->generations[ZGC_YOUNG].table = find_table(zgc, "_ZN11ZGeneration6_youngE");
    zgc->generations[ZGC_OLD].settled_colours = read_word(zgc, 0, "PointerRemappedOldMask");
    zgc->generations[ZGC_OLD].table = find_table(zgc, "_ZN11ZGeneration4_oldE");
}

/* Its heap is mapped once for each colour. */
static void open_single(struct zgc *zgc)
{
    uint64_t heap = hotspot_read_field(zgc->vm, 0, "Universe::_collectedHeap", sizeof(heap)) +
                    place_of(zgc, "CollectedHeap::_heap");

    zgc->offset_mask =
        is_old(zgc) ? (UINT64_C(1) << OLD_INDEX_SHIFT) - 1 : read_word(zgc, 0, "AddressOffsetMask");
    zgc->offsets = zgc->offset_mask + 1;
    zgc->base = zgc->offsets << REMAPPED_BIT;
    zgc->generations[ZGC_YOUNG].settled_colours = zgc->base | read_word(zgc, 0, "AddressGoodMask");
    zgc->generations[ZGC_YOUNG].table =
        is_old(zgc) ? read_word(zgc, heap, "Heap::_pagetable")
                    : read_word(zgc, heap + place_of(zgc, "Heap::_forwarding_table"),
                                "GranuleMapForForwarding::_map");
}

void zgc_open(struct zgc *zgc, const struct hotspot *vm, bool is_generational)
{
    uint64_t ignored;

    *zgc = (struct zgc){vm, is_generational, 'Z'};
    if (!hotspot_flag(vm, "UseZGC", false))
        return;
    if (!is_generational && hotspot_field(vm, "XHeap", &ignored))
        zgc->letter = 'X';
    if (is_generational)
        open_generations(zgc);
    else
        open_single(zgc);
}

bool zgc_has_tables(const struct zgc *zgc)
{
    return zgc->generations[ZGC_YOUNG].table &&
           (!zgc->is_generational || zgc->generations[ZGC_OLD].table);
}

static struct forwarding describe_forwarding(const struct zgc *zgc, uint64_t word)
{
    if (!is_old(zgc))
        return (struct forwarding){
            read_word(zgc, word, "Forwarding::_virtual"),
            read_word(zgc, word, "Forwarding::_object_alignment_shift"),
            word + place_of(zgc, "Forwarding"),
            read_word(zgc, word, "Forwarding::_entries"),
        };

    uint64_t page = word - OLD_PAGE_IS_MOVING;
    uint64_t table = page + place_of(zgc, "Page::_forwarding");

    return (struct forwarding){
        read_word(zgc, page, "Page::_virtual"),
        (uint8_t)read_word(zgc, page, "Page::_type") == OLD_MEDIUM_PAGE
            ? OLD_MEDIUM_ALIGNMENT_SHIFT
            : hotspot_number(zgc->vm, hotspot_symbol(zgc->vm, "LogMinObjAlignmentInBytes"), 4),
        read_word(zgc, table, "ForwardingTable::_table"),
        read_word(zgc, table, "ForwardingTable::_size"),
    };
}

static void read_moves(struct zgc *zgc, struct forwarding forwarding, struct moves *out)
{
    size_t count = MIN(forwarding.count, MOST_MOVES);
    uint64_t *entries = memory_alloc((count + 1) * sizeof(*entries));

    if (!process_read(zgc->vm->process, forwarding.entries, entries, count * sizeof(*entries)))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t index = entries[i] >> (is_old(zgc) ? OLD_INDEX_SHIFT : INDEX_SHIFT);

        if (entries[i] != (is_old(zgc) ? UINT64_MAX : 0))
            vector_push_in(
                &zgc->arena, out,
                (struct move){forwarding.page_start + (index << forwarding.alignment_shift % 64),
                              entries[i] >> !is_old(zgc) & zgc->offset_mask});
    }
    vector_sort(out, vector_compare_first_words);
    free(entries);
}

/* NULL unless the generation has chosen to move the page. */
static const struct moves *moves_at(struct zgc *zgc, enum zgc_generation generation,
                                    uint64_t offset)
{
    if (offset >= zgc->offsets)
        return NULL;

    uint64_t place =
        zgc->generations[generation].table + (offset >> GRANULE_SHIFT) * sizeof(uint64_t);
    void **slot = table_put(&zgc->forwardings, &place, sizeof(place));

    if (!*slot) {
        uint64_t word = hotspot_pointer(zgc->vm, place);
        bool is_moving = is_old(zgc) ? word & OLD_PAGE_IS_MOVING : word;

        *slot = is_moving ? arena_alloc(&zgc->arena, sizeof(struct moves)) : zgc;
        if (is_moving)
            read_moves(zgc, describe_forwarding(zgc, word), *slot);
    }
    return *slot == zgc ? NULL : *slot;
}

static const struct moves *moves_for(struct zgc *zgc, uint64_t reference, uint64_t offset)
{
    bool young_is_settled = reference & zgc->generations[ZGC_YOUNG].settled_colours;
    bool old_is_settled =
        !zgc->is_generational || reference & zgc->generations[ZGC_OLD].settled_colours;

    if (young_is_settled)
        return old_is_settled ? NULL : moves_at(zgc, ZGC_OLD, offset);
    if (old_is_settled)
        return moves_at(zgc, ZGC_YOUNG, offset);

    /* Only a field that leads from old to old is left with both of these bits. */
    if ((reference & REMEMBERED_BITS) == REMEMBERED_BITS)
        return moves_at(zgc, ZGC_OLD, offset);
    return moves_at(zgc, ZGC_YOUNG, offset) ?: moves_at(zgc, ZGC_OLD, offset);
}

bool zgc_may_be_reference(const struct zgc *zgc, uint64_t word)
{
    uint64_t view = (zgc->is_generational ? java_uncolour(word) : word) & ~zgc->offset_mask;

    return view == zgc->base ||
           (!zgc->is_generational && (view == zgc->base / 2 || view == zgc->base / 4));
}

/* An object that has no entry is still to be moved. */
static uint64_t apply(const struct zgc *zgc, const struct moves *moves, uint64_t offset)
{
    size_t count = moves ? vector_count_up_to(moves, from, offset) : 0;

    return zgc->base |
           (count && moves->items[count - 1].from == offset ? moves->items[count - 1].to : offset);
}

uint64_t zgc_resolve(struct zgc *zgc, uint64_t reference)
{
    uint64_t address = zgc->is_generational ? java_uncolour(reference) : reference;
    uint64_t offset = address & zgc->offset_mask;

    return address ? apply(zgc, moves_for(zgc, reference, offset), offset) : 0;
}

uint64_t zgc_forward(struct zgc *zgc, enum zgc_generation generation, uint64_t address)
{
    return apply(zgc, moves_at(zgc, generation, address - zgc->base), address - zgc->base);
}

void zgc_close(struct zgc *zgc)
{
    table_close(&zgc->forwardings);
    arena_close(&zgc->arena);
}
