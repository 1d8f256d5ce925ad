/* Numbers as text. PHP's own printf may call malloc for a float, and so make a system call. */
#include "languages/php/agent/state.h"

enum {
    REAL_DIGITS = 14, /* as `echo` has by default */
    LEAST_PLAIN_EXPONENT = -4,
};

#define LEAST_MANTISSA 1e13L

void texts_put(struct sink *out, const char *text)
{
    while (out->next < out->end && *text)
        *out->next++ = *text++;
}

void texts_put_integer(struct sink *out, int64_t number)
{
    char digits[sizeof("-9223372036854775808")] = {0};
    char *first = digits + sizeof(digits) - 1;
    uint64_t rest = number < 0 ? 0 - (uint64_t)number : (uint64_t)number;

    do
        *--first = (char)('0' + rest % 10);
    while ((rest /= 10) != 0);
    if (number < 0)
        *--first = '-';
    texts_put(out, first);
}

/* The first digits of a positive number, rounded. Returns the power of ten of the first. */
static int find_digits(long double number, char digits[REAL_DIGITS])
{
    struct sink out = {digits, digits + REAL_DIGITS};
    int exponent = REAL_DIGITS - 1;

    for (; number < LEAST_MANTISSA; exponent--)
        number *= 10;
    for (; number + 0.5L >= LEAST_MANTISSA * 10; exponent++)
        number /= 10;
    texts_put_integer(&out, (int64_t)(number + 0.5L));
    return exponent;
}

/* `point` digits come before the decimal point. */
static void put_digits(struct sink *out, const char *digits, int point, int least_decimals)
{
    int count = REAL_DIGITS;

    while (count > point + least_decimals && digits[count - 1] == '0')
        count--;
    for (int i = point > 0 ? 0 : point - 1; i < count; i++) {
        texts_put(out, i == point ? "." : "");
        texts_put(out, (char[]){(char)(i < 0 ? '0' : digits[i]), '\0'});
    }
}

void texts_put_real(struct sink *out, double number)
{
    char digits[REAL_DIGITS] = {0};

    texts_put(out, __builtin_signbit(number) && !__builtin_isnan(number) ? "-" : "");
    if (number == 0 || !__builtin_isfinite(number)) {
        texts_put(out, number == 0 ? "0" : __builtin_isnan(number) ? "NAN" : "INF");
        return;
    }

    int exponent = find_digits(__builtin_fabs(number), digits);

    if (exponent >= LEAST_PLAIN_EXPONENT && exponent < REAL_DIGITS) {
        put_digits(out, digits, exponent + 1, 0);
        return;
    }
    put_digits(out, digits, 1, 1);
    texts_put(out, exponent < 0 ? "E" : "E+");
    texts_put_integer(out, exponent);
}
