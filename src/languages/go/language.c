/*
 * Go is compiled, so its frames are native ones and its functions have pid probes.
 *
 *     tables/   names, lines and unwind rules, from what the linker writes for the runtime
 *     runtime/  the current goroutine, and the ways between its stack and its thread's
 */
#include "languages/language.h"

#include "arch/registers.h"
#include "base/memory.h"
#include "languages/go/arch/machine.h"
#include "languages/go/runtime/view.h"
#include "providers/pid/convention.h"

#define VIEWS_MAP_NAME "go_processes"

static bool recognize(const struct process *process)
{
    return go_runtime_module(process) != NULL;
}

static void describe(struct process *process, struct arena *arena, struct runtime_facts *out)
{
    long minor = go_minor_version(go_runtime_module(process)->elf);

    out->version = minor ? arena_format(arena, "1.%ld", minor) : NULL;
}

static bool is_built_by_go(struct elf_file *elf)
{
    return elf_find_section(elf, ".go.buildinfo", &(struct elf_section){0});
}

static bool follow_goroutines(struct host *host, struct process *process, struct error *error)
{
    const struct module *module = go_runtime_module(process);
    struct error cause;

    if (!module) {
        if (process->executable && is_built_by_go(process->executable->elf))
            notice(host->notifier,
                   "calls are paired by thread, as goroutines need Go 1.18 or later");
        return true;
    }

    int fd = host->map_fd(host, VIEWS_MAP_NAME, error);

    if (fd >= 0 && !go_publish_view(host->stacks, module, fd, &cause))
        notice(host->notifier, "calls are paired by thread and not by goroutine: %s",
               cause.message);
    host->define_constant(host, "LOGICAL_THREADS", 1);
    host->define_constant(host, "GO_THREADS", 1);
    return fd >= 0;
}

static int no_register(unsigned index)
{
    (void)index;
    return REGISTER_NONE;
}

/* Go has no .eh_frame, but the C that it links with has. */
const struct convention *go_convention(struct elf_file *elf, uint64_t address)
{
    static const struct convention in_registers = {go_register_of_argument, follow_goroutines};
    static const struct convention on_stack = {no_register, follow_goroutines};

    if (elf_function_at(elf, address) || !is_built_by_go(elf))
        return NULL;

    const struct symbol *symbol = elf_symbol_at(elf, address);

    return symbol && string_ends_with(symbol->name, ".abi0") ? &on_stack : &in_registers;
}

struct go_frames {
    struct stacks *stacks;
    struct stack_maps maps;
};

static void *open_frames(struct stacks *stacks, struct stack_maps maps,
                         const struct notifier *notifier)
{
    struct go_frames *frames = memory_alloc(sizeof(*frames));

    (void)notifier;
    *frames = (struct go_frames){stacks, maps};
    return frames;
}

/* Without a view, a walk has only frame pointers to change stacks by, and counts where it fails. */
static bool prepare_frames(void *self, struct process *process)
{
    const struct go_frames *frames = self;
    const struct module *module = go_runtime_module(process);
    struct error ignored;
    int fd = module ? frames->maps.descriptor(frames->maps.context, VIEWS_MAP_NAME, &ignored) : -1;

    if (fd >= 0)
        go_publish_view(frames->stacks, module, fd, &ignored);
    return module != NULL;
}

static const struct frame_namer namer = {
    .open = open_frames, .prepare = prepare_frames, .close = free};

/* The heap and the goroutines' stacks, and what it takes to start a thread. */
static const char *const runtime_allocators[] = {"runtime.callCgoMmap*", "runtime.newm",
                                                 "runtime.newm1", NULL};

static const char *parks_in(const struct process *process)
{
    (void)process;
    return "pid$target::runtime.gopark";
}

const struct language go_language = {
    .name = "go",
    .kind = STACK_GO,
    .recognize = recognize,
    .describe = describe,
    .frames = &namer,
    .parks_in = parks_in,
    .runtime_allocators = runtime_allocators,
};
