/* Builds sites and argument locations for the kernel providers. */
#include "providers/kernel/hooks.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "arch/registers.h"
#include "base/file.h"
#include "base/kernel_features.h"
#include "dlang/type.h"
#include "providers/kernel/points.h"
#include "stacks/kernel_symbols.h"

enum {
    MAX_ERRNO = 4095,
};

const char *const boundary_names[BOUNDARY_COUNT] = {"entry", "return"};

void hook_fail(struct hooks *hooks, const char *reason)
{
    if (!hooks->failed)
        error_set(hooks->error, "%s", reason);
    hooks->failed = true;
}

static struct btf *kernel_btf(struct hooks *hooks)
{
    struct btf *btf = hooks->failed ? NULL : hooks->host->kernel_btf(hooks->host, hooks->error);

    hooks->failed = !btf;
    return btf;
}

/* 0 if there is none. */
static uint32_t find_btf_id(struct hooks *hooks, const char *name, unsigned kind)
{
    struct btf *btf = kernel_btf(hooks);
    int id = btf ? btf__find_by_name_kind(btf, name, kind) : 0;

    return MAX(id, 0);
}

static uint32_t find_tracepoint(struct hooks *hooks, const char *name)
{
    return find_btf_id(hooks, arena_format(hooks->host->arena, "btf_trace_%s", name),
                       BTF_KIND_TYPEDEF);
}

static uint32_t require_tracepoint(struct hooks *hooks, const char *name)
{
    uint32_t id = find_tracepoint(hooks, name);

    if (!id)
        hook_fail(hooks, arena_format(hooks->host->arena,
                                      "this kernel was built without the tracepoint %s", name));
    return id;
}

bool hook_has_tracepoint(struct hooks *hooks, const char *name)
{
    return find_tracepoint(hooks, name) != 0;
}

static struct firing *new_firing(struct hooks *hooks, enum bpf_prog_type program_type,
                                 enum identity identity)
{
    struct firing firing = {.program_type = program_type, .identity = identity};

    if (program_type == BPF_PROG_TYPE_RAW_TRACEPOINT || program_type == BPF_PROG_TYPE_TRACING)
        firing.own_kernel_frames = DISPATCH_FRAMES;

    return arena_copy(hooks->host->arena, &firing, sizeof(firing));
}

static void add_site(struct hooks *hooks, struct site site, struct point point)
{
    site.probe = hooks->probe;
    if (!hooks->failed)
        points_add_site(hooks->host, hooks->sites, site, point);
}

struct firing *hook_tracepoint(struct hooks *hooks, const char *name)
{
    struct firing *firing = new_firing(hooks, BPF_PROG_TYPE_RAW_TRACEPOINT, IDENTITY_CONSTANT);

    require_tracepoint(hooks, name);
    add_site(hooks, (struct site){.firing = firing},
             (struct point){.kind = POINT_TRACEPOINT, .name = name});
    return firing;
}

struct firing *hook_clock(struct hooks *hooks, uint64_t period_ns)
{
    struct firing *firing = new_firing(hooks, BPF_PROG_TYPE_PERF_EVENT, IDENTITY_COOKIE);

    add_site(hooks, (struct site){.firing = firing},
             (struct point){.kind = POINT_CLOCK_ON_EACH_CPU, .period_ns = period_ns});
    return firing;
}

struct firing *hook_software_event(struct hooks *hooks, unsigned counter)
{
    struct firing *firing = new_firing(hooks, BPF_PROG_TYPE_PERF_EVENT, IDENTITY_COOKIE);

    add_site(hooks, (struct site){.firing = firing},
             (struct point){.kind = POINT_SOFTWARE_EVENT, .counter = counter});
    return firing;
}

/* -1 if a program of this name has been loaded before, or on failure. */
static int load_once(struct hooks *hooks, const char *name, struct firing *firing,
                     const struct location *guard)
{
    struct host *host = hooks->host;

    vector_for_each(known, &host->support_programs)
        if (string_equals(*known, name))
            return -1;
    firing->guard = guard;
    firing->passes_gate = true;

    int fd = hooks->failed ? -1 : host->load_hidden(host, firing, hooks->error);

    hooks->failed = fd < 0;
    if (fd >= 0)
        vector_push_in(host->arena, &host->support_programs, name);
    return fd;
}

static void fail_to_attach(struct hooks *hooks, const char *place)
{
    error_set_errno(hooks->error, "failed to attach to %s", place);
    kernel_explain_refusal(hooks->error);
    hooks->failed = true;
}

void hook_support(struct hooks *hooks, const char *tracepoint, const struct location *guard)
{
    require_tracepoint(hooks, tracepoint);

    int program =
        load_once(hooks, tracepoint,
                  new_firing(hooks, BPF_PROG_TYPE_RAW_TRACEPOINT, IDENTITY_CONSTANT), guard);
    int link = program < 0 ? -1 : bpf_raw_tracepoint_open(tracepoint, program);
    struct links links = {0};

    if (link >= 0)
        vector_push(&links, {link});
    else if (program >= 0)
        fail_to_attach(hooks, tracepoint);
    hooks->host->keep_links(hooks->host, &links);
}

void hook_support_call(struct hooks *hooks, enum boundary boundary, const char *call,
                       const char *routine)
{
    struct arena *arena = hooks->host->arena;
    const struct location *registers = hook_tracepoint_argument(hooks, 0);
    const unsigned *offsets = system_call_convention.arguments[ABI_NATIVE];
    const struct system_call *row = system_calls;
    const struct location *number =
        boundary == AT_ENTRY
            ? hook_tracepoint_argument(hooks, 1)
            : location_kernel(arena, registers, system_call_convention.number, 4, false);

    while (!string_equals(row->name, call))
        row++;
    hook_support(
        hooks, boundary == AT_ENTRY ? "sys_enter" : "sys_exit",
        hook_if(hooks, hook_test(hooks, number, BPF_JEQ, row->numbers[ABI_NATIVE]),
                location_routine(arena, routine,
                                 location_kernel(arena, registers, offsets[0], 8, false),
                                 location_kernel(arena, registers, offsets[1], 8, false), NULL)));
}

void hook_iterate(struct hooks *hooks, const char *iterator, const struct location *guard)
{
    struct firing *firing = new_firing(hooks, BPF_PROG_TYPE_TRACING, IDENTITY_CONSTANT);

    firing->attach_type = BPF_TRACE_ITER;
    firing->attach_btf_id = find_btf_id(hooks, iterator, BTF_KIND_FUNC);

    int program = load_once(hooks, iterator, firing, guard);

    if (program < 0)
        return;

    int link = bpf_link_create(program, 0, BPF_TRACE_ITER, NULL);
    int steps = link < 0 ? -1 : bpf_iter_create(link);
    char unused;

    if (steps < 0)
        fail_to_attach(hooks, iterator);
    /* The kernel comes up for air after each million steps. */
    while (steps >= 0 && read(steps, &unused, 1) < 0 && errno == EAGAIN)
        continue;
    file_close(&steps);
    file_close(&link);
}

/* "name" or "name.isra.0", but not "name.cold", which is a part of the body. */
static bool is_copy_of(const char *symbol, const char *name)
{
    size_t length = strlen(name);

    return strncmp(symbol, name, length) == 0 &&
           (!symbol[length] || (symbol[length] == '.' && !strstr(symbol, ".cold")));
}

struct firing *hook_function(struct hooks *hooks, const char *name)
{
    struct firing *firing = new_firing(hooks, BPF_PROG_TYPE_KPROBE, IDENTITY_COOKIE);
    struct arena *arena = hooks->host->arena;
    size_t before = hooks->sites->count;
    size_t count;

    if (!kernel_has(FEATURE_KPROBES)) {
        hook_fail(hooks, arena_format(arena,
                                      "it needs a kprobe on %s, and this kernel was built "
                                      "without kprobes (CONFIG_KPROBE_EVENTS)",
                                      name));
        return firing;
    }

    const struct kernel_symbol *symbols = kernel_symbols_all(hooks->host->kernel_symbols, &count);

    for (const struct kernel_symbol *symbol = symbols; symbol < symbols + count; symbol++)
        if (is_copy_of(symbol->name, name))
            add_site(hooks, (struct site){.firing = firing},
                     (struct point){POINT_KPROBE, symbol->name, symbol->address});
    if (hooks->sites->count == before)
        hook_fail(hooks, arena_format(arena, "this kernel has no function %s", name));
    return firing;
}

static bool find_member(struct hooks *hooks, const char *structure, const char *path,
                        struct member *out)
{
    struct arena *arena = hooks->host->arena;
    uint32_t id = find_btf_id(hooks, structure, BTF_KIND_STRUCT);
    const struct type *type = id ? type_from_btf(hooks->host->types, kernel_btf(hooks), id) : NULL;
    uint32_t offset = 0;

    for (const char *part = path; type;) {
        size_t length = strcspn(part, ".");

        if (!type_find_member(type, arena_substring(arena, part, length), out))
            break;
        offset += out->offset;
        if (!part[length]) {
            out->offset = offset;
            return true;
        }
        type = out->type;
        part += length + 1;
    }
    hook_fail(hooks, arena_format(arena, "this kernel's struct %s has no %s", structure, path));
    return false;
}

static const struct location *take_bits(struct hooks *hooks, const struct location *word,
                                        unsigned first, unsigned count)
{
    struct arena *arena = hooks->host->arena;

    return location_arithmetic(arena,
                               location_arithmetic(arena, word, BPF_RSH, hook_number(hooks, first)),
                               BPF_AND, hook_number(hooks, (INT64_C(1) << count) - 1));
}

const struct location *hook_member(struct hooks *hooks, const struct location *base,
                                   const char *structure, const char *member)
{
    struct member found;

    if (!find_member(hooks, structure, member, &found))
        return hook_number(hooks, 0);

    const struct location *value = location_kernel(hooks->host->arena, base, found.offset,
                                                   type_size(found.type), found.type->is_signed);

    return found.bit_width ? take_bits(hooks, value, found.bit_offset, found.bit_width) : value;
}

/* System call tracepoints are typed (tp_btf), so that the registers take one plain load each. */
static const struct location *saved_register(struct hooks *hooks, unsigned offset, unsigned size)
{
    return location_field(hooks->host->arena, hook_tracepoint_argument(hooks, 0), offset, size);
}

static const struct location *current_abi(struct hooks *hooks)
{
    struct arena *arena = hooks->host->arena;
    const char *path = arena_format(arena, "thread_info.%s", system_call_convention.compat_member);
    struct member flags;

    if (!find_member(hooks, "task_struct", path, &flags))
        return hook_number(hooks, ABI_NATIVE);
    return take_bits(
        hooks,
        location_field(arena, location_current_task(arena), flags.offset, type_size(flags.type)),
        system_call_convention.compat_bit, 1);
}

struct firing *hook_system_call_firing(struct hooks *hooks, enum boundary boundary)
{
    struct arena *arena = hooks->host->arena;
    struct firing *firing = new_firing(hooks, BPF_PROG_TYPE_TRACING, IDENTITY_SELECTOR);

    /* The kernel, too, looks only at the low half of the number. */
    const struct location *number =
        boundary == AT_ENTRY ? location_narrow(arena, hook_tracepoint_argument(hooks, 1), 4, false)
                             : saved_register(hooks, system_call_convention.number, 4);

    firing->attach_type = BPF_TRACE_RAW_TP;
    firing->attach_btf_id =
        require_tracepoint(hooks, boundary == AT_ENTRY ? "sys_enter" : "sys_exit");
    firing->selector = location_arithmetic(
        arena, location_arithmetic(arena, number, BPF_MUL, hook_number(hooks, ABI_COUNT)), BPF_ADD,
        current_abi(hooks));
    firing->selector_limit = SYSTEM_CALL_LIMIT * ABI_COUNT;

    /* New kernels let these programs wait for a page, such as a path name not yet touched. */
    firing->can_sleep = true;
    firing->can_sleep = !hooks->failed && points_accept(firing, 0);
    return firing;
}

void hook_system_call_number(struct hooks *hooks, const struct firing *firing,
                             enum system_call_abi abi, unsigned number)
{
    add_site(hooks,
             (struct site){.firing = firing, .data = abi, .selector = number * ABI_COUNT + abi},
             (struct point){.kind = POINT_OF_PROGRAM});
}

struct firing *hook_system_calls(struct hooks *hooks, enum boundary boundary,
                                 const char *const *names)
{
    struct firing *firing = hook_system_call_firing(hooks, boundary);

    for (; *names; names++)
        for (const struct system_call *call = system_calls; call->name; call++)
            for (int abi = 0; abi < ABI_COUNT && string_equals(call->name, *names); abi++)
                if (call->numbers[abi] != SYSTEM_CALL_ABSENT)
                    hook_system_call_number(hooks, firing, abi, call->numbers[abi]);
    return firing;
}

const struct location *hook_tracepoint_argument(struct hooks *hooks, unsigned index)
{
    return location_context(hooks->host->arena, index * sizeof(uint64_t));
}

const struct location *hook_function_argument(struct hooks *hooks, unsigned index)
{
    struct arena *arena = hooks->host->arena;
    struct location argument = *register_argument_location(arena, index);

    /* The convention is that of user code, but the stack is the kernel's. */
    if (argument.kind == LOCATION_USER)
        argument.kind = LOCATION_KERNEL;
    return arena_copy(arena, &argument, sizeof(argument));
}

const struct location *hook_system_call_argument(struct hooks *hooks, unsigned index)
{
    struct arena *arena = hooks->host->arena;

    return location_choice(
        arena, location_site_data(arena),
        saved_register(hooks, system_call_convention.arguments[ABI_COMPAT][index], 4),
        saved_register(hooks, system_call_convention.arguments[ABI_NATIVE][index], 8));
}

const struct location *hook_system_call_result(struct hooks *hooks)
{
    return hook_tracepoint_argument(hooks, 1);
}

const struct location *hook_system_call_errno(struct hooks *hooks)
{
    const struct location *result = hook_system_call_result(hooks);

    return hook_if(hooks, hook_test(hooks, result, BPF_JGE, -MAX_ERRNO),
                   location_arithmetic(hooks->host->arena, hook_number(hooks, 0), BPF_SUB, result));
}

bool hook_find_enumerator(struct hooks *hooks, const char *enumeration, const char *name,
                          int64_t *out)
{
    uint32_t id = find_btf_id(hooks, enumeration, BTF_KIND_ENUM);
    const struct btf *btf = kernel_btf(hooks);
    const struct btf_type *type = id ? btf__type_by_id(btf, id) : NULL;

    for (unsigned i = 0; type && i < btf_vlen(type); i++) {
        if (string_equals(btf__name_by_offset(btf, btf_enum(type)[i].name_off), name)) {
            *out = btf_enum(type)[i].val;
            return true;
        }
    }
    return false;
}

int64_t hook_enumerator(struct hooks *hooks, const char *enumeration, const char *name)
{
    int64_t value = 0;

    if (!hook_find_enumerator(hooks, enumeration, name, &value))
        hook_fail(hooks, arena_format(hooks->host->arena, "this kernel has no %s", name));
    return value;
}

const struct location *hook_left_argument(struct hooks *hooks, unsigned index)
{
    return location_workspace(hooks->host->arena,
                              offsetof(struct workspace, arguments) + index * sizeof(uint64_t));
}

const struct location *hook_number(struct hooks *hooks, int64_t value)
{
    return location_constant(hooks->host->arena, value);
}

const struct location *hook_test(struct hooks *hooks, const struct location *value,
                                 unsigned bpf_condition, int64_t number)
{
    return location_test(hooks->host->arena, value, bpf_condition, hook_number(hooks, number));
}

const struct location *hook_if(struct hooks *hooks, const struct location *condition,
                               const struct location *then)
{
    return location_choice(hooks->host->arena, condition, then, hook_number(hooks, 0));
}
