/* The table of probes, and the code of clauses. */
#include "engine/listing.h"

#include <string.h>

#include "engine/engine.h"
#include "report/disassembly.h"
#include "report/json.h"

/* What args[index] is shown as, or NULL. */
static const char *argument_type(struct session *session, const struct probe *probe, unsigned index)
{
    const struct provider *provider = probe->provider;
    struct typed_argument argument = {0};

    if (!provider->typed_argument ||
        !provider->typed_argument(catalog_self(&session->catalog, provider), probe, index,
                                  &argument))
        return NULL;
    if (argument.translated_type_name)
        return argument.translated_type_name;
    return argument.type ? argument.type->name : argument.type_name;
}

/* Some before the last may have no type, such as those that are floating-point. */
static unsigned argument_count(struct session *session, const struct probe *probe)
{
    unsigned count = PROBE_ARGUMENT_COUNT;

    while (count > 0 && !argument_type(session, probe, count - 1))
        count--;
    return count;
}

static void list_as_text(struct session *session, const struct probe *probe, bool shows_arguments)
{
    const char *parts[] = {probe->provider_name, probe->module, probe->function, probe->name};
    static const int widths[] = {10, 17, 33, 0};
    struct text *out = &session->output.buffer;
    struct text part = {0};
    unsigned count = shows_arguments ? argument_count(session, probe) : 0;

    print_decimal(out, probe->id, false, 5);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        text_truncate(&part, 0);
        text_append_escaped(&part, parts[i], strlen(parts[i]));
        text_append_char(out, ' ');
        print_padded(out, part.bytes, part.length, widths[i]);
    }
    text_close(&part);
    text_append_char(out, '\n');
    if (!shows_arguments)
        return;
    text_append_string(out, "\n\tArgument Types\n");
    for (unsigned index = 0; index < count; index++) {
        const char *type = argument_type(session, probe, index);

        if (!type)
            continue;
        text_printf(out, "\t\targs[%u]: ", index);
        text_append_escaped(out, type, strlen(type));
        text_append_char(out, '\n');
    }
    text_append_string(out, count == 0 ? "\t\tNone\n\n" : "\n");
}

static void list_as_json(struct session *session, const struct probe *probe, bool shows_arguments)
{
    struct json json = {&session->output.buffer};

    json_begin_object(&json, NULL);
    json_text(&json, "type", "probe");
    probe_json(probe, &json);
    if (shows_arguments) {
        json_begin_array(&json, "args");
        for (unsigned index = 0, count = argument_count(session, probe); index < count; index++)
            json_text(&json, NULL, argument_type(session, probe, index));
        json_end_array(&json);
    }
    json_end_object(&json);
}

bool session_list_probes(struct session *session, bool shows_arguments, struct error *error)
{
    bool is_text = session->options.output_format == OUTPUT_TEXT;

    if (is_text)
        text_printf(&session->output.buffer, "%5s %10s %17s %33s %s\n", "ID", "PROVIDER", "MODULE",
                    "FUNCTION", "NAME");
    vector_for_each(probe, &session->enabled)
        (is_text ? list_as_text : list_as_json)(session, *probe, shows_arguments);
    session_flush(session);
    return output_check(&session->output, error);
}

static void append_stability(const char *subject, struct stability stability, struct text *out)
{
    text_printf(out, "\tMinimum %s Attributes\n", subject);
    text_printf(out, "\t\tIdentifier Names: %s\n", stability_level_name(stability.names));
    text_printf(out, "\t\tData Semantics:   %s\n", stability_level_name(stability.data));
    text_printf(out, "\t\tDependency Class: %s\n\n", stability_class_name(stability.dependency));
}

void session_report_stability(struct session *session, size_t source_index, const char *title)
{
    struct text *out = &session->output.buffer;
    struct stability descriptions = STABILITY_OF_D;
    struct stability statements = STABILITY_OF_D;

    vector_for_each(clause, &session->script->clauses) {
        if ((*clause)->source_index != source_index)
            continue;
        statements = stability_lowest(statements, (*clause)->stability);
        vector_for_each(description, &(*clause)->descriptions)
            descriptions =
                stability_lowest(descriptions, stability_of_pattern(&description->pattern));
    }
    text_printf(out, "\nStability attributes for %s:\n\n", title);
    append_stability("Probe Description", descriptions, out);
    append_stability("Statement", statements, out);
}

/* Stands in for the kernel: a map's "descriptor" is its place among the names. */
static int pretend_map(void *context, const char *name, const struct map_definition *definition,
                       struct error *error)
{
    struct session *session = context;

    (void)definition;
    (void)error;
    vector_push_in(&session->arena, &session->pretended_maps, arena_string(&session->arena, name));
    return (int)session->pretended_maps.count - 1;
}

bool session_disassemble(struct session *session, struct text *out, struct error *error)
{
    static const struct firing firing = {.program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
                                         .identity = IDENTITY_CONSTANT};
    struct codegen_options options = compile_generator_options(session);
    struct codegen_host host = hosting_for_generator(session);

    host.map = pretend_map;

    struct generator *generator = codegen_open(session->script, &options, &host, error);
    bool generated = generator != NULL;

    for (uint32_t i = 0; generated && i < session->script->clauses.count; i++) {
        const struct clause *clause = session->script->clauses.items[i];
        struct program_request request = {.firing = &firing, .clauses = {&i, 1}};
        struct program_code code = {0};

        generated = codegen_program(generator, &request, &code, error);
        if (generated) {
            text_printf(out, "\nDisassembly of clause %u, %s\n", i + 1,
                        clause->descriptions.items[0].text);
            disassemble_entry(&code, &session->pretended_maps, out);
        }
        program_code_close(&code);
    }
    codegen_close(generator);
    return generated;
}
