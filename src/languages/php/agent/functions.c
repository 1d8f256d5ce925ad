/*
 * Names functions, matches them with sonde's patterns, and remembers the outcome. PHP reuses
 * addresses from one request to the next, so a function is known by its names' hashes instead.
 */
#include <string.h>

#include "languages/php/abi/glob.h"
#include "languages/php/agent/state.h"

#define CLOSURE_PREFIX "closure-"

enum {
    HASH_SLOTS = 2 * PHP_ANNOUNCEMENT_LIMIT,
    UNMATCHED_LIMIT = PHP_ANNOUNCEMENT_LIMIT / 8,
    LINE_DIGITS = 10,
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    do
        hash = mix(hash, (uint8_t)*text);
    while (*text++);
    return hash;
}

static uint64_t mix_string(uint64_t hash, const struct zend_string *string)
{
    return string->hash ? mix(hash, string->hash) : mix_text(hash, string->text);
}

static bool is_closure(const struct zend_function *function)
{
    uint32_t closure = php.layout.closure_flag;
    uint32_t fake = closure << 1;

    return (function->flags & (closure | fake)) == closure && function->type != FUNCTION_BUILT_IN;
}

static uint64_t function_key(const struct zend_function *function)
{
    /* PHP's hash is weak: it takes getB0 for getAQ. The place tells those apart. */
    uint64_t place = function->type == FUNCTION_BUILT_IN ? (uintptr_t)function->name
                                                         : FUNCTION(uint32_t, function, line_start);
    uint64_t key = mix_string(mix(0, place), function->name);

    if (is_closure(function))
        key = mix_string(key, FUNCTION(struct zend_string *, function, filename));
    else if (function->scope)
        key = mix_string(key, function->scope->name);
    return key | 1;
}

/* Copies what fits before `end`, and returns where the NUL is. */
static char *append(char *to, const char *end, const char *text)
{
    while (*text && to + 1 < end)
        *to++ = *text++;
    *to = '\0';
    return to;
}

/* "closure-Repo.php-12": braces can't be written in a probe description. */
static void name_closure(const struct zend_function *function, char out[PHP_FUNCTION_BYTES])
{
    const char *end = out + PHP_FUNCTION_BYTES;
    const char *file = FUNCTION(struct zend_string *, function, filename)->text;
    char suffix[LINE_DIGITS + 2] = {0};
    char *digit = suffix + LINE_DIGITS + 1;
    uint32_t line = FUNCTION(uint32_t, function, line_start);

    for (const char *at = file; *at; at++)
        if (*at == '/')
            file = at + 1;
    do
        *--digit = (char)('0' + line % 10);
    while ((line /= 10) != 0);
    *--digit = '-';
    append(append(append(out, end, CLOSURE_PREFIX), end - sizeof(suffix), file), end, digit);
}

/* An anonymous class's name has a NUL after "@anonymous". */
struct full_name {
    const char *class;
    const char *function;
    char closure[PHP_FUNCTION_BYTES];
};

static void name_function(const struct zend_function *function, struct full_name *name)
{
    name->class = function->scope ? function->scope->name->text : "";
    name->function = function->name->text;
    if (is_closure(function)) {
        name_closure(function, name->closure);
        name->class = "";
        name->function = name->closure;
    }
}

bool functions_match(const struct session *session, const char *class, const char *function)
{
    for (uint32_t i = 0; i < session->pattern_count; i++) {
        const struct php_name *pattern = &session->channel->patterns[i];

        if (php_glob_matches(pattern->function, function) &&
            (!class || php_glob_matches(pattern->class, class)))
            return true;
    }
    return false;
}

bool functions_may_match_in(const struct session *session, const struct zend_class *class)
{
    if (session->announces_everything || (class->flags & CLASS_IS_TRAIT))
        return true;

    /* A closure in it has no class. */
    for (uint32_t i = 0; i < session->pattern_count; i++)
        if (php_glob_matches(session->channel->patterns[i].class, class->name->text) ||
            php_glob_matches(session->channel->patterns[i].class, ""))
            return true;
    return false;
}

static uint32_t describe(const struct zend_function *function)
{
    if (function->type == FUNCTION_BUILT_IN) {
        bool is_frameless = php.layout.frameless_function_infos &&
                            FUNCTION(void *, function, frameless_function_infos);

        return PHP_IS_BUILT_IN | (is_frameless ? PHP_IS_FRAMELESS : 0);
    }
    if (function->flags & FUNCTION_IS_GENERATOR)
        return PHP_IS_GENERATOR;

    const struct zend_opline *first = oplines_first_opline(function);

    return first && first->opcode == OPCODE_RETURN && first->operand1_type == OPERAND_CONSTANT
               ? PHP_RETURNS_A_CONSTANT
               : 0;
}

/* Two processes may announce one name at once. sonde then gives both the same answer. */
static struct php_announcement *announce(struct session *session, const struct full_name *name,
                                         uint32_t traits)
{
    struct php_channel *channel = session->channel;
    uint64_t hash = mix_text(mix_text(traits, name->class), name->function);
    uint32_t slot = hash % HASH_SLOTS;

    for (uint32_t tries = 0; tries < HASH_SLOTS; tries++, slot = (slot + 1) % HASH_SLOTS) {
        uint32_t index = __atomic_load_n(&channel->by_hash[slot], __ATOMIC_ACQUIRE) - 1;

        if (index >= PHP_ANNOUNCEMENT_LIMIT)
            break;
        if (channel->announcements[index].hash == hash)
            return &channel->announcements[index];
    }

    uint32_t index = PHP_ANNOUNCEMENT_LIMIT;

    if (channel->announcement_count < PHP_ANNOUNCEMENT_LIMIT)
        index = __atomic_fetch_add(&channel->announcement_count, 1, __ATOMIC_RELAXED);
    if (index >= PHP_ANNOUNCEMENT_LIMIT) {
        timing_add(&channel->unannounced_functions, 1);
        return NULL;
    }

    struct php_announcement *announcement = &channel->announcements[index];
    struct php_name *copy = &announcement->name;

    announcement->hash = hash;
    announcement->traits = traits;
    append(copy->class, copy->class + sizeof(copy->class), name->class);
    append(copy->function, copy->function + sizeof(copy->function), name->function);
    __atomic_store_n(&announcement->is_written, true, __ATOMIC_RELEASE);
    __atomic_store_n(&channel->by_hash[slot], index + 1, __ATOMIC_RELEASE);
    session->has_news |= !(traits & PHP_IS_UNMATCHED);
    return announcement;
}

void functions_forget(struct session *session)
{
    if (session->known_function_count > 0)
        memset(session->memory->functions, 0, sizeof(session->memory->functions));
    session->known_function_count = 0;
}

static struct php_announcement *learn(struct session *session, const struct zend_function *function,
                                      struct known_function *known, uint64_t key)
{
    struct php_announcement *announcement = NULL;
    struct full_name name;

    name_function(function, &name);
    if (functions_match(session, name.class, name.function))
        announcement = announce(session, &name, describe(function));
    *known = (struct known_function){key, announcement};
    if (++session->known_function_count > KNOWN_FUNCTION_SLOTS / 4 * 3)
        functions_forget(session);
    return announcement;
}

static struct php_announcement *look_up(struct session *session,
                                        const struct zend_function *function)
{
    struct known_function *functions = session->memory->functions;
    uint64_t key = function_key(function);
    size_t slot = (key >> 1) % KNOWN_FUNCTION_SLOTS;

    for (; functions[slot].key != key; slot = (slot + 1) % KNOWN_FUNCTION_SLOTS)
        if (functions[slot].key == 0)
            return learn(session, function, &functions[slot], key);
    return functions[slot].announcement;
}

bool functions_consider(struct session *session, const struct zend_function *function)
{
    struct full_name name;

    if (session->pattern_count == 0)
        return false;
    name_function(function, &name);

    /* A trait's method runs as that of a class that uses the trait, which is yet to be seen. */
    if (function->scope && (function->scope->flags & CLASS_IS_TRAIT) &&
        functions_match(session, NULL, name.function))
        return true;
    if (functions_match(session, name.class, name.function))
        return look_up(session, function) != NULL;
    if (session->announces_everything && function->type != FUNCTION_BUILT_IN &&
        session->channel->announcement_count < UNMATCHED_LIMIT)
        announce(session, &name, describe(function) | PHP_IS_UNMATCHED);
    return false;
}

const struct php_announcement *functions_answer(struct session *session,
                                                const struct zend_function *function)
{
    if (session->pattern_count == 0 || !function->name)
        return NULL;

    struct php_announcement *announcement = look_up(session, function);

    if (!announcement || __atomic_load_n(&announcement->is_answered, __ATOMIC_ACQUIRE) ||
        session_await(session, &announcement->is_answered))
        return announcement;
    timing_add(&session->channel->unanswered_calls, 1);
    return NULL;
}
