/*
 * Makes one key of all paths or queries that differ only in their data, a character at a time. D's
 * foldpath() and foldsql() and the agents share it, so their keys are the same.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define FOLD_STEP static inline __attribute__((always_inline))

enum fold {
    FOLD_NONE,
    FOLD_PATH,
    FOLD_SQL,
};

/* It starts as zeros. */
struct folding {
    uint64_t
        at; /* where the next piece goes. A step may move it back, and the caller moves it on */
    uint64_t end;
    uint64_t last;
    uint64_t detail;
};

/* What a step writes: `count` characters, the lowest first. */
struct fold_piece {
    uint64_t word;
    uint64_t count;
};

enum {
    FOLD_SHORTEST_HEX_ID = 8,
};

/* What the segment of a path holds so far. */
enum {
    FOLD_HAS_OTHER = 4,
    FOLD_HAS_HEX = FOLD_HAS_OTHER >> 1,
    FOLD_HAS_DIGIT = FOLD_HAS_OTHER >> 2,
    FOLD_IS_QUERY = 8,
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

FOLD_STEP bool fold_is_digit(uint64_t letter)
{
    return letter - '0' < 10;
}

FOLD_STEP uint64_t fold_alphabet_place(uint64_t letter)
{
    return (letter | ('a' ^ 'A')) - 'a';
}

/* It needs the path's NUL too. `end` is where the segment began, and `detail` what it holds. */
FOLD_STEP struct fold_piece fold_path_step(struct folding *state, uint64_t next)
{
    struct fold_piece piece = {next, 1};

    if (next != '/' && next != '?' && next != '\0') {
        /* No branch, as none on a path's characters can be predicted. */
        uint64_t is_hex = (fold_alphabet_place(next) < 6) | (next == '-');

        state->detail |= FOLD_HAS_OTHER >> (2 * fold_is_digit(next) + is_hex);
        return piece;
    }
    if (state->detail == FOLD_HAS_DIGIT || (state->detail == (FOLD_HAS_DIGIT | FOLD_HAS_HEX) &&
                                            state->at - state->end >= FOLD_SHORTEST_HEX_ID)) {
        state->at = state->end;
        piece = (struct fold_piece){'{' | 'n' << 8 | '}' << 16 | next << 24, 4};
    }
    state->detail = next == '?' ? FOLD_IS_QUERY : state->detail & FOLD_IS_QUERY;
    state->end = state->at + piece.count;
    return piece;
}

/*
 * `last` is the last character that was not a blank. In a list that holds only placeholders so
 * far, `end` is where the first ends; else it is 0.
 */
FOLD_STEP struct fold_piece fold_sql_token(struct folding *state, uint64_t next)
{
    enum sql_state before = state->detail;
    bool is_word = fold_is_digit(next) || fold_alphabet_place(next) < 26 || next == '_' ||
                   next == '$' || next >= 0x80;
    uint64_t blanks = before == SQL_SPACE && state->at > 0;

    if (before == SQL_NUMBER && (is_word || next == '.'))
        return (struct fold_piece){0};
    if (next <= ' ') {
        state->detail = SQL_SPACE;
        return (struct fold_piece){0};
    }
    if (next == '\'' || next == '?' || (fold_is_digit(next) && before != SQL_WORD)) {
        state->detail = next == '?' ? SQL_PLAIN : next == '\'' ? SQL_STRING : SQL_NUMBER;
        if (state->end) {
            state->at = state->end;
            state->last = '?';
            return (struct fold_piece){',' | ' ' << 8 | '.' << 16 | '.' << 24 | (uint64_t)'.' << 32,
                                       5};
        }
        state->end = state->last == '(' ? state->at + blanks + 1 : 0;
        next = '?';
    } else {
        state->detail = is_word                      ? SQL_WORD
                        : next == '"' || next == '`' ? SQL_QUOTED_NAME
                                                     : SQL_PLAIN;
        state->end = next == ',' ? state->end : 0;
    }
    state->last = next;
    return (struct fold_piece){blanks ? ' ' | next << 8 : next, blanks + 1};
}

/* `detail` is an enum sql_state. */
FOLD_STEP struct fold_piece fold_sql_step(struct folding *state, uint64_t next)
{
    if (state->detail == SQL_STRING) {
        state->detail = next == '\'' ? SQL_STRING_END : next == '\\' ? SQL_ESCAPE : SQL_STRING;
    } else if (state->detail == SQL_ESCAPE || (state->detail == SQL_STRING_END && next == '\'')) {
        state->detail = SQL_STRING;
    } else if (state->detail == SQL_QUOTED_NAME) {
        state->detail = next == state->last ? SQL_PLAIN : SQL_QUOTED_NAME;
        return (struct fold_piece){next, 1};
    } else {
        return fold_sql_token(state, next);
    }
    return (struct fold_piece){0};
}
