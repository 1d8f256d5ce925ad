/* The front end's entry points. front_end.h has a map of the passes. */
#include "dlang/script.h"
#include "dlang/limit.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "dlang/check.h"
#include "dlang/parser.h"

enum {
    DEFAULT_STRING_SIZE = 256,
    MOST_ROUNDS = 8, /* widening one variable may widen the next */
};

static void set_string_size(struct script *script, uint32_t string_size)
{
    type_string(script->types)->record->size = string_size + 1;
}

struct script *script_open(const struct script_settings *settings)
{
    struct script *script = memory_alloc(sizeof(*script));
    struct arena *arena = &script->arena;
    struct front_end *front = ARENA_NEW(arena, struct front_end);

    front->settings = *settings;
    front->shared.is_library = true;
    script->front_end = front;
    script->types = types_open(arena, &front->settings.environment);
    set_string_size(script, DEFAULT_STRING_SIZE);
    return script;
}

void script_close(struct script *script)
{
    if (!script)
        return;
    library_reset(script);
    table_close(&script->front_end->own.mentions);
    table_close(&script->front_end->own.symbols);
    table_close(&script->front_end->aggregations);
    types_close(script->types);
    arena_close(&script->arena);
    free(script);
}

static bool parse_source(struct script *script, struct source *source, enum description_form form,
                         bool is_file, struct error *error)
{
    struct front_end *front = script->front_end;
    bool ok = source && parse_program(script, &front->own, source, form, is_file, error);

    front->source_count++;
    return ok;
}

bool script_parse(struct script *script, const char *name, const char *text, size_t size,
                  enum description_form form, struct error *error)
{
    return parse_source(script, source_clean(&script->arena, name, text, size, error), form, false,
                        error);
}

bool script_parse_file(struct script *script, const char *path, struct error *error)
{
    struct source *source = NULL;
    struct text text = {0};

    if (file_read_up_to(path, LIMIT_SOURCE_BYTES, &text, error))
        source = source_clean(&script->arena, path, text_string(&text), text.length, error);
    text_close(&text);
    if (source && script->front_end->uses_cpp)
        source = preprocess(script, source, error);
    return parse_source(script, source, DESCRIPTION_NAME, true, error);
}

static struct checker start_checker(struct script *script, struct scope *scope, struct error *error)
{
    return (struct checker){
        .script = script,
        .arena = &script->arena,
        .types = script->types,
        .error = error,
        .scope = scope,
        .clause = ARENA_NEW(&script->arena, struct clause),
    };
}

static bool check_all_used(const struct front_end *front, struct error *error)
{
    const struct strings *arguments = &front->settings.arguments;

    vector_for_each(subject, &front->pragma_subjects) {
        if (!table_get_string(&front->own.symbols, subject->name))
            return place_error(subject->place, error, "D_PRAGMA_UNUSED",
                               "this #pragma D %s is about %s, which the script does not declare",
                               subject->pragma, subject->name);
    }
    if (arguments->count < 2 || front->uses_last_argument || front->allows_unused_arguments)
        return true;
    place_error((struct place){0}, error, "D_MACRO_UNUSED",
                "extraneous argument '%s': the script does not use $%zu", vector_last(arguments),
                arguments->count - 1);
    return error_fix(error, "if it is part of a script or a command, put that in quotes");
}

static void forget_clause(struct clause *clause)
{
    *clause =
        (struct clause){clause->index, clause->source_index, clause->place, clause->descriptions};
}

static void forget_round(struct script *script)
{
    struct front_end *front = script->front_end;

    library_reset(script);
    table_close(&front->own.symbols);
    table_close(&front->aggregations);
    front->own.translators.count = 0;
    front->round++;
    script->variables.count = 0;
    script->aggregations.count = 0;
    vector_for_each(clause, &script->clauses)
        forget_clause(*clause);
}

/*
 * An associative array may be read above the clause that first assigns it. The reader is put off
 * until the array's types are known, and so is any clause that needs what the reader assigns.
 */
static bool check_or_put_off(struct checker *checker, const struct declarations *declarations,
                             struct declarations *put_off)
{
    vector_for_each(declaration, declarations) {
        if (check_declaration(checker, *declaration))
            continue;
        if (!checker->awaits_array || checker->presumes_arrays || !(*declaration)->clause ||
            !check_is_undefined_name(checker->error))
            return false;
        forget_clause((*declaration)->clause);
        vector_push_in(checker->arena, put_off, *declaration);
    }
    return true;
}

static bool check_round(struct checker *checker)
{
    struct declarations waiting = checker->scope->declarations;

    for (unsigned pass = 0; waiting.count > 0; pass++) {
        struct declarations put_off = {0};

        if (!check_or_put_off(checker, &waiting, &put_off))
            return false;
        checker->presumes_arrays = put_off.count == waiting.count || pass == MOST_ROUNDS;
        waiting = put_off;
    }
    check_settle_keys(checker);
    return check_aggregation_actions(checker);
}

static bool refuse_widening(struct script *script, const struct node *use, struct error *error)
{
    const struct variable *variable = use->variable;

    place_error(use->place, error, "D_LIMIT",
                "%s gets 64 bits through a chain of more than %d undeclared variables",
                variable_label(&script->arena, variable->scope, variable->name), MOST_ROUNDS - 1);
    return error_fix(error, "declare it as int64_t");
}

bool script_check(struct script *script, uint32_t string_size, struct error *error)
{
    struct front_end *front = script->front_end;

    /* Whatever was read from the libraries so far was laid out with another size of string. */
    if (type_size(type_string(script->types)) != string_size + 1)
        library_reset(script);
    set_string_size(script, string_size);
    for (;; forget_round(script)) {
        struct checker checker = start_checker(script, &front->own, error);

        if (!check_round(&checker))
            return false;
        if (!checker.widened)
            return check_all_used(front, error);
        if (front->round + 1 == MOST_ROUNDS)
            return refuse_widening(script, checker.widened, error);
    }
}
