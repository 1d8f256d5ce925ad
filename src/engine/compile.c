/* From text and options to a checked script, and a generator for it. */
#include "engine/engine.h"

#include <string.h>
#include <unistd.h>

#include <bpf/libbpf.h>

#include "base/kernel_features.h"

enum {
    RING_BYTES = 4 << 20,
    MOST_DEFAULT_RING_BYTES = 32 << 20,
    CPUS_FOR_EACH_RING = 8,
};

static const struct btf *environment_btf(void *context)
{
    struct host *host = context;
    struct error ignored;

    return host->kernel_btf(host, &ignored);
}

static bool environment_symbol(void *context, const char *module, const char *name,
                               uint64_t *address)
{
    struct host *host = context;
    const struct kernel_symbol *symbol = kernel_symbols_find(host->kernel_symbols, module, name);

    *address = symbol ? symbol->address : 0;
    return symbol != NULL;
}

struct script *compile_open_script(struct session *session, const struct session_script *request)
{
    const struct host_targets *targets = &session->host.targets;
    pid_t *pids = ARENA_ARRAY(&session->arena, pid_t, targets->count);

    for (size_t i = 0; i < targets->count; i++)
        pids[i] = targets->items[i].pid;
    return script_open(&(struct script_settings){
        .environment = {session, environment_btf, environment_symbol, matching_argument,
                        request->subroutines, request->subroutine_count, runtime_values_are_in,
                        runtime_values_check},
        .arguments = request->arguments,
        .targets = pids,
        .target_count = session->host.selection ? 0 : targets->count,
        .target_routine = session->host.selection ? "selected_current" : NULL,
    });
}

static bool parse(struct session *session, const struct session_script *request,
                  struct error *error)
{
    struct script *script = session->script;

    vector_for_each(option, &session->compiler_options)
        if (!script_set_option(script, option->name, option->value, error))
            return error_prefix(error, "failed to set -x %s", option->name);
    for (size_t i = 0; i < request->source_count; i++) {
        const struct session_source *source = &request->sources[i];

        if (source->text ? !script_parse(script, source->path ? source->path : "<command line>",
                                         source->text, strlen(source->text), source->form, error)
                         : !script_parse_file(script, source->path, error))
            return false;
    }
    return true;
}

static bool is_on_command_line(const struct session *session, const char *name)
{
    vector_for_each(option, &session->settings.options)
        if (string_starts_with(*option, name) && strchr("=", (*option)[strlen(name)]))
            return true;
    return false;
}

static bool apply_pragmas(struct session *session, struct error *error)
{
    vector_for_each(option, &session->script->options) {
        if (is_on_command_line(session, option->name) ||
            options_set(&session->options, option->name, option->value, error))
            continue;
        if (option->value)
            error_prefix(error, "failed to set option '%s' to '%s'", option->name, option->value);
        else
            error_prefix(error, "failed to set option '%s'", option->name);
        error->tag = "D_PRAGMA_OPTSET";
        return place_mark(option->place, error);
    }
    return true;
}

static bool check_destructive(const struct session *session, struct error *error)
{
    vector_for_each(clause, &session->script->clauses) {
        if (!((*clause)->flags & CLAUSE_DESTRUCTIVE) || session->options.allows_destructive)
            continue;
        place_error((*clause)->destructive_place, error, NULL,
                    "could not enable tracing: Destructive actions not allowed");
        return error_fix(error, "Allow them with -w, or with #pragma D option destructive.");
    }
    return true;
}

static uint32_t ring_size(const struct session *session, uint32_t cpu_count)
{
    const struct options *options = &session->options;
    uint64_t wanted =
        MIN((uint64_t)RING_BYTES * (1 + cpu_count / CPUS_FOR_EACH_RING), MOST_DEFAULT_RING_BYTES);
    uint32_t size = (uint32_t)getpagesize();

    if (options->buffer_size && options->buffer_policy == POLICY_SWITCH)
        wanted = options->buffer_size;
    while (size < wanted)
        size *= 2;
    return size;
}

struct codegen_options compile_generator_options(const struct session *session)
{
    const struct options *options = &session->options;
    uint32_t cpu_count = (uint32_t)MAX(libbpf_num_possible_cpus(), 1);

    return (struct codegen_options){
        .string_size = options->string_size + 1,
        .scratch_size = options->scratch_size,
        .stack_frames = options->stack_frames,
        .ustack_frames = options->ustack_frames,
        .ring_size = ring_size(session, cpu_count),
        .aggregation_size = options->aggregation_size,
        .dynamic_variable_size = options->dynamic_variable_size,
        .speculation_count = options->speculation_count,
        .speculation_size = options->speculation_size,
        .cpu_count = cpu_count,
        .only_cpu = options->cpu == ALL_CPUS ? -1 : (int)options->cpu,
        .record_all = options->indents_flow,
        .is_never_preempted = session->has_only_slow_timers,
    };
}

static bool open_generator(struct session *session, struct error *error)
{
    struct codegen_options options = compile_generator_options(session);
    struct codegen_host host = hosting_for_generator(session);

    if (!check_destructive(session, error) || !kernel_check_privileges(error))
        return false;
    if (options.only_cpu >= (int)options.cpu_count)
        return error_set(error, "-x cpu=%d: this machine's CPUs are 0 to %u", options.only_cpu,
                         options.cpu_count - 1);
    vector_for_each(member, &session->script->unfilled_members)
        notice(&session->notifier, "%s will always be 0: Linux does not record it", *member);
    session->control.cpu_count = options.cpu_count;
    session->generator = codegen_open(session->script, &options, &host, error);
    return session->generator != NULL;
}

bool session_compile(struct session *session, const struct session_script *script,
                     struct error *error)
{
    if (session->script)
        return error_set(error, "a library map was asked for before the script was checked");
    session->script = session->host.script = compile_open_script(session, script);
    session->host.types = session->script->types;
    session->has_clauses = script->source_count > 0;
    if (!session->has_clauses && !script_set_option(session->script, "empty", NULL, error))
        return false;
    return parse(session, script, error) && apply_pragmas(session, error) &&
           matching_enable(session, error) &&
           script_check(session->script, session->options.string_size, error) &&
           (session->settings.is_listing || open_generator(session, error));
}

bool session_compile_text(struct session *session, const char *text, struct error *error)
{
    struct session_source source = {.text = text, .path = "<script>"};

    return session_compile(session, &(struct session_script){&source, 1}, error);
}
