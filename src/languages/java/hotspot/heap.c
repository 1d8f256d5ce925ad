/* See heap.h. */
#include "languages/java/hotspot/heap.h"

enum {
    PACKED_ARRAYS_RELEASE = 23, /* from which an array's bytes are not aligned to a word */
};

static void find_bounds(struct java_heap *heap)
{
    const struct hotspot *vm = heap->vm;
    uint64_t region;

    hotspot_field(vm, "CollectedHeap::_reserved", &region);
    region += hotspot_read_field(vm, 0, "Universe::_collectedHeap", 8);
    heap->start = heap->zgc.base ?: hotspot_read_field(vm, region, "MemRegion::_start", 8);
    heap->end =
        heap->start +
        (heap->zgc.offsets ?: hotspot_read_field(vm, region, "MemRegion::_word_size", 8) * 8);
}

void java_heap_open(struct java_heap *heap, const struct hotspot *vm)
{
    static const unsigned class_bytes[] = {
        [JAVA_HEADER_PLAIN] = 8, [JAVA_HEADER_COMPRESSED] = 4, [JAVA_HEADER_COMPACT] = 0};
    struct java_objects objects = java_describe_objects(vm);
    unsigned length = JAVA_MARK_WORD_BYTES + class_bytes[objects.header];

    *heap = (struct java_heap){
        vm,
        objects,
        .reference_bytes = objects.references == JAVA_REFERENCES_COMPRESSED ? 4 : 8,
        .array_length = length,
        .array_bytes = vm->release >= PACKED_ARRAYS_RELEASE ? length + 4 : (length + 4 + 7) / 8 * 8,
    };
    zgc_open(&heap->zgc, vm, objects.references == JAVA_REFERENCES_COLOURED);
    find_bounds(heap);
}

void java_heap_close(struct java_heap *heap)
{
    zgc_close(&heap->zgc);
}

uint64_t java_heap_decode_root(struct java_heap *heap, uint64_t word)
{
    return heap->zgc.base ? zgc_resolve(&heap->zgc, word) : word;
}

uint64_t java_heap_decode(struct java_heap *heap, uint64_t reference)
{
    if (heap->objects.references != JAVA_REFERENCES_COMPRESSED)
        return java_heap_decode_root(heap, reference);
    return reference ? heap->objects.heap_base + (reference << heap->objects.heap_shift % 64) : 0;
}

uint64_t java_heap_read_reference(struct java_heap *heap, uint64_t address)
{
    return java_heap_decode(heap, hotspot_number(heap->vm, address, heap->reference_bytes));
}

uint64_t java_heap_read_root(struct java_heap *heap, uint64_t address)
{
    return java_heap_decode_root(heap, hotspot_pointer(heap->vm, address));
}

uint64_t java_heap_class_of(const struct java_heap *heap, const uint64_t header[2])
{
    return java_class_in_header(&heap->objects,
                                header[heap->objects.header != JAVA_HEADER_COMPACT]);
}
