/* The values of CONSTANT(name) in library routines (bpf/routine.h). */
#include <string.h>

#include "base/namespace.h"
#include "base/text.h"
#include "codegen/program.h"

static bool engine_constant(const struct program *p, const char *name, uint64_t *value)
{
    const struct generator *generator = p->generator;
    const struct {
        const char *name;
        uint64_t value;
    } constants[] = {
        {"AGGREGATION_ENTRIES", generator->fewest_keyed_entries},
        {"CPU_COUNT", generator->options.cpu_count},
        {"ERROR_PROBE_ID", p->request->error_probe_id},
        {"WORKSPACE_BYTES", generator->space.size},
        {"WORKSPACE_SLOTS", codegen_workspace_count(generator)},
        {"WORKSPACES_PER_CPU", generator->workspaces_per_cpu},
        {"MAY_SLEEP", p->is_sleepable},
        {"RECORD_BYTES", generator->demand.record},
        {"RECORD_OFFSET", generator->space.record},
        {"REPLAYS", program_replays(p)},
        {"RING_BYTES", generator->options.ring_size},
        {"KEEPS_SCRATCH", generator->keeps_scratch},
        {"SCRATCH_BYTES", generator->options.scratch_size},
        {"SCRATCH_OFFSET", generator->space.scratch},
        {"SPECULATION_BYTES", generator->options.speculation_size},
        {"SPECULATION_COUNT", generator->options.speculation_count},
        {"STANDS_IN", p->request->firing->stands_in},
        {"STRING_BYTES", generator->options.string_size},
        {"STRING_WORK_OFFSET", generator->space.string_work},
        {"USES_SCRATCH", generator->uses_scratch},
    };

    for (size_t i = 0; i < COUNT_OF(constants); i++) {
        if (string_equals(constants[i].name, name)) {
            *value = constants[i].value;
            return true;
        }
    }
    if (!string_equals(name, "PID_NAMESPACE"))
        return false;
    *value = namespace_of_pids();
    return true;
}

/* `name` is offset__STRUCT__MEMBER, has__STRUCT__MEMBER or size__STRUCT. */
static bool kernel_constant(struct generator *generator, const char *name, uint64_t *value,
                            struct error *error)
{
    const void *btf = generator->host.kernel_btf(generator->host.context, error);

    if (!btf)
        return false;

    const char *start = strstr(name, "__") + 2;
    const char *end = strstr(start + 1, "__");
    const char *tag = end ? arena_substring(&generator->arena, start, end - start) : start;
    int64_t found = end ? kernel_layout_offset(&generator->kernel_layout, btf, tag, end + 2)
                        : kernel_layout_size(&generator->kernel_layout, btf, tag);

    *value = string_starts_with(name, "has__") ? found >= 0 : found;
    if (found >= 0 || string_starts_with(name, "has__"))
        return true;
    error_set(error, "this kernel has no struct %s%s%s, which the script needs", tag,
              end ? " with a member " : "", end ? end + 2 : "");
    return error_fix(error, "Please report this, with the output of uname -r.");
}

uint64_t constant_value(struct program *p, const char *name)
{
    const struct codegen_host *host = &p->generator->host;
    bool is_optional = string_starts_with(name, "optional__");
    uint64_t value = 0;
    struct error cause;

    if (is_optional)
        name += strlen("optional__");
    if (engine_constant(p, name, &value) || host->constant(host->context, name, &value))
        return value;
    if (is_optional)
        return 0;
    if (!strstr(name, "__"))
        error_set(&cause, "internal error: the BPF constant %s is not defined", name);
    else if (kernel_constant(p->generator, name, &value, &cause))
        return value;
    program_fail(p, &cause);
    return 0;
}
