/*
 * Each member is found as the one offset, of its size and not yet named, that all its witnesses
 * touch. A witness is an exported function, or a member that has always stood beside it. If they
 * leave no offset or several, the file is refused.
 */
#include "languages/php/zend/layout.h"

#include <string.h>

#include "base/text.h"
#include "languages/php/zend/accesses.h"
#include "languages/php/zend/file.h"

enum {
    RESERVED_POINTERS = 6, /* for extensions, at the end of a function */
};

/* With the members that are found only to tell them from those that are wanted. */
struct findings {
    struct php_layout layout;
    uint16_t cache_size;
    uint16_t last_literal;
    uint16_t literals;
};

#define LAYOUT(member) offsetof(struct findings, layout.member)
#define OTHER(member) offsetof(struct findings, member)

struct sighting {
    struct witness witness;
    unsigned kind; /* 0 for a read */
    int distance;  /* from the member to what is touched */
    unsigned size; /* of that, if it differs */
};

enum choice {
    THE_ONLY,
    THE_FIRST, /* that its first witness touches */
    THE_HIGHEST,
};

/* `member`, `beside`, `after` and `before` are offsets in a struct findings, or 0. */
struct rule {
    const char *name;
    size_t member;
    enum zend_struct in;
    unsigned size;
    struct sighting sightings[3];
    size_t beside;
    int distance; /* from `beside` */
    size_t after;
    size_t before;
    enum choice choice;
    uint32_t since; /* the API that brought it */
};

#define EXECUTOR(member, size) #member, LAYOUT(member), IN_EXECUTOR, size
#define FUNCTION(member, size) #member, LAYOUT(member), IN_FUNCTION, size
#define ONLY_TO_EXCLUDE(member, size) #member, OTHER(member), IN_FUNCTION, size

// clang-format off
#define DESTROY {{"destroy_op_array", {IN_FUNCTION}}}
#define PASS_TWO {{"pass_two", {IN_FUNCTION}}}

static const struct rule rules[] = {
    {EXECUTOR(current_execute_data, 8), {{{"zend_is_executing"}}, {{"zend_get_executed_lineno"}}}},
    {EXECUTOR(exception, 8),
     {{{"zend_get_executed_lineno"}}, {{"zend_clear_exception"}, ACCESS_WRITE}}},
    {EXECUTOR(opline_before_exception, 8),
     {{{"zend_get_executed_lineno"}}, {{"zend_throw_exception_internal"}, ACCESS_WRITE}}},
    {EXECUTOR(exception_op, 8), {{{"zend_throw_exception_internal"}, ACCESS_ADDRESS}},
     .after = LAYOUT(opline_before_exception)},
    {EXECUTOR(objects_store, 8),
     {{{"zend_objects_store_put"}}, {{"zend_objects_store_put"}, ACCESS_WRITE, 8, 4}}},
    {EXECUTOR(ini_directives, 8), {{{"zend_ini_get_value"}}, {{"zend_alter_ini_entry_ex"}}}},
    {EXECUTOR(vm_interrupt, 1), {{{"execute_ex"}}, {{"zend_timeout"}, ACCESS_WRITE, 1}},
     .choice = THE_FIRST},
    {EXECUTOR(active, 1), {{{"zend_call_function"}}, {{"zend_objects_store_put"}, ACCESS_READ, 1}}},
    {EXECUTOR(active_fiber, 8),
     {{{"zend_fiber_switch_context"}}, {{"zend_fiber_switch_context"}, ACCESS_WRITE}},
     .after = LAYOUT(active), .choice = THE_HIGHEST, .since = PHP_API_8_1},
    {"map_ptr_base", LAYOUT(map_ptr_base), IN_COMPILER, 8,
     {{{"zend_class_init_statics", .is_of_compiler = true}}}},

    {FUNCTION(filename, 8), {{{"zend_get_executed_filename_ex"}}}},
    {FUNCTION(opcodes, 8), {{{"zend_init_func_execute_data", {0, IN_FUNCTION}}}, PASS_TWO, DESTROY}},
    {FUNCTION(last_var, 4), {{{"zend_rebuild_symbol_table"}}, DESTROY}},
    {ONLY_TO_EXCLUDE(cache_size, 4), {{{"zend_init_code_execute_data", {0, IN_FUNCTION}}}}},
    {FUNCTION(temporaries, 4), {{{"zend_execute", {IN_FUNCTION}}}}},
    {FUNCTION(last, 4), {PASS_TWO}, .before = LAYOUT(opcodes)},
    {FUNCTION(try_catch_array, 8), {DESTROY}, LAYOUT(filename), -8},
    {FUNCTION(last_try_catch, 4), .beside = LAYOUT(try_catch_array), -12},
    {FUNCTION(live_range, 8), {DESTROY}, LAYOUT(try_catch_array), -8},
    {FUNCTION(last_live_range, 4), .beside = LAYOUT(last_try_catch), -4},
    {FUNCTION(vars, 8), {DESTROY}, LAYOUT(last_live_range), -16},
    {FUNCTION(static_variables_ptr, 8), .beside = LAYOUT(vars), -16},
    {FUNCTION(line_start, 4), .beside = LAYOUT(filename), 8},
    {ONLY_TO_EXCLUDE(last_literal, 4), {PASS_TWO, DESTROY}, .after = LAYOUT(line_start)},
    {ONLY_TO_EXCLUDE(literals, 8), {PASS_TWO, DESTROY}, .after = OTHER(last_literal)},
    {FUNCTION(num_dynamic_func_defs, 4), {DESTROY}, .after = OTHER(last_literal),
     .since = PHP_API_8_1},
    {FUNCTION(dynamic_func_defs, 8), {DESTROY}, .after = OTHER(literals), .since = PHP_API_8_1},

    /* Other structures, whose offsets may equal those above. */
    {"handler", LAYOUT(handler), IN_FUNCTION, 8, {{{"execute_internal", {IN_FRAME}}}}},
    {"frameless_function_infos", LAYOUT(frameless_function_infos), IN_FUNCTION, 8,
     .beside = LAYOUT(handler), 16, .since = PHP_API_8_4},
    {"hooks", LAYOUT(hooks), IN_ARGUMENT, 8, {{{"zend_verify_hooked_property", {0, IN_ARGUMENT}}}},
     .choice = THE_FIRST, .since = PHP_API_8_4},
    {"class_attributes", LAYOUT(class_attributes), IN_ARGUMENT, 8,
     {{{"zend_mark_internal_attribute", {IN_ARGUMENT}}}}, .choice = THE_HIGHEST,
     .since = PHP_API_8_5},
    {"last_opcode", LAYOUT(last_opcode), IN_CONSTANT, 1, {{{"zend_get_opcode_name"}}}},
};
// clang-format on

static uint16_t found(const struct findings *findings, size_t member)
{
    return ZEND_MEMBER(const uint16_t, findings, member);
}

/* The members of a built-in function lie over those of a user's. */
static bool is_named(const struct findings *findings, const struct rule *rule, uint64_t offset)
{
    if (rule->in == IN_FUNCTION && offset < sizeof(struct zend_function))
        return true;
    for (const struct rule *earlier = rules; earlier < rule; earlier++)
        if (earlier->in == rule->in && found(findings, earlier->member) == offset &&
            rule->member != LAYOUT(handler) && rule->beside != LAYOUT(handler))
            return true;
    return false;
}

static bool is_sighted(const struct rule *rule, const struct sighting *sighting,
                       const struct accesses *accesses, uint64_t offset)
{
    vector_for_each(access, accesses)
        if (access->in == rule->in && access->offset == offset + sighting->distance &&
            access->size == (sighting->size ? sighting->size : rule->size) &&
            (access->kinds & (sighting->kind ? sighting->kind : ACCESS_READ)))
            return true;
    return false;
}

static bool fits(const struct findings *findings, const struct rule *rule,
                 const struct accesses *accesses, uint64_t offset)
{
    for (size_t i = 0; i < COUNT_OF(rule->sightings) && rule->sightings[i].witness.function; i++)
        if (!is_sighted(rule, &rule->sightings[i], &accesses[i], offset))
            return false;
    return offset > (rule->after ? found(findings, rule->after) : 0) &&
           offset < (rule->before ? found(findings, rule->before) : UINT16_MAX) &&
           !is_named(findings, rule, offset);
}

/* 0 unless the witnesses settle it. */
static uint64_t choose(const struct findings *findings, const struct rule *rule,
                       const struct accesses *accesses)
{
    uint64_t chosen = rule->beside ? found(findings, rule->beside) + rule->distance : 0;

    if (rule->beside)
        return fits(findings, rule, accesses, chosen) ? chosen : 0;
    vector_for_each(access, &accesses[0]) {
        if (access->offset == chosen || !fits(findings, rule, accesses, access->offset))
            continue;
        if (chosen && rule->choice != THE_HIGHEST)
            return rule->choice == THE_FIRST ? chosen : 0;
        chosen = MAX(chosen, access->offset);
    }
    return chosen;
}

static bool apply(struct elf_file *elf, const struct rule *rule, struct findings *findings,
                  struct error *error)
{
    struct accesses accesses[COUNT_OF(rule->sightings)] = {0};
    const char *first = rule->sightings[0].witness.function;

    for (size_t i = 0; i < COUNT_OF(accesses) && rule->sightings[i].witness.function; i++)
        accesses[i] = php_accesses_of(elf, &rule->sightings[i].witness,
                                      findings->layout.current_execute_data);

    uint64_t offset = choose(findings, rule, accesses);

    for (size_t i = 0; i < COUNT_OF(accesses); i++)
        vector_close(&accesses[i]);
    ZEND_MEMBER(uint16_t, findings, rule->member) = offset;
    if (offset != 0 && (rule->in != IN_FUNCTION || offset + rule->size <= ZEND_FUNCTION_MAX_BYTES))
        return true;
    return error_set(error, "has an unknown layout: %s does not show where %s is",
                     first ? first : "its code", rule->name);
}

/* The first variable of the file that a function touches in that way, or 0. */
static uint64_t find_variable(struct elf_file *elf, const char *function, unsigned size,
                              enum access_kind kind)
{
    struct accesses accesses = php_accesses_of(elf, &(struct witness){function}, 0);
    uint64_t address = 0;

    vector_for_each(access, &accesses)
        if (!address && access->in == IN_FILE && access->size == size && (access->kinds & kind))
            address = access->offset;
    vector_close(&accesses);
    return address;
}

/* The numbers of the opcodes that matter are compiled in, so the file's own names confirm them. */
static bool check_opcodes(struct elf_file *elf, const struct php_layout *layout,
                          struct error *error)
{
#define NAMED(name, number) {"ZEND_" #name, number},
    static const struct {
        const char *name;
        unsigned number;
    } opcodes[] = {FOR_EACH_OPCODE(NAMED)};
    uint64_t names = find_variable(elf, "zend_get_opcode_name", sizeof(void *), ACCESS_READ);

    for (size_t i = 0; i < COUNT_OF(opcodes); i++)
        if (!string_equals(php_file_text_at(elf, names + opcodes[i].number * sizeof(void *)),
                           opcodes[i].name))
            return error_set(error, "has other opcodes: %u is not %s", opcodes[i].number,
                             opcodes[i].name);
    return string_starts_with(php_file_text_at(elf, names + layout->last_opcode * sizeof(void *)),
                              "ZEND_") ||
           error_set(error, "has an unknown layout: its last opcode has no name");
}

/* A string such as "API20220829,NTS" tells which generation it is of. */
static bool read_api(struct elf_file *elf, struct php_layout *layout, struct error *error)
{
    const char *kind;
    uint32_t api = php_file_api(elf, &kind);

    if (api == 0)
        return error_set(error, "does not say which version it is");
    if (api < PHP_API_7_4)
        return error_set(error, "is older than 7.4");
    if (!string_equals(kind, ",NTS") && !string_equals(kind, ",TS"))
        return error_set(error, "is a debug build");
    *layout = (struct php_layout){
        .api = api,
        .has_plain_file_names = api < PHP_API_8_1,
        .closure_flag = api < PHP_API_8_0 ? 1 << 20 : 1 << 22,
        .indirect_type = api < PHP_API_8_0 ? 13 : 12,
        .pointer_type = api < PHP_API_8_0 ? 14 : 13,
    };
    return true;
}

bool php_layout_derive(struct elf_file *elf, struct php_layout *layout,
                       struct php_variables *variables, struct error *error)
{
    struct findings findings = {0};

    if (!read_api(elf, &findings.layout, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        if (findings.layout.api >= rules[i].since && !apply(elf, &rules[i], &findings, error))
            return false;
    *layout = findings.layout;
    layout->function_bytes = MAX(findings.literals, layout->dynamic_func_defs) +
                             (1 + RESERVED_POINTERS) * sizeof(void *);
    *variables = (struct php_variables){
        find_variable(elf, "zend_get_user_opcode_handler", sizeof(void *), ACCESS_READ),
        find_variable(elf, "ts_free_id", sizeof(void *), ACCESS_FOLLOW),
        find_variable(elf, "ts_free_id", sizeof(int), ACCESS_READ),
    };
    if (!elf_find_export(elf, "executor_globals") &&
        !(variables->thread_table && variables->thread_table_size))
        return error_set(error, "has an unknown layout: ts_free_id does not show its threads");
    return check_opcodes(elf, layout, error);
}
