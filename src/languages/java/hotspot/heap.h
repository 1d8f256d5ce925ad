/* Follows a JVM's references from outside. They stay good only while its collector is idle. */
#pragma once

#include "languages/java/hotspot/objects.h"
#include "languages/java/hotspot/zgc.h"

struct java_heap {
    const struct hotspot *vm;
    struct java_objects objects;
    struct zgc zgc;
    uint64_t start; /* of the addresses that are reserved for it */
    uint64_t end;
    unsigned reference_bytes;
    unsigned array_length; /* offsets */
    unsigned array_bytes;
};

void java_heap_open(struct java_heap *heap, const struct hotspot *vm);
void java_heap_close(struct java_heap *heap);

/* The object that a field or an element with this value refers to, or 0. */
uint64_t java_heap_decode(struct java_heap *heap, uint64_t reference);

/* The same for a word outside the heap, which is never compressed. */
uint64_t java_heap_decode_root(struct java_heap *heap, uint64_t word);

uint64_t java_heap_read_reference(struct java_heap *heap, uint64_t address);
uint64_t java_heap_read_root(struct java_heap *heap, uint64_t address);

/* The address of the class of an object that starts with these words. */
uint64_t java_heap_class_of(const struct java_heap *heap, const uint64_t header[2]);
