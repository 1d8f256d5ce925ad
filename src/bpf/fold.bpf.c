/*
 * foldpath(), foldurl() and foldsql(), which make one key of all requests or queries that differ
 * only in their data. Each copies FIRST to SECOND, of which `at` bytes are filled.
 */
#include "abi/folding.h"
#include "bpf/string_work.h"

/* The buffer has room for a word past its end. */
static __always_inline long put(struct workspace *space, struct fold_piece piece)
{
    struct folding *state = &work_of(space)->folding;
    __u64 at = at_most(state->at, STRING_BYTES - 1);

    __builtin_memcpy(workspace_bytes(space, buffer_offset(SECOND) + at, sizeof(piece.word)),
                     &piece.word, sizeof(piece.word));
    state->at = at_most(at + piece.count, STRING_BYTES - 1);
    return LOOP_ON;
}

static long path_step(__u64 index, struct workspace **space)
{
    return put(*space, fold_path_step(&work_of(*space)->folding, *byte_at(*space, FIRST, index)));
}

static long sql_step(__u64 index, struct workspace **space)
{
    return put(*space, fold_sql_step(&work_of(*space)->folding, *byte_at(*space, FIRST, index)));
}

/* Cuts FIRST at its query. `at` is where its host begins, and `detail` whether that has ended. */
static long url_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);
    __u8 *next = byte_at(*space, FIRST, index);

    if (*next == '?' || *next == '#') {
        *next = '\0';
        return LOOP_STOP;
    }
    if (work->detail)
        return LOOP_ON;
    if (*next == ':' && *byte_at(*space, FIRST, index + 1) == '/' &&
        *byte_at(*space, FIRST, index + 2) == '/')
        work->at = index + 3;
    else if (*next == '@')
        work->at = index + 1;
    else if (*next == '/' && index >= work->at)
        work->detail = true;
    return LOOP_ON;
}

static __always_inline __u64 begin(struct workspace *space, __u64 text)
{
    struct string_work *work = work_of(space);

    work->at = work->detail = 0;
    work->folding = (struct folding){0};
    return load_string(space, FIRST, text);
}

static __always_inline __u64 finish(struct workspace *space, __u64 result)
{
    return deliver(space, result, buffer_address(space, SECOND, 0), work_of(space)->folding.at);
}

ROUTINE fold_path(struct workspace *space, __u64 result, __u64 text)
{
    if (!space)
        return 0;
    FOR_STEPS(begin(space, text) + 1, path_step, space);
    return finish(space, result);
}

ROUTINE fold_url(struct workspace *space, __u64 result, __u64 text)
{
    if (!space)
        return 0;
    FOR_STEPS(begin(space, text), url_step, space);
    return fold_path(
        space, result,
        deliver(space, result, buffer_address(space, FIRST, work_of(space)->at), ~0ULL));
}

ROUTINE fold_sql(struct workspace *space, __u64 result, __u64 text)
{
    if (!space)
        return 0;
    FOR_STEPS(begin(space, text), sql_step, space);
    return finish(space, result);
}
