/* See sent_codes.h. */
#include "languages/python/frames/sent_codes.h"

#include <stdlib.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/clock.h"
#include "base/memory.h"

enum {
    MAX_RECENT_CODES = PYTHON_MAX_SENT_CODES / 2,
    MAX_RECENT_BYTES = 32 << 20,
    MAX_WAITS = 100, /* of a millisecond, for pieces that are queued behind an unfinished one */
};

struct sent_code {
    struct python_code code;
    bool is_whole;
};

/* Two threads may send the same code at once, so a piece that is not the next one is a repeat. */
static int receive(void *context, void *bytes, size_t size)
{
    struct sent_codes *codes = context;
    const struct python_piece *piece = bytes;
    void **known = table_put(&codes->recent, &piece->key, sizeof(piece->key));
    struct sent_code *sent = *known ? *known : (*known = memory_alloc(sizeof(*sent)));
    struct text *part = &sent->code.parts[piece->part];

    if (piece->offset == part->length) {
        text_append(part, piece->words, size - offsetof(struct python_piece, words));
        codes->recent_bytes += size;
    }
    sent->code.widths[piece->part] = piece->whole.width;
    sent->code.minor = piece->minor;
    sent->code.first_line = piece->first_line;
    sent->is_whole |= piece->part == PYTHON_PARTS - 1 && part->length == piece->whole.size;
    return 0;
}

bool sent_codes_open(struct sent_codes *codes, const struct stack_maps *maps, struct error *error)
{
    if (codes->pieces)
        return true;

    int fd = maps->descriptor(maps->context, "python_pieces", error);

    if (fd < 0 ||
        (codes->sent_fd = maps->descriptor(maps->context, "python_codes_sent", error)) < 0)
        return false;
    codes->pieces = ring_buffer__new(fd, receive, codes, NULL);
    return codes->pieces || error_set_errno(error, "cannot map the buffer for its names");
}

static void close_table(struct table *table)
{
    table_for_each(entry, table) {
        python_code_close(&((struct sent_code *)entry->value)->code);
        free(entry->value);
    }
    table_close(table);
}

void sent_codes_close(struct sent_codes *codes)
{
    ring_buffer__free(codes->pieces);
    close_table(&codes->recent);
    close_table(&codes->older);
}

/* Codes are kept for one more round, for the stacks that are already on their way. */
void sent_codes_refresh(struct sent_codes *codes)
{
    if (codes->pieces)
        ring_buffer__consume(codes->pieces);
    if (codes->recent.count < MAX_RECENT_CODES && codes->recent_bytes < MAX_RECENT_BYTES)
        return;
    table_for_each(entry, &codes->recent)
        bpf_map_delete_elem(codes->sent_fd, entry->key);
    close_table(&codes->older);
    codes->older = codes->recent;
    codes->recent = (struct table){0};
    codes->recent_bytes = 0;
}

static const struct python_code *find_whole(const struct table *table, uint64_t key)
{
    const struct sent_code *sent = table_get(table, &key, sizeof(key));

    return sent && sent->is_whole ? &sent->code : NULL;
}

const struct python_code *sent_codes_find(struct sent_codes *codes, uint64_t key)
{
    const struct python_code *code = find_whole(&codes->recent, key);
    uint8_t unused;

    if (!code)
        code = find_whole(&codes->older, key);
    for (unsigned waits = 0; !code && codes->pieces; waits++) {
        ring_buffer__consume(codes->pieces);
        code = find_whole(&codes->recent, key);
        if (code || bpf_map_lookup_elem(codes->sent_fd, &key, &unused) != 0)
            break;
        if (waits == MAX_WAITS)
            bpf_map_delete_elem(codes->sent_fd, &key);
        clock_sleep_ns(NS_PER_MS);
    }
    return code;
}
