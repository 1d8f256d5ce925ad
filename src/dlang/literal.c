/* Integer, character and string literals. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "dlang/lexer.h"

static unsigned digit_value(char digit)
{
    if (isdigit((unsigned char)digit))
        return digit - '0';
    return isxdigit((unsigned char)digit) ? (unsigned)tolower(digit) - 'a' + 10 : 16;
}

/* C's rule: the first type that holds the value, of those that the base and the suffix allow. */
static void choose_type(struct literal *literal, bool is_decimal, bool is_unsigned, bool is_long)
{
    uint64_t value = literal->value;

    literal->size = 4;
    literal->is_signed = !is_unsigned;
    if (!is_long && value <= (is_unsigned ? UINT32_MAX : INT32_MAX))
        return;
    if (!is_long && !is_decimal && value <= UINT32_MAX) {
        literal->is_signed = false;
        return;
    }
    literal->size = 8;
    literal->is_signed = !is_unsigned && value <= INT64_MAX;
}

bool literal_read_number(struct lexer *lexer, struct token *token)
{
    const char *start = lexer->source->text + lexer->offset;
    bool is_hexadecimal = start[0] == '0' && tolower((unsigned char)start[1]) == 'x' &&
                          isxdigit((unsigned char)start[2]);
    unsigned base = is_hexadecimal ? 16 : *start == '0' ? 8 : 10;
    const char *at = start + (is_hexadecimal ? 2 : 0);
    bool overflows = false;
    uint64_t value = 0;

    for (; digit_value(*at) < MAX(base, 10); at++) {
        if (digit_value(*at) >= base)
            return place_error(token->place, lexer->error, "D_INT_DIGIT",
                               "a constant that starts with 0 is octal, and cannot hold %c", *at);
        overflows |= __builtin_mul_overflow(value, base, &value);
        overflows |= __builtin_add_overflow(value, digit_value(*at), &value);
    }
    if (*at == '.' || (tolower((unsigned char)*at) == 'e' && isdigit((unsigned char)at[1])))
        return place_error(token->place, lexer->error, "D_SYNTAX",
                           "D has no floating-point constants");
    if (overflows)
        return place_error(token->place, lexer->error, "D_INT_OFLOW",
                           "this constant does not fit in 64 bits");

    unsigned unsigned_marks = 0;
    unsigned long_marks = 0;

    for (; *at && strchr("uUlL", *at); at++)
        ++*(tolower(*at) == 'u' ? &unsigned_marks : &long_marks);
    if (unsigned_marks > 1 || long_marks > 2 || lexer_is_name_character(*at))
        return place_error(token->place, lexer->error, "D_SYNTAX",
                           "this constant has a suffix other than U, L and LL");
    token->kind = TOKEN_INTEGER;
    token->literal.value = (int64_t)value;
    choose_type(&token->literal, base == 10, unsigned_marks, long_marks);
    lexer->offset += at - start;
    return true;
}

/* `at` is just after a backslash. Returns what follows the escape. */
static const char *read_escape(const char *at, bool is_string, struct text *out)
{
    static const char letters[] = "abfnrtv\\\"'?";
    static const char meanings[] = "\a\b\f\n\r\t\v\\\"'?";
    /* DTrace's strings know neither \' nor \?, and commands for system() rely on it. */
    const char *letter = is_string && (*at == '\'' || *at == '?') ? NULL : strchr(letters, *at);
    unsigned value = 0;

    if (*at == '\n')
        return at + 1;
    if (letter) {
        value = (unsigned char)meanings[letter - letters];
        at++;
    } else if (digit_value(*at) < 8) {
        for (int i = 0; i < 3 && digit_value(*at) < 8; i++)
            value = value * 8 + digit_value(*at++);
    } else if (*at == 'x' && digit_value(at[1]) < 16) {
        for (at++; digit_value(*at) < 16; at++)
            value = value * 16 + digit_value(*at);
    } else {
        value = '\\'; /* as in DTrace, an unknown escape stays as it is */
    }

    char byte = (char)value;

    text_append(out, &byte, 1);
    return at;
}

static bool make_character(struct lexer *lexer, const struct text *bytes, struct token *token)
{
    uint64_t value = 0;

    if (bytes->length == 0)
        return place_error(token->place, lexer->error, "D_CHR_NULL",
                           "this character constant is empty");
    if (bytes->length > sizeof(value)) {
        place_error(token->place, lexer->error, "D_CHR_OFLOW",
                    "this character constant is longer than 8 bytes");
        return error_fix(lexer->error, "a string is written in double quotes");
    }
    for (size_t i = 0; i < bytes->length; i++)
        value = value << 8 | (unsigned char)bytes->bytes[i];
    token->kind = TOKEN_INTEGER;
    token->literal.value = (int64_t)value;
    choose_type(&token->literal, false, false, false);
    if (bytes->length == 1)
        token->literal.value = (int64_t)(value ^ 0x80) - 0x80; /* char is signed */
    return true;
}

bool literal_read_quoted(struct lexer *lexer, struct token *token)
{
    const char *start = lexer->source->text + lexer->offset;
    const char *at = start + 1;
    bool is_string = *start == '"';
    struct text bytes = {0};
    bool ok = true;

    while (*at && *at != '\n' && *at != *start) {
        if (at[0] == '\\' && at[1])
            at = read_escape(at + 1, is_string, &bytes);
        else
            text_append(&bytes, at++, 1);
    }
    if (*at != *start) {
        ok = place_error(token->place, lexer->error, is_string ? "D_STR_NL" : "D_CHR_NL",
                         "this %s has no closing %c on its line",
                         is_string ? "string" : "character constant", *start);
    } else if (is_string) {
        token->kind = TOKEN_STRING;
        token->text = arena_string(&lexer->script->arena, text_string(&bytes));
    } else {
        ok = make_character(lexer, &bytes, token);
    }
    if (ok)
        lexer->offset += at + 1 - start;
    text_close(&bytes);
    return ok;
}
