/* The languages, and native code as the last of them. */
#include "languages/language.h"

#include <ctype.h>
#include <string.h>

extern const struct provider pid_provider;

#define LANGUAGE_ROW(name, NAME) &name##_language,
const struct language *const languages[] = {FOR_EACH_LANGUAGE(LANGUAGE_ROW)
                                                LANGUAGE_ROW(native, NATIVE) NULL};

const char *languages_request_uri(void)
{
    for_each_language(language)
        if (language->request_uri)
            return language->request_uri;
    return "\"\"";
}

bool languages_expect_requests(const struct process *process, const char *option,
                               struct error *error)
{
    for_each_language(language)
        if ((language->request_uri || language->questions) && language->recognize(process))
            return true;
    error_set(error, "%s means nothing for process %d, whose requests sonde can't see", option,
              process->pid);
    for_each_language(language)
        if (language->request_uri)
            error_fix(error, "Leave it out, or trace a process that runs %s.", language->name);
    return false;
}

void languages_name_program(const struct strings *words, struct arena *arena, struct strings *out)
{
    for_each_language(language)
        if (language->name_program)
            language->name_program(words, arena, out);
}

const char *function_name_separator(const char *typed, const char *characters)
{
    for (size_t at = strcspn(typed, "("); at > 0; at--)
        if (strchr(characters, typed[at - 1]))
            return typed + at - 1;
    return NULL;
}

bool function_name_has_module(const char *typed)
{
    const char *end = typed + strcspn(typed, ":`({");

    return *end == '`' || (*end == ':' && end[1] != ':' && !memmem(typed, end - typed, "[abi", 4));
}

static bool has_program(const struct process *process)
{
    return process->executable != NULL;
}

static void describe_native(struct process *process, struct arena *arena, struct runtime_facts *out)
{
    const char *loader = elf_interpreter(process->executable->elf);

    (void)arena;
    out->version = !loader ? "static" : strstr(loader, "musl") ? "musl" : "glibc";
    if (string_equals(out->version, "musl"))
        out->stacks_obstacle = "musl is built without unwind tables, so a stack may end in it";
}

/* A frame of a stack has an offset and a source file. A class or a namespace stands for all that is
 * in it. */
static void parse_native_name(const char *typed, const struct process *process, struct arena *arena,
                              struct function_names *out)
{
    size_t length = function_name_has_module(typed) ? strcspn(typed, ":`") : 0;
    const char *module = arena_substring(arena, typed, length);
    char *function = arena_string(arena, typed + length + function_name_has_module(typed));
    char *place = strstr(function, "+0x") ?: strstr(function, " (/") ?: strstr(function, " (.");

    if (place)
        *place = '\0';
    vector_push_in(arena, out, {module, function});
    if (process && !strpbrk(function, "(*") &&
        (strstr(function, "::") || isupper((unsigned char)*function)))
        vector_push_in(arena, out,
                       {module, arena_format(arena, "%s::*", function), .is_guess = true});
}

const struct language native_language = {
    .name = "native",
    .kind = STACK_NATIVE,
    .hue = 14,
    .recognize = has_program,
    .describe = describe_native,
    .provider = &pid_provider,
    .parse_name = parse_native_name,
    .separator = ":",
    .sample_probes = "pid$target:::entry",
};
