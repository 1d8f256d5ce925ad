/* Turns the operands of USDT notes into locations. Those in Intel's syntax go by way of AT&T's. */
#include <ctype.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "arch/registers.h"
#include "arch/x86_64/register_numbers.h"
#include "base/text.h"

#define TPOFF "@tpoff"

/* In DWARF's order. A register's columns are its 8, 4, 2 and 1 low bytes, and its second byte. */
static const char *const register_names[][5] = {
    {"rax", "eax", "ax", "al", "ah"},
    {"rdx", "edx", "dx", "dl", "dh"},
    {"rcx", "ecx", "cx", "cl", "ch"},
    {"rbx", "ebx", "bx", "bl", "bh"},
    {"rsi", "esi", "si", "sil"},
    {"rdi", "edi", "di", "dil"},
    {"rbp", "ebp", "bp", "bpl"},
    {"rsp", "esp", "sp", "spl"},
    {"r8", "r8d", "r8w", "r8b"},
    {"r9", "r9d", "r9w", "r9b"},
    {"r10", "r10d", "r10w", "r10b"},
    {"r11", "r11d", "r11w", "r11b"},
    {"r12", "r12d", "r12w", "r12b"},
    {"r13", "r13d", "r13w", "r13b"},
    {"r14", "r14d", "r14w", "r14b"},
    {"r15", "r15d", "r15w", "r15b"},
    {"rip", "eip"},
};

enum {
    SECOND_BYTE_COLUMN = 4,
};

struct reader {
    struct arena *arena;
    const char *at;
    const struct operand_symbols *symbols;
    bool saw_symbol;
};

static bool accept(struct reader *reader, char character)
{
    while (*reader->at == ' ')
        reader->at++;
    if (*reader->at != character)
        return false;
    reader->at++;
    return true;
}

static const struct location *register_part(struct arena *arena, int number, size_t column)
{
    const struct location *whole = register_location(arena, number);

    if (column == SECOND_BYTE_COLUMN)
        return location_narrow(
            arena, location_arithmetic(arena, whole, BPF_RSH, location_constant(arena, 8)), 1,
            false);
    return column == 0 ? whole : location_narrow(arena, whole, 8 >> column, false);
}

/* register: NAME, after its '%' */
static const struct location *read_register(struct reader *reader)
{
    size_t length = 0;

    while (isalnum((unsigned char)reader->at[length]))
        length++;
    for (size_t number = 0; number < COUNT_OF(register_names); number++) {
        for (size_t column = 0; column < COUNT_OF(register_names[0]); column++) {
            const char *name = register_names[number][column];

            if (name && strlen(name) == length && memcmp(name, reader->at, length) == 0) {
                reader->at += length;
                return register_part(reader->arena, number, column);
            }
        }
    }
    return NULL;
}

/* term: NUMBER | SYMBOL */
static bool read_term(struct reader *reader, uint64_t *value)
{
    size_t length = strcspn(reader->at, "+-( ");
    int64_t distance;
    char *end;

    if (isdigit((unsigned char)*reader->at)) {
        *value = strtoull(reader->at, &end, 0);
        reader->at = end;
        return true;
    }
    if (reader->symbols && reader->symbols->find_thread_local && length > strlen(TPOFF) &&
        strncasecmp(reader->at + length - strlen(TPOFF), TPOFF, strlen(TPOFF)) == 0) {
        const char *name = arena_substring(reader->arena, reader->at, length - strlen(TPOFF));

        reader->at += length;
        return reader->symbols->find_thread_local(reader->symbols->context, name, (int64_t *)value);
    }
    if (length == 0 || reader->saw_symbol || !reader->symbols ||
        !reader->symbols->find_symbol(reader->symbols->context,
                                      arena_substring(reader->arena, reader->at, length),
                                      &distance))
        return false;
    reader->at += length;
    reader->saw_symbol = true;
    *value = distance;
    return true;
}

/* sum: { ['+' | '-'] term }. A symbol is found from the program counter, which holds the bias. */
static const struct location *read_sum(struct reader *reader)
{
    uint64_t sum = 0;

    while (*reader->at != '\0' && *reader->at != '(') {
        bool is_negative = !accept(reader, '+') && accept(reader, '-');
        uint64_t term;

        if (!read_term(reader, &term))
            return NULL;
        sum += is_negative ? -term : term;
    }
    if (reader->saw_symbol)
        return location_add(reader->arena, register_location(reader->arena, X86_RIP), sum);
    return location_constant(reader->arena, sum);
}

static const struct location *add_register(struct reader *reader, const struct location *address,
                                           bool may_scale)
{
    const struct location *value = accept(reader, '%') ? read_register(reader) : NULL;
    uint64_t scale;

    if (!value)
        return NULL;
    if (may_scale && accept(reader, ',')) {
        if (!read_term(reader, &scale))
            return NULL;
        value = location_arithmetic(reader->arena, value, BPF_MUL,
                                    location_constant(reader->arena, scale));
    }
    return location_arithmetic(reader->arena, address, BPF_ADD, value);
}

/* address: sum [ '(' [register] [',' register [',' NUMBER]] ')' ] */
static const struct location *read_address(struct reader *reader)
{
    const struct location *address = read_sum(reader);

    if (!address || !accept(reader, '('))
        return address;
    if (strcmp(reader->at, "%rip)") == 0) {
        reader->at += strlen(reader->at);
        return reader->saw_symbol ? address : NULL;
    }
    if (*reader->at != ',')
        address = add_register(reader, address, false);
    if (address && accept(reader, ','))
        address = add_register(reader, address, true);
    return address && accept(reader, ')') ? address : NULL;
}

static bool is_register(struct arena *arena, const char *name)
{
    struct reader reader = {arena, name};

    return read_register(&reader) && *reader.at == '\0';
}

/* "DWORD PTR table[rdx+rax*4+8]" is "+table+8(%rdx,%rax,4)". What is not understood stays wrong. */
static const char *from_intel(struct arena *arena, const char *operand)
{
    const char *size_end = strstr(operand, "PTR ") ?: strstr(operand, "ptr ");
    const char *sum = "", *base = "", *index = "";
    char sign = '+';

    if (is_register(arena, operand))
        return arena_format(arena, "%%%s", operand);
    if (string_starts_with(operand, "OFFSET FLAT:"))
        return arena_format(arena, "$%s", operand + strlen("OFFSET FLAT:"));
    if (*operand && !operand[strspn(operand, "-0123456789")])
        return arena_format(arena, "$%s", operand);
    if (strstr(operand, "fs:") && !strstr(strstr(operand, "fs:") + 1, "fs:"))
        return arena_format(
            arena, "%%fs:%s",
            from_intel(arena, arena_format(arena, "[%s", strstr(operand, "fs:") + strlen("fs:"))));
    if (!size_end && !strchr(operand, '['))
        return operand;
    for (const char *at = size_end ? size_end + strlen("PTR ") : operand; *at;) {
        size_t length = strcspn(at, "+-[] ");
        char *term = arena_substring(arena, at, length);
        char *star = strchr(term, '*');

        if (star)
            *star = '\0';
        if (length == 0)
            sign = *at == ' ' ? sign : *at == '-' ? '-' : '+';
        else if (star)
            index = arena_format(arena, ",%%%s,%s", isdigit((unsigned char)*term) ? star + 1 : term,
                                 isdigit((unsigned char)*term) ? term : star + 1);
        else if (!is_register(arena, term))
            sum = arena_format(arena, "%s%c%s", sum, sign, term);
        else if (*base)
            index = arena_format(arena, ",%%%s", term);
        else
            base = arena_format(arena, "%%%s", term);
        at += MAX(length, 1);
    }
    return *base || *index ? arena_format(arena, "%s(%s%s)", sum, base, index) : sum;
}

const struct location *register_operand_location(struct arena *arena, const char *operand,
                                                 unsigned size, bool is_signed,
                                                 const struct operand_symbols *symbols)
{
    struct reader reader = {arena, strpbrk(operand, "%$") ? operand : from_intel(arena, operand),
                            symbols};
    const struct location *value;
    bool is_in_memory = false;

    if (string_starts_with(reader.at, "%fs:") && symbols && symbols->thread_pointer) {
        reader.at += strlen("%fs:");
        value = read_address(&reader);
        value = value ? location_arithmetic(arena, symbols->thread_pointer, BPF_ADD, value) : NULL;
        is_in_memory = true;
    } else if (accept(&reader, '%')) {
        value = read_register(&reader);
    } else if (accept(&reader, '$')) {
        value = read_sum(&reader);
    } else {
        value = *reader.at ? read_address(&reader) : NULL;
        is_in_memory = true;
    }
    if (!value || *reader.at != '\0')
        return NULL;
    if (is_in_memory)
        return location_user(arena, value, 0, size, is_signed);
    return size == 8 ? value : location_narrow(arena, value, size, is_signed);
}
