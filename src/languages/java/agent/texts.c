/* A character is written whole or not at all. */
#include "languages/java/agent/texts.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EACH_BYTE(byte) (UINT64_MAX / 0xff * (byte))

void texts_put(struct sink *out, const char *bytes, size_t length)
{
    if (length > (size_t)(out->end - out->next))
        length = out->end - out->next;
    memcpy(out->next, bytes, length);
    out->next += length;
}

void texts_put_string(struct sink *out, const char *string)
{
    texts_put(out, string, strlen(string));
}

void texts_put_class(struct sink *out, const struct klass *klass)
{
    char name[JAVA_NAME_BYTES];

    java_spell_class(symbol_text(class_name(klass)), symbol_length(class_name(klass)), name);
    texts_put_string(out, name);
}

void texts_put_integer(struct sink *out, int64_t number)
{
    char digits[24];
    char *first = digits + sizeof(digits);
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;

    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0)
        *--first = '-';
    texts_put(out, first, digits + sizeof(digits) - first);
}

/* With no more digits than it takes to tell it from its neighbours, whatever the locale is. */
void texts_put_real(struct sink *out, double number, bool is_float)
{
    char text[40];

    for (int digits = is_float ? FLT_DIG + 1 : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof(text), "%.*g", digits, number);
        if (is_float ? strtof(text, NULL) == (float)number : strtod(text, NULL) == number)
            break;
    }
    if (strchr(text, ','))
        *strchr(text, ',') = '.';
    texts_put_string(out, text);
}

static bool put_character(struct sink *out, uint32_t code)
{
    int extra = code >= 0x10000 ? 3 : code >= 0x800 ? 2 : code >= 0x80 || code == 0;

    if (out->end - out->next <= extra) {
        out->end = out->next;
        return false;
    }
    *out->next++ = (char)(extra ? 0xff80 >> extra | code >> 6 * extra : code);
    while (extra-- > 0)
        *out->next++ = (char)(0x80 | (code >> 6 * extra & 0x3f));
    return true;
}

/* Not 0 if a byte is 0, or above 127. */
static uint64_t not_ascii(uint64_t word)
{
    return (word | (word - EACH_BYTE(1))) & EACH_BYTE(0x80);
}

/* ASCII goes a word at a time. The last word ends with the array, to read nothing beyond it. */
void texts_put_latin1(struct sink *out, const uint8_t *characters, size_t count)
{
    char *next = out->next;
    size_t done = 0;

    if (count > 0 && count <= (size_t)(out->end - next)) {
        size_t last = (count - 1) / sizeof(uint64_t) * sizeof(uint64_t);
        unsigned unused_bits = 8 * (last + sizeof(uint64_t) - count);
        uint64_t word;

        __builtin_memcpy(&word, characters + count - sizeof(word), sizeof(word));
        word >>= unused_bits;
        __builtin_memcpy(next + last, &word, sizeof(word));

        uint64_t others = not_ascii(word) << unused_bits;

        for (size_t at = 0; at < last; at += sizeof(word)) {
            __builtin_memcpy(&word, characters + at, sizeof(word));
            __builtin_memcpy(next + at, &word, sizeof(word));
            others |= not_ascii(word);
        }
        done = others ? 0 : count;
    }
    out->next = next + done;
    while (done < count && put_character(out, characters[done]))
        done++;
}

void texts_put_utf16(struct sink *out, const uint16_t *units, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t code = units[i];

        if (code >> 10 == 0xd800 >> 10 && i + 1 < count && units[i + 1] >> 10 == 0xdc00 >> 10)
            code = 0x10000 + ((code & 0x3ff) << 10 | (units[++i] & 0x3ff));
        if (!put_character(out, code))
            break;
    }
}
