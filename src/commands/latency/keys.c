/* The keys that an agent can make without a script: those of --by and of the ready questions. */
#include <string.h>

#include "commands/latency/latency.h"

#define CUT_START "substr("
#define CUT_MIDDLE ", 0, "

static const struct script_value *parse_value(struct arena *arena, const char *text, size_t length)
{
    struct script_value *value = ARENA_NEW(arena, struct script_value);
    struct value_path *path = ARENA_NEW(arena, struct value_path);

    *value = (struct script_value){arena_substring(arena, text, length), path};
    return terms_parse_path(value->name, path) ? value : NULL;
}

/* PATH, "TEXT" or substr(PATH, 0, PATH), where both paths have one root. */
static bool parse_rule(struct arena *arena, const char *text, struct key_rule *out)
{
    size_t length = strlen(text);
    const char *middle = strstr(text, CUT_MIDDLE);

    if (text[0] == '"' && length < VALUE_NAME_BYTES && strcspn(text + 1, "\"\\") + 2 == length &&
        text[length - 1] == '"') {
        out->constant = arena_substring(arena, text + 1, length - 2);
        return true;
    }
    if (!middle || !string_starts_with(text, CUT_START) || text[length - 1] != ')')
        return (out->value = parse_value(arena, text, length));

    const char *first = text + strlen(CUT_START);
    const char *second = middle + strlen(CUT_MIDDLE);

    out->value = parse_value(arena, first, middle - first);
    out->length = parse_value(arena, second, strlen(second) - 1);
    return out->value && out->length && out->value->path->root == out->length->path->root;
}

/* Those of --if and --by, which come before those of --show. */
static size_t count_deciding_terms(const struct latency *latency)
{
    size_t count = 0;

    vector_for_each(term, &latency->terms)
        count += term->use != TERM_SHOW;
    return count;
}

/* NULL if only a script can make it. */
static const struct key_rule *rule_of_row(struct latency *latency, const struct subject *subject)
{
    struct key_rule *rule = ARENA_NEW(&latency->arena, struct key_rule);

    *rule = (struct key_rule){.most_bytes = LATENCY_LONG_STRING_BYTES,
                              .fold = question_kinds[latency->question].agent_fold};
    return rule->fold != FOLD_NONE && !subject->condition && count_deciding_terms(latency) == 0 &&
                   latency->subjects.count <= TIMING_MAX_KEY_RULES &&
                   parse_rule(&latency->arena, subject->asked, rule)
               ? rule
               : NULL;
}

static const struct key_rule *rule_of_term(struct latency *latency)
{
    struct key_rule *rule = ARENA_NEW(&latency->arena, struct key_rule);

    if (count_deciding_terms(latency) != 1 || latency->settings->by.count != 1)
        return NULL;

    const char *text = latency->terms.items[0].text;

    *rule = (struct key_rule){.value = parse_value(&latency->arena, text, strlen(text)),
                              .most_bytes = LATENCY_STRING_BYTES};
    return rule->value ? rule : NULL;
}

bool keys_give_to_agents(struct latency *latency)
{
    const struct key_rule *by = latency->question == QUESTIONS ? rule_of_term(latency) : NULL;
    bool is_possible = timers_are_usable();

    vector_for_each(subject, &latency->subjects) {
        subject->key = subject->asked ? rule_of_row(latency, subject) : by;
        is_possible &= subject->key && subject->language->provider->time_by;
    }
    vector_for_each(subject, &latency->subjects) {
        subject->is_timed_by_agent |= is_possible && !latency_needs_each_call(latency->settings);
        subject->key = is_possible ? subject->key : NULL;
    }
    return latency->has_agent_keys = is_possible;
}

/* Each process keeps to the limit, but several may have different keys, and so may the script. */
const char *keys_admit(struct latency *latency, const char *key)
{
    if (!latency->has_agent_keys)
        return key;
    if (latency->agent_keys.count < latency->settings->most_rows &&
        !string_equals(key, LATENCY_OTHER_ROW))
        *table_put_string(&latency->agent_keys, key) = latency;
    return table_get_string(&latency->agent_keys, key) ? key : LATENCY_OTHER_ROW;
}
