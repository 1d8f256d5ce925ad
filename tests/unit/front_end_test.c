/* What the front end does that no script's output shows. */
#include <string.h>

#include "dlang/front_end.h"
#include "dlang/typed_argument.h"
#include "unit.h"

static const pid_t targets[] = {11, 22};

static const struct btf *count_requests(void *context)
{
    ++*(unsigned *)context;
    return NULL;
}

static bool give_double(void *context, const struct clause *clause, unsigned index,
                        struct typed_argument *out, struct error *error)
{
    (void)context;
    (void)clause;
    (void)error;
    *out = (struct typed_argument){index, .type_name = "double"};
    return true;
}

static struct script *parsed(const struct script_settings *settings, const char *text,
                             enum description_form form)
{
    struct script *script = script_open(settings);
    struct error error;

    if (!script_parse(script, "test", text, strlen(text), form, &error))
        fail_msg("%s: %s", text, error.message);
    return script;
}

static void plain_scripts_read_no_types_and_no_library(void **state)
{
    unsigned requests = 0;
    struct script_settings settings = {.environment = {&requests, count_requests}};
    struct script *script = parsed(&settings,
                                   "struct a { struct b *next; }; struct b { uint64_t n; };"
                                   "BEGIN /runs < 2/ { runs++; self->t = timestamp; x = (runs) - 1;"
                                   "@[execname] = sum((size_t)x * sizeof(x)); exit(0); }",
                                   DESCRIPTION_NAME);
    struct error error;

    (void)state;
    assert_true(script_check(script, 256, &error));
    assert_int_equal(requests, 0);
    assert_int_equal(script->front_end->shared.declarations.count, 0);
    script_close(script);
}

static void a_library_constant_reads_no_types(void **state)
{
    unsigned requests = 0;
    struct script_settings settings = {.environment = {&requests, count_requests}};
    struct script *script = parsed(&settings, "BEGIN { exit(ENOENT); }", DESCRIPTION_NAME);
    struct error error;

    (void)state;
    assert_true(script_check(script, 256, &error));
    assert_int_equal(node_operand(script->clauses.items[0]->statements.items[0], 0)->value, 2);
    assert_int_equal(requests, 0);
    script_close(script);
}

static void descriptions_are_split(void **state)
{
    static const struct {
        const char *text;
        enum description_form form;
        struct pattern parts;
    } cases[] = {
        {"read:entry/pid/", DESCRIPTION_NAME, {"", "", "read", "entry"}},
        {"a:b/pid?1:0/{}", DESCRIPTION_NAME, {"", "", "a", "b"}},
        {"libc:malloc", DESCRIPTION_FUNCTION, {"", "libc", "malloc", ""}},
        {"sys*", DESCRIPTION_PROVIDER, {"sys*", "", "", ""}},
        {"pid$target:/lib/x.so:f:entry", DESCRIPTION_NAME, {"pid11", "/lib/x.so", "f", "entry"}},
        {"p:m:a::b::c:entry", DESCRIPTION_NAME, {"p", "m", "a::b::c", "entry"}},
        {"p:m:\"operator new:x\":entry", DESCRIPTION_NAME, {"p", "m", "operator new:x", "entry"}},
        {"p::v[[:digit:]]:", DESCRIPTION_NAME, {"p", "", "v[[:digit:]]", ""}},
        {"j:A$B$1:<init>(int, a[]):e", DESCRIPTION_NAME, {"j", "A$B$1", "<init>(int, a[])", "e"}},
        {"php:App\\Repo:a\\$pid:e", DESCRIPTION_NAME, {"php", "App\\Repo", "a$pid", "e"}},
    };
    struct script_settings settings = {.targets = targets, .target_count = 1};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct script *script = parsed(&settings, cases[i].text, cases[i].form);
        const struct pattern *parts = &script->clauses.items[0]->descriptions.items[0].pattern;

        assert_string_equal(parts->provider, cases[i].parts.provider);
        assert_string_equal(parts->module, cases[i].parts.module);
        assert_string_equal(parts->function, cases[i].parts.function);
        assert_string_equal(parts->name, cases[i].parts.name);
        script_close(script);
    }
}

static void each_target_gets_a_description(void **state)
{
    struct script_settings settings = {.targets = targets, .target_count = COUNT_OF(targets)};
    struct script *script = parsed(&settings, "pid$target:::, BEGIN", DESCRIPTION_NAME);
    const struct clause *clause = script->clauses.items[0];

    (void)state;
    assert_int_equal(clause->descriptions.count, 3);
    assert_string_equal(clause->descriptions.items[0].text, "pid11:::");
    assert_string_equal(clause->descriptions.items[1].text, "pid22:::");
    script_close(script);
}

static void an_argument_must_fit_a_register(void **state)
{
    struct script_settings settings = {.environment = {.typed_argument = give_double}};
    struct script *script = parsed(&settings, "BEGIN { trace(args[0]); }", DESCRIPTION_NAME);
    struct error error;

    (void)state;
    assert_false(script_check(script, 256, &error));
    assert_string_equal(error.tag, "D_ARGS_TYPE");
    script_close(script);
}

static void a_packed_bit_field_gets_a_unit_that_holds_it(void **state)
{
    struct script *script = script_open(&(struct script_settings){0});
    const struct type *record = type_record(script->types, TYPE_STRUCT, "packed", 8, NULL, NULL, 0);
    struct member member;

    (void)state;
    type_add_member(record, "field", type_integer(script->types, 4, false), 12, 31);
    assert_true(type_find_member(record, "field", &member));
    assert_int_equal(member.offset * 8 + member.bit_offset, 12);
    assert_int_equal(member.bit_width, 31);
    assert_true(member.bit_offset + member.bit_width <= type_size(member.type) * 8);
    script_close(script);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_scripts_read_no_types_and_no_library),
        cmocka_unit_test(a_library_constant_reads_no_types),
        cmocka_unit_test(descriptions_are_split),
        cmocka_unit_test(each_target_gets_a_description),
        cmocka_unit_test(an_argument_must_fit_a_register),
        cmocka_unit_test(a_packed_bit_field_gets_a_unit_that_holds_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
