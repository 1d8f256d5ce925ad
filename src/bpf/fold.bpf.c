/*
 * foldpath(), foldurl() and foldsql(), which make one key of all requests or queries that differ
 * only in their data. Each copies FIRST to SECOND, of which `at` bytes are filled.
 */
#include "bpf/string_work.h"

enum {
    SHORTEST_HEX_ID = 8,
};

/* What the segment of a path holds so far. */
enum {
    HAS_DIGIT = 1,
    HAS_HEX = 2,
    HAS_OTHER = 4,
    IS_QUERY = 8,
};

enum sql_state {
    SQL_PLAIN,
    SQL_SPACE,
    SQL_WORD,
    SQL_NUMBER,
    SQL_STRING,
    SQL_STRING_END, /* unless another quote follows */
    SQL_ESCAPE,
    SQL_QUOTED_NAME,
};

static __always_inline bool is_digit(__u64 letter)
{
    return letter - '0' < 10;
}

static __always_inline __u64 alphabet_place(__u64 letter)
{
    return (letter | ('a' ^ 'A')) - 'a';
}

/* Appends the characters in a word, lowest first. The buffer has room for one past its end. */
static __always_inline void put(struct workspace *space, __u64 word, __u64 count)
{
    struct string_work *work = work_of(space);

    __builtin_memcpy(workspace_bytes(space, buffer_offset(SECOND) + work->at, sizeof(word)), &word,
                     sizeof(word));
    work->at = at_most(work->at + count, STRING_BYTES - 1);
}

/* `end` is where the segment began, and `detail` what it holds. */
static long path_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);
    __u64 next = *byte_at(*space, FIRST, index);

    if (next == '/' || next == '?' || next == '\0') {
        if (work->detail == HAS_DIGIT ||
            (work->detail == (HAS_DIGIT | HAS_HEX) && work->at - work->end >= SHORTEST_HEX_ID)) {
            work->at = work->end;
            put(*space, '{' | 'n' << 8 | '}' << 16, 3);
        }
        work->detail = next == '?' ? IS_QUERY : work->detail & IS_QUERY;
        work->end = work->at + 1;
    } else {
        work->detail |= is_digit(next)                            ? HAS_DIGIT
                        : alphabet_place(next) < 6 || next == '-' ? HAS_HEX
                                                                  : HAS_OTHER;
    }
    put(*space, next, 1);
    return LOOP_ON;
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

/* In a list that holds only placeholders so far, `end` is where the first ends; else it is 0. */
static __always_inline void put_placeholder(struct workspace *space)
{
    struct string_work *work = work_of(space);

    if (work->end) {
        work->at = work->end;
        put(space, ',' | ' ' << 8 | '.' << 16 | '.' << 24 | (__u64)'.' << 32, 5);
        return;
    }
    put(space, '?', 1);
    work->end = work->result == '(' ? work->at : 0;
}

/* `result` is the last character that was not a blank. */
static __always_inline enum sql_state take_token(struct workspace *space, __u64 next,
                                                 enum sql_state state)
{
    struct string_work *work = work_of(space);
    bool is_word =
        is_digit(next) || alphabet_place(next) < 26 || next == '_' || next == '$' || next >= 0x80;

    if (state == SQL_NUMBER && (is_word || next == '.'))
        return SQL_NUMBER;
    if (next <= ' ')
        return SQL_SPACE;
    if (state == SQL_SPACE && work->at > 0)
        put(space, ' ', 1);
    if (next == '\'' || next == '?' || (is_digit(next) && state != SQL_WORD)) {
        put_placeholder(space);
        work->result = '?';
        return next == '?' ? SQL_PLAIN : next == '\'' ? SQL_STRING : SQL_NUMBER;
    }
    put(space, next, 1);
    work->result = next;
    work->end = next == ',' ? work->end : 0;
    return is_word ? SQL_WORD : next == '"' || next == '`' ? SQL_QUOTED_NAME : SQL_PLAIN;
}

static long sql_step(__u64 index, struct workspace **space)
{
    struct string_work *work = work_of(*space);
    __u64 next = *byte_at(*space, FIRST, index);
    enum sql_state state = work->detail;

    if (state == SQL_STRING) {
        state = next == '\'' ? SQL_STRING_END : next == '\\' ? SQL_ESCAPE : SQL_STRING;
    } else if (state == SQL_ESCAPE || (state == SQL_STRING_END && next == '\'')) {
        state = SQL_STRING;
    } else if (state == SQL_QUOTED_NAME) {
        put(*space, next, 1);
        state = next == (__u64)work->result ? SQL_PLAIN : SQL_QUOTED_NAME;
    } else {
        state = take_token(*space, next, state);
    }
    work->detail = state;
    return LOOP_ON;
}

static __always_inline __u64 begin(struct workspace *space, __u64 text)
{
    struct string_work *work = work_of(space);

    work->at = work->end = work->detail = work->result = 0;
    return load_string(space, FIRST, text);
}

static __always_inline __u64 finish(struct workspace *space, __u64 result)
{
    return deliver(space, result, buffer_address(space, SECOND, 0), work_of(space)->at);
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
