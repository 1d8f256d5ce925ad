/* See obstacles.h. */
#include "languages/php/provider/obstacles.h"

#include <strings.h>
#include <sys/mman.h>

#include "languages/php/zend/file.h"
#include "languages/php/zend/tables.h"

enum {
    NAMES_SHOWN = 5,
    TRIGGER_TRACING = 5,
    INLINING_PASS = 1 << 15, /* in opcache.optimization_level */
};

/* What zend_try_compile_special_func replaces, and from which API on. */
static const struct {
    const char *name;
    uint32_t api;
} special_functions[] = {
    {"array_key_exists"},
    {"array_slice"},
    {"boolval"},
    {"call_user_func"},
    {"call_user_func_array"},
    {"chr"},
    {"count"},
    {"defined"},
    {"doubleval"},
    {"floatval"},
    {"func_get_args"},
    {"func_num_args"},
    {"get_called_class"},
    {"get_class"},
    {"gettype"},
    {"in_array"},
    {"intval"},
    {"is_array"},
    {"is_bool"},
    {"is_double"},
    {"is_float"},
    {"is_int"},
    {"is_integer"},
    {"is_long"},
    {"is_null"},
    {"is_object"},
    {"is_resource"},
    {"is_scalar"},
    {"is_string"},
    {"ord"},
    {"sizeof"},
    {"strlen"},
    {"strval"},
    {"assert"},
    {"clone", PHP_API_8_4},
    {"sprintf", PHP_API_8_4},
};

bool php_obstacles_is_cache(const struct mapping *mapping)
{
    return mapping->is_shared && !string_starts_with(mapping->path, "/memfd:sonde-") &&
           (mapping->is_deleted || !*mapping->path || *mapping->path == '[');
}

static bool has_shared_memory(const struct php_runtime *runtime)
{
    vector_for_each(mapping, &runtime->process->mappings)
        if (php_obstacles_is_cache(mapping) && (mapping->protection & PROT_READ))
            return true;
    return false;
}

bool php_obstacles_shares_oplines(const struct php_runtime *runtime)
{
    char value[8];

    /* Whether it is on does not matter: a pool or a request may turn it off for itself alone. */
    return has_shared_memory(runtime) &&
           php_tables_read_setting(runtime, "opcache.enable", value, sizeof(value));
}

enum php_jit php_obstacles_read_jit(const struct php_runtime *runtime)
{
    char mode[16];

    if (!has_shared_memory(runtime) ||
        !php_tables_setting_is_on(runtime, "opcache.jit_buffer_size") ||
        !php_tables_read_setting(runtime, "opcache.jit", mode, sizeof(mode)) ||
        strcasecmp(mode, "disable") == 0)
        return PHP_JIT_NONE;

    long digits = strtol(mode, NULL, 10); /* the last but one says when to compile */

    if (strcasecmp(mode, "function") == 0 || (digits > 1 && digits / 10 % 10 != TRIGGER_TRACING))
        return PHP_JIT_FUNCTIONS;
    return strcasecmp(mode, "tracing") == 0 || php_tables_setting_is_on(runtime, "opcache.jit")
               ? PHP_JIT_TRACES
               : PHP_JIT_OFF;
}

bool php_obstacles_has_sound_traces(const struct php_runtime *runtime)
{
    uint32_t release = php_file_release(runtime->module->elf);

    return release >= 80312 || (release >= 80224 && release < 80300);
}

/* Compiled code is told by its handlers' addresses, which only the usual VM gives away. */
static bool check_jit(const struct php_runtime *runtime, struct error *error)
{
    enum php_jit jit = php_obstacles_read_jit(runtime);

    if (jit == PHP_JIT_NONE || jit == PHP_JIT_OFF ||
        (!runtime->places.thread_table && php_runtime_dispatch(runtime)))
        return true;
    error_set(error, "process %d has PHP's JIT in a %s, where sonde can't see its calls",
              runtime->process->pid,
              runtime->places.thread_table ? "thread-safe build" : "build without GCC's hybrid VM");
    return error_fix(error, "Restart it with opcache.jit=disable. Stacks, and the probes for "
                            "requests, compiling, errors and throwing, work with the JIT.");
}

bool php_obstacles_check(const struct php_runtime *runtime, struct error *error)
{
    pid_t pid = runtime->process->pid;
    char directory[8];

    if (!process_refresh(runtime->process, error))
        return false;
    if (!php_obstacles_shares_oplines(runtime))
        return true;
    if (!check_jit(runtime, error))
        return false;
    if (php_tables_setting_is_on(runtime, "opcache.protect_memory")) {
        error_set(error, "process %d keeps its PHP code read-only, so calls can't be traced", pid);
        return error_fix(error, "Restart it with opcache.protect_memory=0.");
    }
    php_tables_read_setting(runtime, "opcache.file_cache", directory, sizeof(directory));
    if (*directory && !php_tables_setting_is_on(runtime, "opcache.file_cache_only")) {
        error_set(error,
                  "process %d saves shared PHP code to files, where a probe could outlive it", pid);
        return error_fix(error, "Restart it without opcache.file_cache.");
    }
    return true;
}

struct php_build php_obstacles_read_build(const struct php_runtime *runtime)
{
    char level[32];

    return (struct php_build){
        .api = runtime->layout->api,
        .opcache_inlines =
            php_obstacles_shares_oplines(runtime) &&
            php_tables_setting_is_on(runtime, "opcache.enable") &&
            php_tables_read_setting(runtime, "opcache.optimization_level", level, sizeof(level)) &&
            (strtoul(level, NULL, 0) & INLINING_PASS),
    };
}

static bool is_compiled_away(const struct php_build *build, const struct php_function *function)
{
    for (size_t i = 0; !*function->class && i < COUNT_OF(special_functions); i++)
        if (string_equals(function->name, special_functions[i].name))
            return build->api >= special_functions[i].api;
    return function->traits & PHP_IS_FRAMELESS;
}

static bool is_inlined(const struct php_build *build, const struct php_function *function)
{
    return build->opcache_inlines && (function->traits & PHP_RETURNS_A_CONSTANT);
}

static bool is_timed_generator(const struct php_build *build, const struct php_function *function)
{
    (void)build;
    return (function->traits & PHP_IS_GENERATOR) && function->timing != 0;
}

static const struct warning {
    bool (*concerns)(const struct php_build *, const struct php_function *);
    const char *format;
} warnings[] = {
    {is_compiled_away,
     "PHP compiles direct calls of %s into opcodes, which fire no probe; other calls do"},
    {is_inlined, "opcache may replace calls of %s by a constant, and those fire no probe; "
                 "opcache.optimization_level=0x7FFE3FFF keeps them"},
    {is_timed_generator,
     "%s is a generator, so its time is that of making one; the resume and suspend probes "
     "enclose its work"},
};

static void warn(const struct warning *warning, const struct php_build *build,
                 const struct php_catalog *catalog, const struct notifier *notifier)
{
    struct text names = {0};
    size_t count = 0;

    vector_for_each(entry, &catalog->functions) {
        const struct php_function *function = *entry;

        if (function->was_announced && !function->was_reviewed &&
            warning->concerns(build, function) && count++ < NAMES_SHOWN) {
            text_append_string(&names, count > 1 ? ", " : "");
            php_append_name(&names, function->class, function->name);
        }
    }
    if (count > NAMES_SHOWN)
        text_printf(&names, " and %zu more", count - NAMES_SHOWN);
    if (count > 0)
        notice(notifier, warning->format, names.bytes);
    text_close(&names);
}

void php_obstacles_review(const struct php_build *build, struct php_catalog *catalog,
                          const struct notifier *notifier)
{
    for (size_t i = 0; i < COUNT_OF(warnings); i++)
        warn(&warnings[i], build, catalog, notifier);
    vector_for_each(function, &catalog->functions)
        (*function)->was_reviewed = (*function)->was_announced;
}
