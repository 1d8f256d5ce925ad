/* PHP, as a program of its own or inside Apache. */
#include "languages/language.h"

#include <string.h>

#include "languages/php/abi/glob.h"
#include "languages/php/frames/frames.h"
#include "languages/php/provider/obstacles.h"
#include "languages/php/questions.h"
#include "languages/php/zend/runtime.h"
#include "languages/php/zend/tables.h"

extern const struct provider php_provider;
extern const struct tracker php_heap_tracker;

static bool recognize(const struct process *process)
{
    return php_runtime_module(process) != NULL;
}

/* It has settings once it is safe to call into. One that sonde can't read is tried, and refused. */
static bool has_started(struct process *process)
{
    struct php_runtime runtime;
    struct error ignored;
    char precision[8];

    return !php_runtime_open(&runtime, process, &ignored) ||
           php_tables_read_setting(&runtime, "precision", precision, sizeof(precision));
}

static void describe(struct process *process, struct arena *arena, struct runtime_facts *out)
{
    struct php_runtime runtime;
    struct error error;

    if (!php_runtime_open(&runtime, process, &error)) {
        out->probes_obstacle = out->stacks_obstacle = arena_string(arena, error.message);
        return;
    }

    /* The number of its API is a date, and there has been a release each year. */
    int years = (int)(runtime.layout->api / 10000) - PHP_API_8_0 / 10000;

    out->version = years < 0 ? "7.4" : arena_format(arena, "8.%d", years);
    if (!php_obstacles_check(&runtime, &error))
        out->probes_obstacle = arena_string(arena, error.message);
}

/* PHP's own "{closure}" has, from 8.4 on, its file or its function, and its line. */
static const char *name_closures(struct arena *arena, const char *typed)
{
    char *place =
        arena_substring(arena, typed, strrchr(typed, '}') ? strrchr(typed, '}') - typed : 0);
    char *line = strrchr(place, ':');

    if (!line)
        return "closure-*";
    *line = '\0';
    return arena_format(arena, "closure-%s-%s",
                        strchr(place, '/') && !strchr(place, '}') ? string_basename(place) : "*",
                        line + 1);
}

/* "Class::method", "Class->method" or a function, with or without "()" and namespaces. */
static void parse_name(const char *typed, const struct process *process, struct arena *arena,
                       struct function_names *out)
{
    const char *start = typed + (typed[0] == '\\');
    const char *name = arena_substring(arena, start, strcspn(start, " ("));
    const char *end = strstr(name, "::") ?: strstr(name, "->");
    bool has_namespace = strchr(typed, '\\') != NULL;
    bool is_likely = process ? recognize(process) : end != NULL;
    const char *lead = process && !has_namespace && !glob_is_pattern(name) ? PHP_ANY_NAMESPACE : "";
    struct function_name reading = {.is_certain = has_namespace};

    if (strstr(typed, "{closure") && (is_likely || has_namespace)) {
        vector_push_in(arena, out, {"", name_closures(arena, strstr(typed, "{closure")), true});
        return;
    }
    if (function_name_has_module(typed) ||
        !(has_namespace || string_starts_with(name, "closure-") ||
          (is_likely && !function_name_separator(typed, ".#"))))
        return;
    if (end) {
        reading.scope = arena_format(arena, "%s%.*s", lead, (int)(end - name), name);
        reading.function = end + strlen("::");
        reading.label = arena_format(arena, "%.*s::%s", (int)(end - name), name, reading.function);
    } else {
        reading.scope = start > typed ? PHP_NO_CLASS : "";
        reading.function = arena_format(arena, "%s%s", lead, name);
        reading.label = name;
    }
    vector_push_in(arena, out, reading);
}

/* Fiber's resume, start, suspend and throw. */
static const char *parks_in(const struct process *process)
{
    return elf_find_export(php_runtime_module(process)->elf, "zend_ce_fiber")
               ? "php$target:Fiber:[rst]*"
               : NULL;
}

/* Composer's packages, and WordPress's own layers. */
static const char *const library_files[] = {
    "*/vendor/*",           "*/wp-includes/*wpdb.php",     "*/wp-includes/wp-db.php",
    "*/wp-includes/*http*", "*/wp-includes/*[Rr]equests*", NULL,
};

const struct language php_language = {
    .name = "php",
    .kind = STACK_PHP,
    .hue = 232,
    .recognize = recognize,
    .describe = describe,
    .has_started = has_started,
    .frames = &php_frame_namer,
    .provider = &php_provider,
    .parse_name = parse_name,
    .separator = "::",
    .sample_probes = "php$target:::",
    .parks_in = parks_in,
    .heap = &php_heap_tracker,
    .request_uri = "php_uri",
    .request_parameter = "php_param",
    .questions = php_questions,
    .question_notes = php_question_notes,
    .library_files = library_files,
};
