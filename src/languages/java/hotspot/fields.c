/* Up to JDK 20 a class has a row of shorts for each field, and since then a stream of numbers. */
#include "languages/java/hotspot/fields.h"

#include <string.h>

#include "base/memory.h"
#include "languages/java/abi/stack.h"

enum {
    LONGEST_TABLE = 1 << 21,
    ARRAY_DATA = 4,

    ROW_IS_ADDED = 0x400, /* among its access flags */
    ROW_IS_GENERIC = 0x800,
    ROW_OFFSET_SHIFT = 2,

    STREAM_IS_ADDED = 0x2,
    STREAM_HAS_OPTIONS = 0x15, /* a number follows for each of these flags */
};

struct row {
    uint16_t access;
    uint16_t name;
    uint16_t descriptor;
    uint16_t initial_value;
    uint32_t offset;
};

struct reading {
    const struct hotspot *vm;
    uint64_t pool;        /* its entries */
    uint64_t own_symbols; /* which name the fields that HotSpot adds */
    uint8_t *bytes;
    size_t size;
    size_t at;
    struct java_fields fields;
};

static void add_field(struct reading *reading, struct row row, bool is_added)
{
    uint64_t symbols = is_added ? reading->own_symbols : reading->pool;

    vector_push(&reading->fields,
                (struct java_field){
                    row.offset,
                    row.access & JAVA_ACCESS_STATIC,
                    hotspot_pointer(reading->vm, symbols + row.name * sizeof(uint64_t)),
                    hotspot_pointer(reading->vm, symbols + row.descriptor * sizeof(uint64_t)),
                });
}

/* A generic field has one more short, at the end of the table. */
static void read_rows(struct reading *reading)
{
    for (struct row row; reading->at + sizeof(row) <= reading->size; reading->at += sizeof(row)) {
        memcpy(&row, reading->bytes + reading->at, sizeof(row));
        row.offset >>= ROW_OFFSET_SHIFT;
        add_field(reading, row, row.access & ROW_IS_ADDED);
        if (row.access & ROW_IS_GENERIC)
            reading->size -= sizeof(uint16_t);
    }
}

static uint32_t next_number(struct reading *reading)
{
    uint64_t bytes;
    uint64_t length;

    memcpy(&bytes, reading->bytes + reading->at, sizeof(bytes));

    uint32_t number = java_decode_number(bytes, true, &length);

    reading->at = MIN(reading->at + length, reading->size);
    return number;
}

static void read_stream(struct reading *reading)
{
    uint64_t count = next_number(reading);

    for (count += next_number(reading); count > 0 && reading->at < reading->size; count--) {
        struct row row = {.name = next_number(reading)};

        row.descriptor = next_number(reading);
        row.offset = next_number(reading);
        row.access = next_number(reading);

        uint32_t flags = next_number(reading);

        for (int i = __builtin_popcount(flags & STREAM_HAS_OPTIONS); i > 0; i--)
            next_number(reading);
        add_field(reading, row, flags & STREAM_IS_ADDED);
    }
}

struct java_fields java_read_fields(const struct hotspot *vm, uint64_t class)
{
    uint64_t stream = hotspot_read_field(vm, class, "InstanceKlass::_fieldinfo_stream", 8);
    uint64_t array = stream ?: hotspot_read_field(vm, class, "InstanceKlass::_fields", 8);
    size_t length = hotspot_number(vm, array, sizeof(uint32_t));
    struct reading reading = {
        vm,
        hotspot_read_field(vm, class, "InstanceKlass::_constants", 8) + vm->layout.pool_bytes,
        .size = MIN(length, LONGEST_TABLE) * (stream ? 1 : sizeof(uint16_t)),
    };

    if (!hotspot_field(vm, "Symbol::_vm_symbols[0]", &reading.own_symbols))
        hotspot_field(vm, "vmSymbols::_symbols[0]", &reading.own_symbols);
    reading.bytes = memory_alloc(reading.size + sizeof(uint64_t));
    if (process_read(vm->process, array + ARRAY_DATA, reading.bytes, reading.size))
        (stream ? read_stream : read_rows)(&reading);
    free(reading.bytes);
    return reading.fields;
}
