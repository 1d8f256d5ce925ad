/*
 * Answers the first questions about a file's symbols from just those that bear on them. Picking
 * these out of a large program takes a hundredth of the time that sorting and indexing all does.
 */
#include "elf/private.h"

#include <string.h>

enum {
    MOST_SELECTIONS = 48, /* by then, the whole table would have been no dearer */
    LINE_BYTES = 64,
};

typedef uint8_t byte_vector __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t word_vector __attribute__((vector_size(16)));

/* Whether any of a line's places has the word's first byte, and its last where that belongs. */
static bool may_start_word(const char *line, const char *word, size_t length)
{
    const uint8_t first = word[0], last = word[length - 1];
    word_vector has_both = {0};

#pragma GCC unroll 4
    for (const char *at = line; at < line + LINE_BYTES; at += sizeof(byte_vector))
        has_both |= (word_vector)((*(const byte_vector *)at == first) &
                                  (*(const byte_vector *)(at + length - 1) == last));
    return has_both[0] | has_both[1];
}

/* As memmem, which is several times slower. */
static const char *find_word(const char *at, const char *end, const char *word, size_t length)
{
    for (; (size_t)(end - at) >= LINE_BYTES + length; at += LINE_BYTES) {
        PREFETCH_AHEAD(at);
        if (!may_start_word(at, word, length))
            continue;
        for (const char *next = at; (next = memchr(next, word[0], at + LINE_BYTES - next)); next++)
            if (next[length - 1] == word[length - 1] && memcmp(next, word, length) == 0)
                return next;
    }
    return memmem(at, end - at, word, length);
}

static void add_hit(struct selection *selection, uint64_t start, uint64_t end)
{
    vector_push(&selection->hits, {start, end});
    for (uint64_t at = start; at < end + SELECTION_FILTER_BYTES; at += SELECTION_FILTER_BYTES)
        selection->may_hit[selection_filter_index(at)] = true;
}

/* A hit is a whole string, as a name may be the tail of another. */
void selection_search(struct selection *selection, const Elf_Data *strings)
{
    const char *bytes = strings ? strings->d_buf : NULL;
    size_t length = selection->word ? strlen(selection->word) : 0;

    selection->hits.count = 0;
    memset(selection->may_hit, 0, sizeof(selection->may_hit));
    if (!bytes || length == 0)
        return;
    for (const char *at = bytes, *end = bytes + strings->d_size, *hit;
         (hit = find_word(at, end, selection->word, length));) {
        const char *before = memrchr(at, '\0', hit - at);

        at = memchr(hit, '\0', end - hit) ?: end;
        add_hit(selection, before ? before + 1 - bytes : 0, at - bytes);
    }
}

static struct symbol_table *select_symbols(struct elf_file *elf, struct selection wanted)
{
    struct selection *selection;

    elf_take_download(elf);
    if (elf->symbols.is_loaded || elf_runtime_tables(elf).reader)
        return elf_lend_symbols(elf);
    vector_for_each(each, &elf->selections) {
        selection = *each;
        if (!selection->is_outdated &&
            (wanted.word ? selection->word && strstr(wanted.word, selection->word)
                         : !selection->word && selection->address == wanted.address))
            return &selection->table;
    }
    if (elf->selections.count == MOST_SELECTIONS || (wanted.word && !*wanted.word))
        return elf_lend_symbols(elf);
    selection = arena_copy(&elf->arena, &wanted, sizeof(wanted));
    selection->word = wanted.word ? arena_string(&elf->arena, wanted.word) : NULL;
    elf_fill_symbols(elf, &selection->table, selection);
    vector_close(&selection->hits);
    vector_push(&elf->selections, selection);
    return &selection->table;
}

struct symbol_table *elf_select_by_word(struct elf_file *elf, const char *word)
{
    return select_symbols(elf, (struct selection){word});
}

struct symbols elf_symbols_with(struct elf_file *elf, const char *word)
{
    const struct symbol_table *table = elf_select_by_word(elf, word);

    return (struct symbols){table->items, table->count};
}

struct symbols elf_symbols_around(struct elf_file *elf, uint64_t address)
{
    struct elf_range function;
    bool is_in_function = !elf->symbols.is_loaded && elf_function_range_at(elf, address, &function);
    const struct symbol_table *table = select_symbols(
        elf, (struct selection){NULL, address, is_in_function ? function.start : address});

    return (struct symbols){table->items, table->count};
}

void elf_close_selections(struct elf_file *elf)
{
    vector_for_each(selection, &elf->selections)
        elf_close_symbols(&(*selection)->table);
    vector_close(&elf->selections);
}
