/* Paths and the methods that use them are written to shared memory before the agent is told. */
#include "languages/java/provider/values.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "abi/timing.h"
#include "dlang/script.h"

static char next_type(const char **descriptor)
{
    const char *start = *descriptor;
    const char *at = start + strspn(start, "[");

    at += *at == 'L' ? strcspn(at, ";") : 0;
    *descriptor = at + (*at != '\0');
    return *start == '[' ? 'L' : *start;
}

static struct java_signature signature_of_method(const struct java_method *method)
{
    struct java_signature signature = {.is_static = method->access & JAVA_ACCESS_STATIC};
    const char *at = method->descriptor + 1;

    for (unsigned i = 0; *at && *at != ')'; i++) {
        char type = next_type(&at);

        if (i < VALUE_MAX_ARGUMENTS)
            signature.parameters[i] = type;
    }
    at += *at == ')';
    signature.result = next_type(&at);
    return signature;
}

enum value_root jvm_values_root(const struct java_probe *probe, unsigned root, struct error *error)
{
    struct java_signature signature = signature_of_method(probe->traced->method);
    unsigned own = java_root(&signature, probe->site, root);
    struct arena arena = {0};

    if (own != JAVA_ROOTS && java_root_type(&signature, own) != 'V')
        return strchr("LFD", java_root_type(&signature, own)) ? ROOT_UNKNOWN : ROOT_INTEGER;
    error_set(error, "the %s probe of %s.%s has no %s", probe->probe.name,
              string_escaped(&arena, probe->probe.module),
              string_escaped(&arena, probe->probe.function),
              root == VALUE_RECEIVER ? "receiver" : arena_format(&arena, "args[%u]", root));
    arena_close(&arena);
    if (probe->site != JAVA_SITE_ENTRY && own == JAVA_ROOTS)
        error_fix(error, "return has the result in args[1], and unwind the exception in args[0]. "
                         "Keep what entry has in a self-> variable.");
    return ROOT_ABSENT;
}

static struct java_values *share(struct jvm *jvm, struct error *error)
{
    return jvm_connect(jvm, error) ? jvm_agent_values(&jvm->agent, error) : NULL;
}

static void add_path(const struct java_probe *probe, unsigned number,
                     const struct script_value *value)
{
    struct traced_method *traced = probe->traced;
    struct jvm *jvm = traced->jvm;

    traced->signature = signature_of_method(traced->method);

    unsigned root = java_root(&traced->signature, probe->site, value->path->root);

    if (!jvm->path_names[number]) {
        jvm->agent.values->paths[number] = *value->path;
        jvm->agent.values->routes[number] =
            (struct java_route){value->path->root, value->path->step_count};
    }
    jvm->path_names[number] = value->name;
    if (root != JAVA_ROOTS)
        traced->roots |= 1U << root;
}

bool jvm_values_use(const struct java_probe *probe, struct error *error)
{
    struct traced_method *traced = probe->traced;
    struct host *host = traced->jvm->host;
    const struct clause *clause;
    uint64_t paths = 0;

    for (size_t i = 0; (clause = host->clause(host, &probe->probe, i)); i++)
        paths |= clause->used_values;
    if (paths == 0)
        return true;

    struct java_values *shared = share(traced->jvm, error);

    if (!shared)
        return false;
    shared->longest_text = type_size(type_string(host->types)) - 1;
    shared->used_paths[traced->interest.number][probe->site] = paths;
    for (; paths; paths &= paths - 1)
        add_path(probe, __builtin_ctzll(paths),
                 &host->script->values.items[__builtin_ctzll(paths)]);
    return jvm_use(traced, JAVA_USE_VALUES, error);
}

static unsigned count_shared_steps(const struct value_path *a, const struct value_path *b)
{
    unsigned count = 0;

    while (count < MIN(a->step_count, b->step_count) &&
           memcmp(&a->steps[count], &b->steps[count], sizeof(*a->steps)) == 0)
        count++;
    return count;
}

/* The agent has a quick way to find these two kinds of key. */
static unsigned quick_root(const struct java_signature *signature, const struct key_rule *key)
{
    if (!key->value || (key->fold != FOLD_PATH && (key->fold != FOLD_NONE || key->length ||
                                                   key->value->path->step_count > 0)))
        return JAVA_ROOTS;

    unsigned root = java_root(signature, JAVA_SITE_ENTRY, key->value->path->root);

    return root != JAVA_ROOTS && java_root_type(signature, root) == 'L' ? root : JAVA_ROOTS;
}

bool jvm_values_time_by(const struct java_probe *entry, const struct key_rule *key,
                        unsigned most_keys, struct error *error)
{
    struct jvm *jvm = entry->traced->jvm;
    struct java_values *shared = share(jvm, error);
    unsigned number = 0;

    if (!shared)
        return false;
    while (jvm->key_rules[number] && jvm->key_rules[number] != key)
        number++;
    if (key->value)
        add_path(entry, java_key_path(number), key->value);
    if (key->length)
        add_path(entry, java_key_path(number) + 1, key->length);
    if (!jvm->key_rules[number]) {
        shared->routes[java_key_path(number)].rule = (struct java_key_rule){
            key->most_bytes, key->fold,
            key->value && key->length ? count_shared_steps(key->value->path, key->length->path) : 0,
            key->length != NULL, key->constant != NULL};
        snprintf(shared->constant_keys[number], VALUE_NAME_BYTES, "%s", key->constant ?: "");
    }
    jvm->key_rules[number] = key;
    entry->traced->interest.key_rule = number;
    shared->keys.limit = jvm->most_keys = MIN(most_keys, (unsigned)TIMING_MAX_KEYS);
    entry->traced->interest.key_root = quick_root(&entry->traced->signature, key);
    return jvm_use(entry->traced, JAVA_USE_KEY | (key->fold != FOLD_NONE ? JAVA_USE_FOLD : 0),
                   error);
}

bool jvm_values_next_key(struct jvm *jvm, struct timed_key *out)
{
    const struct java_values *shared = jvm->agent.values;

    if (jvm->known_keys == jvm->most_keys ||
        jvm->known_keys >= __atomic_load_n(&shared->keys.count, __ATOMIC_ACQUIRE))
        return false;

    struct timing_key key = shared->keys.rows[jvm->known_keys];

    *out = (struct timed_key){&jvm->agent.timing[key.function % JAVA_MAX_TIMED],
                              &jvm->agent.timing[JAVA_NESTED_TIMING - ++jvm->known_keys]};
    memcpy(out->text, key.words, MIN((size_t)key.length, (size_t)TIMING_KEY_BYTES));
    return true;
}

static void report_unknown_keys(const struct jvm *jvm, enum runtime_kind kind, const char *cause)
{
    for (unsigned i = java_key_path(0); i < JAVA_PATHS; i++) {
        uint64_t count = jvm->path_names[i] ? jvm->agent.values->unknown_keys[i][kind] : 0;

        if (count > 0)
            notice(jvm->host->notifier, "%" PRIu64 " value%s could not be read: %s (%s)", count,
                   plural(count), cause, jvm->path_names[i]);
    }
}

void jvm_values_report(struct jvm *jvm, bool is_last)
{
    for (unsigned i = 0; jvm->agent.values && i < JAVA_PATHS; i++) {
        const struct java_complaint *complaint = &jvm->agent.values->complaints[i];
        struct text text = {0};

        if (!jvm->path_names[i] || jvm->has_complained[i] ||
            !__atomic_load_n(&complaint->is_written, __ATOMIC_ACQUIRE))
            continue;
        jvm->has_complained[i] = true;
        text_append_escaped(&text, complaint->text,
                            strnlen(complaint->text, sizeof(complaint->text)));
        notice(jvm->host->notifier, "%s: %s", jvm->path_names[i], text_string(&text));
        text_close(&text);
    }
    if (is_last && jvm->agent.values) {
        report_unknown_keys(jvm, RUNTIME_THROUGH_NULL, "null on the way");
        report_unknown_keys(jvm, RUNTIME_ABSENT, "no such value");
    }
}
