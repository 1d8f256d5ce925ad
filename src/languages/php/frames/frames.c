/* See php_frames.h. */
#include "languages/php/frames/frames.h"

#include <bpf/bpf.h>

#include "arch/registers.h"
#include "base/clock.h"
#include "base/memory.h"
#include "languages/php/arch/vm.h"
#include "languages/php/zend/runtime.h"

enum {
    READS_FOR_A_DRAIN = 4096,
};

#define DRAIN_INTERVAL_NS NS_PER_SECOND

/* The kernel's map of names is only a buffer, which is drained into `functions`. */
struct php_frames {
    struct stacks *stacks;
    struct stack_maps maps;
    const struct notifier *notifier;
    struct table refused;   /* files that the user has been told about, by path */
    struct table functions; /* struct known_function, by the address in its entries */
    struct arena arena;
    struct arena names; /* of the frame that was named last */
    size_t read_count;  /* since the last drain */
    uint64_t drained_at_ns;
    bool is_in_use;
    bool has_told_of_loss;
};

struct known_string {
    uint64_t address;
    const char *text; /* NULL while it is still to be read */
};

struct known_function {
    struct known_string class;
    struct known_string function;
    struct known_string file;
};

static void find_interpreter(const struct php_runtime *runtime, struct php_code_range out[2])
{
    const struct module *module = runtime->module;
    uint64_t start = php_runtime_export(runtime, "execute_ex");
    const struct elf_function *hot = elf_function_at(module->elf, start - module->bias);
    const struct elf_function *cold = hot ? elf_cold_part(module->elf, hot) : NULL;

    if (hot)
        out[0] = (struct php_code_range){start, hot->end - hot->start};
    if (cold)
        out[1] = (struct php_code_range){cold->start + module->bias, cold->end - cold->start};
}

static struct php_code_range find_function(const struct php_runtime *runtime, const char *name)
{
    const struct symbol *symbol = elf_find_export(runtime->module->elf, name);

    return (struct php_code_range){php_runtime_export(runtime, name), symbol ? symbol->size : 0};
}

static bool publish(struct php_frames *frames, struct process *process, struct error *error)
{
    struct php_runtime runtime;
    struct process_image image;
    pid_t parent;

    if (!php_runtime_open(&runtime, process, error))
        return false;
    if (!process_image_read(process->directory, &image, &parent))
        return true; /* it has exited */

    struct php_view view = {
        .places = runtime.places,
        .dispatch = php_runtime_dispatch(&runtime),
        .on_malloc = {find_function(&runtime, "__zend_malloc"),
                      find_function(&runtime, "__zend_realloc")},
        .opline_register = register_location(&frames->names, php_vm_opline_register())->value,
        .frame_register = register_location(&frames->names, php_vm_frame_register())->value,
        .is_apache = php_runtime_export(&runtime, "php_module") ||
                     php_runtime_export(&runtime, "php7_module"),
        .layout = *runtime.layout,
    };
    int fd = frames->maps.descriptor(frames->maps.context, "php_processes", error);

    stacks_enable_hook(frames->stacks, STACK_PHP);
    find_interpreter(&runtime, view.interpreter);
    return fd >= 0 && (stacks_publish(frames->stacks, process, fd, &image, sizeof(image), &view) ||
                       error_set_errno(error, "can't describe process %d to BPF", process->pid));
}

void php_frames_follow(struct php_frames *frames, struct process *process)
{
    struct module *module = php_runtime_module(process);
    struct error error;

    if (!module || table_get_string(&frames->refused, module->path) ||
        publish(frames, process, &error))
        return;
    *table_put_string(&frames->refused, module->path) = frames;
    notice(frames->notifier, "no PHP frames or php_uri: %s", error.message);
}

static void prepare(void *self, struct process *process)
{
    php_frames_follow(self, process);
}

static struct known_string keep_string(struct php_frames *frames, struct php_copied_string *copy)
{
    copy->text[sizeof(copy->text) - 1] = '\0';
    return (struct known_string){copy->address, copy->address && !copy->text[0]
                                                    ? NULL
                                                    : arena_string(&frames->arena, copy->text)};
}

static void keep_function(void *context, const void *key, void *value)
{
    struct php_frames *frames = context;
    struct php_function_names *names = value;
    struct known_function **known =
        (struct known_function **)table_put(&frames->functions, key, sizeof(uint64_t));

    if (*known)
        return;
    *known = ARENA_NEW(&frames->arena, struct known_function);
    **known = (struct known_function){keep_string(frames, &names->class),
                                      keep_string(frames, &names->function),
                                      keep_string(frames, &names->file)};
}

static int functions_map(const struct php_frames *frames)
{
    struct error ignored;

    return frames->maps.descriptor(frames->maps.context, "php_functions", &ignored);
}

static void refresh(void *self)
{
    struct php_frames *frames = self;

    if (!frames->is_in_use || (frames->read_count < READS_FOR_A_DRAIN &&
                               clock_now_ns() - frames->drained_at_ns < DRAIN_INTERVAL_NS))
        return;
    frames->read_count = 0;
    frames->drained_at_ns = clock_now_ns();
    stacks_drain_map(functions_map(frames), sizeof(uint64_t), sizeof(struct php_function_names),
                     keep_function, frames);
}

static struct known_function *find_function_names(struct php_frames *frames, const __u64 *key)
{
    struct php_function_names names;

    frames->is_in_use = true;
    if (!table_get(&frames->functions, key, sizeof(*key)) &&
        bpf_map_lookup_elem(functions_map(frames), key, &names) == 0) {
        keep_function(frames, key, &names);
        if (++frames->read_count == READS_FOR_A_DRAIN)
            refresh(frames);
    }
    return table_get(&frames->functions, key, sizeof(*key));
}

static const char *text_of(struct php_frames *frames, struct known_string *string,
                           const struct process *process)
{
    struct php_copied_string copy;

    if (!string->text && process &&
        process_read_string(process, string->address, copy.text, sizeof(copy.text)))
        string->text = arena_string(&frames->arena, copy.text);
    return string->text ? string->text : "?";
}

static void name(void *self, struct process *process, const struct stack_entry *entry,
                 struct stack_frames *out)
{
    struct php_frames *frames = self;
    struct known_function *known = find_function_names(frames, &entry->address);
    struct stack_frame frame = {.kind = STACK_PHP, .function = "{unknown}"};

    arena_close(&frames->names);
    if (known) {
        const char *class = text_of(frames, &known->class, process);

        frame.function = arena_format(&frames->names, "%s%s%s", class, *class ? "::" : "",
                                      text_of(frames, &known->function, process));
        frame.file = known->file.address ? text_of(frames, &known->file, process) : NULL;
        frame.line = entry->detail;
    } else if (!frames->has_told_of_loss) {
        frames->has_told_of_loss = true;
        notice(frames->notifier, "new PHP functions came too fast, so some frames have no names");
    }
    if (entry->extra != PHP_FRAME_FUNCTION)
        frame.function = entry->extra == PHP_FRAME_MAIN ? "{main}" : "{include}";
    vector_push(out, frame);
}

static void *open_frames(struct stacks *stacks, struct stack_maps maps,
                         const struct notifier *notifier)
{
    struct php_frames *frames = memory_alloc(sizeof(*frames));

    *frames = (struct php_frames){stacks, maps, notifier};
    return frames;
}

static void close_frames(void *self)
{
    struct php_frames *frames = self;

    table_close(&frames->refused);
    table_close(&frames->functions);
    arena_close(&frames->arena);
    arena_close(&frames->names);
    free(frames);
}

const struct frame_namer php_frame_namer = {open_frames, prepare, refresh, name, close_frames};
