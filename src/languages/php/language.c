/* PHP, as a program of its own or inside Apache. */
#include "languages/language.h"

#include <string.h>

#include "languages/php/frames/frames.h"
#include "languages/php/zend/runtime.h"

extern const struct provider php_provider;

static bool recognize(const struct process *process)
{
    return php_runtime_module(process) != NULL;
}

/* A function, or Class::method. Either may have a namespace, and a backslash in front. */
static bool parse_name(const char *typed, const struct process *process, struct function_name *out)
{
    const char *colon = function_name_separator(typed, ":");
    const char *start = typed + (typed[0] == '\\');
    bool has_namespace = strchr(typed, '\\') != NULL;
    bool is_likely = process ? recognize(process) : colon != NULL;

    if (function_name_has_module(typed) ||
        !(has_namespace || (is_likely && !function_name_separator(typed, ".#"))))
        return false;
    *out = (struct function_name){start, colon ? colon - 1 - start : 0, colon ? colon + 1 : start,
                                  has_namespace};
    return true;
}

/* Fiber's resume, start, suspend and throw. */
static const char *parks_in(const struct process *process)
{
    return elf_find_export(php_runtime_module(process)->elf, "zend_ce_fiber")
               ? "php$target:Fiber:[rst]*"
               : NULL;
}

const struct language php_language = {
    .name = "php",
    .kind = STACK_PHP,
    .hue = 232,
    .recognize = recognize,
    .frames = &php_frame_namer,
    .provider = &php_provider,
    .parse_name = parse_name,
    .separator = "::",
    .sample_probes = "php$target:::",
    .parks_in = parks_in,
    .request_uri = "php_uri",
};
