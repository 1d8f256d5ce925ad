/*
 * A code object may die, and another take its address, before sonde hears of a stack. So it is
 * known by a hash of its contents, which are sent the first time. They go through a ring, because a
 * sample's interrupt can't count on allocating many large elements of a map.
 */
#include "languages/python/frames/walk.h"

enum {
    RING_BYTES = 1 << 20,
    MAX_PIECES = (2 * PYTHON_MAX_STRING_BYTES + PYTHON_MAX_LINES_BYTES) / PYTHON_PIECE_BYTES,
    PIECE_WORDS = PYTHON_PIECE_BYTES / sizeof(__u64),
};

DEFINE_MAP(python_pieces, .type = BPF_MAP_TYPE_RINGBUF, .max_entries = RING_BYTES);
DEFINE_MAP(python_codes_sent, .type = BPF_MAP_TYPE_HASH, .key_size = sizeof(__u64),
           .value_size = sizeof(__u8), .max_entries = PYTHON_MAX_SENT_CODES,
           .flags = BPF_F_NO_PREALLOC);

static long hash_word(__u32 index, struct python_piece **piece)
{
    (*piece)->key = stack_mix((*piece)->key, (*piece)->words[at_most(index, PIECE_WORDS)]);
    return 0;
}

/* The first piece and the size stand for the whole. */
ROUTINE python_hash_part(struct workspace *space, __u64 part)
{
    struct python_walk *python = python_walk_of(space);

    if (!python)
        return false;
    part = at_most(part, PYTHON_PARTS - 1);

    struct python_contents *contents = &python->contents[part];
    struct python_piece *piece = &python->piece;

    if (python->hashed[part] == python->reader.parts[part])
        return true;
    python->hashed[part] = 0;
    if (!python_find_contents(&python->reader, part, python->reader.parts[part], contents))
        return false;

    __u64 size = at_most(contents->size, PYTHON_PIECE_BYTES);

    piece->words[size / sizeof(__u64)] = 0;
    if (user_read(piece->words, size, contents->address) != 0)
        return false;
    piece->key = (__u64)contents->width << 32 | contents->size;
    piece->key = stack_mix(piece->key, part);
    bpf_loop(size / sizeof(__u64) + 1, hash_word, &piece, 0);
    python->hashes[part] = piece->key;
    python->hashed[part] = python->reader.parts[part];
    return true;
}

static long send_piece(__u32 index, struct python_walk **context)
{
    struct python_walk *python = *context;
    struct python_piece *piece = &python->piece;

    (void)index;
    piece->whole = python->contents[at_most(piece->part, PYTHON_PARTS - 1)];

    __u64 size = at_most(piece->whole.size - piece->offset, PYTHON_PIECE_BYTES);

    if (user_read(piece->words, size, piece->whole.address + piece->offset) != 0 ||
        bpf_ringbuf_output(&python_pieces, piece, offsetof(struct python_piece, words) + size,
                           BPF_RB_NO_WAKEUP) != 0)
        return 1;
    piece->offset += size;
    if (piece->offset >= piece->whole.size) {
        piece->part++;
        piece->offset = 0;
    }
    return piece->part == PYTHON_PARTS ? 1 : 0;
}

ROUTINE python_send_code(struct workspace *space)
{
    struct python_walk *python = python_walk_of(space);
    struct stack_walk *walk = space ? stack_walk_of(space) : NULL;

    if (!python || !walk)
        return PYTHON_ENTRY_UNKNOWN;

    struct python_piece *piece = &python->piece;

    piece->minor = python->reader.view.layout.minor;
    piece->first_line = (__s32)python->reader.first_line;
    piece->key =
        stack_mix(python->hashes[PYTHON_NAME], (__u64)piece->first_line << 8 | piece->minor);
    piece->key = stack_mix(piece->key, python->hashes[PYTHON_FILE]);
    piece->key = stack_mix(piece->key, python->hashes[PYTHON_LINES]);
    if (bpf_map_lookup_elem(&python_codes_sent, &piece->key))
        return PYTHON_ENTRY_SENT;

    piece->part = piece->offset = 0;
    bpf_loop(MAX_PIECES, send_piece, &python, 0);

    __u64 waiting = bpf_ringbuf_query(&python_pieces, BPF_RB_AVAIL_DATA);

    if (waiting > RING_BYTES / 16)
        walk->is_urgent = true;
    if (piece->part == PYTHON_PARTS) {
        bpf_map_update_elem(&python_codes_sent, &piece->key, &piece->part, BPF_ANY);
        return PYTHON_ENTRY_SENT;
    }
    if (waiting < RING_BYTES - 2 * sizeof(*piece))
        return PYTHON_ENTRY_UNREAD;
    return PYTHON_ENTRY_UNKNOWN;
}
