/* Bounded reading of DWARF's encodings, for cfi.c. Reading past the end yields 0 and is noted. */
#pragma once

#include "abi/cfi.h"

enum pointer_encoding {
    POINTER_ABSOLUTE = 0x00,
    POINTER_ULEB = 0x01,
    POINTER_U16 = 0x02,
    POINTER_U32 = 0x03,
    POINTER_U64 = 0x04,
    POINTER_SLEB = 0x09,
    POINTER_S16 = 0x0a,
    POINTER_S32 = 0x0b,
    POINTER_S64 = 0x0c,
    POINTER_FORMAT_MASK = 0x0f,
    POINTER_FROM_HERE = 0x10,
    POINTER_FROM_HEADER = 0x30,
    POINTER_BASE_MASK = 0x70,
    POINTER_OMITTED = 0xff,
};

struct reader {
    const struct cfi_region *region;
    uint64_t at;
    uint64_t end;
    bool failed;
};

static inline struct reader reader_of(const struct cfi_region *region, uint64_t from, uint64_t to)
{
    if (from > to || to > region->size)
        return (struct reader){region, 0, 0, true};
    return (struct reader){region, from, to, false};
}

static inline bool reader_skip(struct reader *reader, uint64_t size)
{
    if (size > reader->end - reader->at) {
        reader->at = reader->end;
        reader->failed = true;
        return false;
    }
    reader->at += size;
    return true;
}

/* Skips a few bytes that are about to be read. */
static inline bool reader_take(struct reader *reader, unsigned size)
{
    const struct cfi_region *region = reader->region;
    bool is_refused = region->can_read && size <= reader->end - reader->at &&
                      !(region->can_read(region->context, region->bytes + reader->at) &&
                        region->can_read(region->context, region->bytes + reader->at + size - 1));

    return reader_skip(reader, is_refused ? UINT64_MAX : size);
}

static inline uint8_t reader_byte(struct reader *reader)
{
    return reader_take(reader, 1) ? reader->region->bytes[reader->at - 1] : 0;
}

static inline uint64_t reader_fixed(struct reader *reader, unsigned size)
{
    uint64_t value = 0;

    if (reader_take(reader, size))
        for (unsigned i = 1; i <= size; i++)
            value = value << 8 | reader->region->bytes[reader->at - i];
    return value;
}

static inline uint64_t reader_leb(struct reader *reader, bool is_signed)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = reader_byte(reader);

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift + 7 < 64)
            value |= ~UINT64_C(0) << (shift + 7);
        return value;
    }
    reader->failed = true;
    return 0;
}

static inline uint64_t reader_uleb(struct reader *reader)
{
    return reader_leb(reader, false);
}

/* In two's complement, so that arithmetic on untrusted values wraps. */
static inline uint64_t reader_sleb(struct reader *reader)
{
    return reader_leb(reader, true);
}

static inline uint64_t reader_number(struct reader *reader, uint8_t encoding)
{
    switch (encoding & POINTER_FORMAT_MASK) {
    case POINTER_ULEB:
        return reader_uleb(reader);
    case POINTER_SLEB:
        return reader_sleb(reader);
    case POINTER_U16:
        return reader_fixed(reader, 2);
    case POINTER_S16:
        return (uint64_t)(int16_t)reader_fixed(reader, 2);
    case POINTER_U32:
        return reader_fixed(reader, 4);
    case POINTER_S32:
        return (uint64_t)(int32_t)reader_fixed(reader, 4);
    case POINTER_ABSOLUTE:
    case POINTER_U64:
    case POINTER_S64:
        return reader_fixed(reader, 8);
    default:
        reader->failed = true;
        return 0;
    }
}

static inline uint64_t reader_pointer(struct reader *reader, uint8_t encoding)
{
    uint64_t here = reader->region->address + reader->at;
    uint64_t value = encoding == POINTER_OMITTED ? 0 : reader_number(reader, encoding);

    return value != 0 && (encoding & POINTER_BASE_MASK) == POINTER_FROM_HERE ? here + value : value;
}

/* Splits off a block that starts with its length. */
static inline struct reader reader_block(struct reader *reader)
{
    uint64_t size = reader_uleb(reader);
    struct reader block = *reader;

    block.failed = !reader_skip(reader, size);
    block.end = reader->at;
    return block;
}
