/*
 * A heap is a ring of aligned chunks, and a list of huge blocks. A chunk's first page has room for
 * the heap's record, whose size varies, then a bit for each page in use, then a word for each page.
 * The record is in the main chunk, where what never varies shows the places of the rest.
 */
#include "languages/php/heap/holders/blocks.h"

#include "base/table.h"

enum {
    PAGE_BYTES = 4096,
    CHUNK_PAGES = 512,
    CHUNK_BYTES = CHUNK_PAGES * PAGE_BYTES,
    CHUNK_NEXT = 8,
    CHUNK_HEAP_RECORD = 64,
    BINS = 30,
    LARGEST_RECORD_BYTES = 1024,
    RUN_PAGES_MASK = 0x3ff,
    RUN_BIN_MASK = 0x1f,
};

#define RUN_IS_LARGE 0x40000000U
#define RUN_IS_SMALL 0x80000000U
#define ADDRESS_LIMIT (UINT64_C(1) << 56)

struct page_maps {
    uint64_t in_use[CHUNK_PAGES / 64];
    uint32_t runs[CHUNK_PAGES];
};

struct huge_entry {
    uint64_t start;
    uint64_t bytes;
    uint64_t next;
};

static const struct {
    uint16_t block_bytes;
    uint8_t pages;
} bins[BINS] = {
    {8, 1},    {16, 1},   {24, 1},   {32, 1},   {40, 1},   {48, 1},   {56, 1},  {64, 1},
    {80, 1},   {96, 1},   {112, 1},  {128, 1},  {160, 1},  {192, 1},  {224, 1}, {256, 1},
    {320, 5},  {384, 3},  {448, 1},  {512, 1},  {640, 5},  {768, 3},  {896, 2}, {1024, 2},
    {1280, 5}, {1536, 3}, {1792, 7}, {2048, 4}, {2560, 5}, {3072, 3},
};

static void add_chunk(struct php_blocks *blocks, const struct page_maps *maps, uint64_t chunk)
{
    for (uint64_t page = 1, pages; page < CHUNK_PAGES; page += MAX(pages, 1)) {
        uint32_t kind = maps->runs[page] & (RUN_IS_LARGE | RUN_IS_SMALL);
        uint32_t bin = maps->runs[page] & RUN_BIN_MASK;
        bool is_bin = kind == RUN_IS_SMALL && bin < BINS;

        pages = is_bin ? bins[bin].pages : maps->runs[page] & RUN_PAGES_MASK;
        if (!(maps->in_use[page / 64] >> page % 64 & 1) || (!is_bin && kind != RUN_IS_LARGE) ||
            page + pages > CHUNK_PAGES)
            pages = 0;
        if (pages == 0)
            continue;

        uint64_t block_bytes = is_bin ? bins[bin].block_bytes : pages * PAGE_BYTES;

        vector_push(&blocks->runs,
                    {chunk + page * PAGE_BYTES, block_bytes, pages * PAGE_BYTES / block_bytes});
    }
}

static bool is_new(struct table *seen, uint64_t address)
{
    void **mark = table_put(seen, &address, sizeof(address));
    bool was_absent = !*mark;

    *mark = seen;
    return was_absent;
}

/* The offset of the first word from `offset` on with those bits, or 0. */
static uint64_t find_word(struct memory_reader *reader, uint64_t chunk, uint64_t offset,
                          uint64_t mask, uint64_t bits)
{
    for (; offset < LARGEST_RECORD_BYTES; offset += sizeof(uint64_t))
        if ((memory_reader_word(reader, chunk + offset) & mask) == bits)
            return offset;
    return 0;
}

static void number_blocks(struct php_blocks *blocks)
{
    vector_sort(&blocks->runs, vector_compare_first_words);
    vector_for_each(run, &blocks->runs) {
        run->first = blocks->count;
        blocks->count += run->count;
        blocks->bytes += run->count * run->block_bytes;
    }
    blocks->latest = blocks->runs.items;
}

bool php_blocks_open(struct php_blocks *blocks, struct memory_reader *reader, uint64_t member)
{
    uint64_t heap = memory_reader_word(reader, member - member % CHUNK_BYTES);
    uint64_t first = heap - CHUNK_HEAP_RECORD;
    struct table seen = {0};
    struct page_maps maps;
    struct huge_entry huge;

    *blocks = (struct php_blocks){0};
    if (first % CHUNK_BYTES != 0 || memory_reader_word(reader, first) != heap)
        return false;

    /* The pointer to the main chunk follows the huge list. */
    uint64_t anchor = find_word(reader, first, CHUNK_HEAP_RECORD, UINT64_MAX, first);
    /* The first run is always that one page. */
    uint64_t runs = find_word(reader, first, anchor, UINT32_MAX, RUN_IS_LARGE | 1);

    if (!anchor || !runs)
        return false;
    blocks->record = heap;
    blocks->huge_list = first + anchor - sizeof(uint64_t);
    for (uint64_t chunk = first; chunk % CHUNK_BYTES == 0 &&
                                 memory_reader_word(reader, chunk) == heap && is_new(&seen, chunk);
         chunk = memory_reader_word(reader, chunk + CHUNK_NEXT)) {
        memory_reader_read(reader, chunk + runs - offsetof(struct page_maps, runs), &maps,
                           sizeof(maps));
        add_chunk(blocks, &maps, chunk);
    }
    for (uint64_t entry = memory_reader_word(reader, blocks->huge_list);
         entry && is_new(&seen, entry); entry = huge.next) {
        memory_reader_read(reader, entry, &huge, sizeof(huge));
        if (huge.bytes > 0 && (huge.start | huge.bytes) < ADDRESS_LIMIT)
            vector_push(&blocks->runs, {huge.start, huge.bytes, 1});
    }
    table_close(&seen);
    number_blocks(blocks);
    return blocks->count > 0;
}

/* Of the record's words before the huge list, only the heads of free lists point to blocks. */
void php_blocks_mark_free(struct php_blocks *blocks, struct memory_reader *reader, bool *flags)
{
    for (uint64_t head = blocks->record; head < blocks->huge_list; head += sizeof(uint64_t)) {
        for (uint64_t next = memory_reader_word(reader, head);;
             next = memory_reader_word(reader, next)) {
            struct php_block block = php_block_at(blocks, next);

            if (!block.end || block.start != next || flags[block.number])
                break;
            flags[block.number] = true;
        }
    }
}

static struct php_block block_in(const struct php_run *run, uint64_t index)
{
    uint64_t start = run->start + index * run->block_bytes;

    return index < run->count
               ? (struct php_block){start, start + run->block_bytes, run->first + index}
               : (struct php_block){0};
}

struct php_block php_block_at(struct php_blocks *blocks, uint64_t address)
{
    const struct php_run *run = blocks->latest;

    if (address - run->start >= run->count * run->block_bytes) {
        size_t after = vector_count_up_to(&blocks->runs, start, address);

        if (after == 0)
            return (struct php_block){0};
        run = blocks->latest = &blocks->runs.items[after - 1];
    }
    return block_in(run, (address - run->start) / run->block_bytes);
}

struct php_block php_block_numbered(struct php_blocks *blocks, size_t number)
{
    if (number - blocks->latest->first >= blocks->latest->count)
        blocks->latest = &blocks->runs.items[vector_count_up_to(&blocks->runs, first, number) - 1];
    return block_in(blocks->latest, number - blocks->latest->first);
}

void php_blocks_close(struct php_blocks *blocks)
{
    vector_close(&blocks->runs);
}
