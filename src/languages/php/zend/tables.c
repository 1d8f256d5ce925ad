/* See php_tables.h. */
#include "languages/php/zend/tables.h"

#include <strings.h>

#include "base/text.h"

enum {
    BUCKET_LIMIT = 1 << 20,
    NAME_BYTES = 256,
    THREADS_LISTED = 5,
};

struct buckets {
    VECTOR_OF(struct zend_bucket);
};

struct listing {
    const struct php_runtime *runtime;
    bool with_built_ins;
    void (*visit)(void *context, const struct php_listed_function *);
    void *context;
};

static uint64_t read_pointer(const struct process *process, uint64_t address)
{
    uint64_t pointer;

    return process_read(process, address, &pointer, sizeof(pointer)) ? pointer : 0;
}

static bool read_string(const struct process *process, const void *string, char *out, size_t size)
{
    return string &&
           process_read_string(process, (uintptr_t)string + sizeof(struct zend_string), out, size);
}

/* Of an entry that class_alias has made. */
static unsigned alias_type(const struct php_runtime *runtime)
{
    return runtime->layout->pointer_type + 1;
}

/* The entries of a table of pointers. */
static struct buckets read_table(const struct php_runtime *runtime, uint64_t address)
{
    const struct process *process = runtime->process;
    struct buckets buckets = {0};
    struct zend_table table;

    if (!process_read(process, address, &table, sizeof(table)) || table.used == 0 ||
        table.used > BUCKET_LIMIT)
        return buckets;
    buckets.items = calloc(table.used, sizeof(*buckets.items));
    if (!buckets.items || !process_read(process, (uintptr_t)table.buckets, buckets.items,
                                        table.used * sizeof(*buckets.items)))
        return buckets;
    for (size_t i = 0; i < table.used; i++)
        if ((uint8_t)buckets.items[i].value.type_info == runtime->layout->pointer_type ||
            (uint8_t)buckets.items[i].value.type_info == alias_type(runtime))
            buckets.items[buckets.count++] = buckets.items[i];
    return buckets;
}

/* `class` is the name under which PHP has found the table, which class_alias may have given. */
static void visit_functions(const struct listing *listing, uint64_t table, const char *class)
{
    const struct process *process = listing->runtime->process;
    struct buckets buckets = read_table(listing->runtime, table);
    const void *scope = NULL;
    char declarer[NAME_BYTES] = "";

    vector_for_each(bucket, &buckets) {
        struct zend_function function;
        char name[NAME_BYTES];

        if (!process_read(process, (uintptr_t)bucket->value.pointer, &function, sizeof(function)) ||
            (function.flags & listing->runtime->layout->closure_flag) || !function.scope != !*class)
            continue;
        if (function.scope != scope &&
            !read_string(process,
                         (void *)read_pointer(process, (uintptr_t)function.scope +
                                                           offsetof(struct zend_class, name)),
                         declarer, sizeof(declarer)))
            break;
        scope = function.scope;

        struct php_listed_function listed = {declarer, name, function.type == FUNCTION_BUILT_IN};

        listed.is_generator = !listed.is_built_in && (function.flags & FUNCTION_IS_GENERATOR);
        if (strcasecmp(class, declarer) != 0)
            listed.called_class = class;
        if ((listing->with_built_ins || !listed.is_built_in || listed.called_class) &&
            read_string(process, function.name, name, sizeof(name)))
            listing->visit(listing->context, &listed);
    }
    vector_close(&buckets);
}

static void visit_thread(struct listing listing, uint64_t globals)
{
    const struct php_runtime *runtime = listing.runtime;
    const struct process *process = runtime->process;
    struct buckets classes =
        read_table(runtime, read_pointer(process, globals + ZEND_COMPILER_CLASS_TABLE));

    visit_functions(&listing, read_pointer(process, globals + ZEND_COMPILER_FUNCTION_TABLE), "");
    vector_for_each(bucket, &classes) {
        uint64_t address = (uintptr_t)bucket->value.pointer;
        struct zend_class class;
        char name[NAME_BYTES];

        if (process_read(process, address, &class, sizeof(class)) &&
            (listing.with_built_ins || class.type != FUNCTION_BUILT_IN) &&
            !(class.flags & CLASS_IS_TRAIT) &&
            read_string(process,
                        (uint8_t)bucket->value.type_info == alias_type(runtime) ? bucket->key
                                                                                : class.name,
                        name, sizeof(name)))
            visit_functions(&listing, address + offsetof(struct zend_class, functions), name);
    }
    vector_close(&classes);
}

void php_tables_visit_functions(const struct php_runtime *runtime, bool with_built_ins,
                                void (*visit)(void *context, const struct php_listed_function *),
                                void *context)
{
    struct php_threads threads = php_runtime_threads(runtime);
    unsigned listed = 0;

    vector_for_each(thread, &threads)
        if (listed == 0 || (listed < THREADS_LISTED && php_tables_thread_is_busy(runtime, thread)))
            visit_thread((struct listing){runtime, listed++ == 0 && with_built_ins, visit, context},
                         thread->compiler);
    vector_close(&threads);
}

bool php_tables_read_setting(const struct php_runtime *runtime, const char *name, char *value,
                             size_t size)
{
    const struct process *process = runtime->process;
    struct buckets settings =
        read_table(runtime, read_pointer(process, php_runtime_globals(runtime).executor +
                                                      runtime->layout->ini_directives));
    bool found = false;

    *value = '\0';
    vector_for_each(setting, &settings) {
        uint64_t entry = (uintptr_t)setting->value.pointer;
        char key[NAME_BYTES];

        found = read_string(process, setting->key, key, sizeof(key)) && string_equals(key, name);
        if (found) {
            read_string(process, (void *)read_pointer(process, entry + ZEND_INI_ENTRY_VALUE), value,
                        size);
            break;
        }
    }
    vector_close(&settings);
    return found;
}

bool php_tables_setting_is_on(const struct php_runtime *runtime, const char *name)
{
    char value[16];

    return php_tables_read_setting(runtime, name, value, sizeof(value)) &&
           (strtol(value, NULL, 10) != 0 || strcasecmp(value, "on") == 0 ||
            strcasecmp(value, "yes") == 0 || strcasecmp(value, "true") == 0);
}

bool php_tables_thread_is_busy(const struct php_runtime *runtime, const struct php_globals *thread)
{
    uint8_t is_active = 0;

    process_read(runtime->process, thread->executor + runtime->layout->active, &is_active,
                 sizeof(is_active));
    return is_active;
}

bool php_tables_request_is_running(const struct php_runtime *runtime)
{
    struct php_threads threads = php_runtime_threads(runtime);
    bool is_running = false;

    vector_for_each(thread, &threads)
        is_running = is_running || php_tables_thread_is_busy(runtime, thread);
    vector_close(&threads);
    return is_running;
}
