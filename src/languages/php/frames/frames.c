/* See php_frames.h. */
#include "languages/php/frames/frames.h"

#include <bpf/bpf.h>

#include "arch/registers.h"
#include "base/memory.h"
#include "languages/php/arch/vm.h"
#include "languages/php/zend/runtime.h"

struct php_frames {
    struct stack_maps maps;
    const struct notifier *notifier;
    struct table refused; /* files that the user has been told about */
    struct arena names;   /* of the frame that was named last */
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
        .executor_globals = runtime.executor_globals,
        .sapi_globals = runtime.sapi_globals,
        .on_malloc = {find_function(&runtime, "__zend_malloc"),
                      find_function(&runtime, "__zend_realloc")},
        .opline_register = register_location(&frames->names, php_vm_opline_register())->value,
        .is_apache = php_runtime_export(&runtime, "php_module") != 0,
        .layout = *runtime.layout,
    };
    int fd = frames->maps.descriptor(frames->maps.context, "php_processes", error);

    find_interpreter(&runtime, view.interpreter);
    return fd >= 0 && (bpf_map_update_elem(fd, &image, &view, BPF_ANY) == 0 ||
                       error_set_errno(error, "can't describe process %d to BPF", process->pid));
}

void php_frames_follow(struct php_frames *frames, struct process *process)
{
    struct module *module = php_runtime_module(process);
    struct error error;

    if (!module || table_get(&frames->refused, &module->elf, sizeof(module->elf)) ||
        publish(frames, process, &error))
        return;
    *table_put(&frames->refused, &module->elf, sizeof(module->elf)) = module;
    notice(frames->notifier, "no PHP frames or php_uri: %s", error.message);
}

static void prepare(void *self, struct process *process)
{
    php_frames_follow(self, process);
}

static const char *finish_copy(struct php_copied_string *copy, const struct process *process)
{
    copy->text[sizeof(copy->text) - 1] = '\0';
    if (copy->address && !copy->text[0] &&
        !(process && process_read_string(process, copy->address, copy->text, sizeof(copy->text))))
        return "?";
    return copy->text;
}

static void name(void *self, struct process *process, const struct stack_entry *entry,
                 struct stack_frames *out)
{
    struct php_frames *frames = self;
    struct error ignored;
    int fd = frames->maps.descriptor(frames->maps.context, "php_functions", &ignored);
    struct stack_frame frame = {.kind = STACK_PHP, .function = "{unknown}"};

    arena_close(&frames->names);

    struct php_function_names *names = ARENA_NEW(&frames->names, struct php_function_names);

    if (bpf_map_lookup_elem(fd, &entry->address, names) == 0) {
        const char *class = finish_copy(&names->class, process);

        frame.function = arena_format(&frames->names, "%s%s%s", class, *class ? "::" : "",
                                      finish_copy(&names->function, process));
        frame.file = names->file.address ? finish_copy(&names->file, process) : NULL;
        frame.line = entry->detail;
    }
    if (entry->extra != PHP_FRAME_FUNCTION)
        frame.function = entry->extra == PHP_FRAME_MAIN ? "{main}" : "{include}";
    vector_push(out, frame);
}

static void *open_frames(struct stacks *stacks, struct stack_maps maps,
                         const struct notifier *notifier)
{
    struct php_frames *frames = memory_alloc(sizeof(*frames));

    (void)stacks;
    *frames = (struct php_frames){maps, notifier};
    return frames;
}

static void close_frames(void *self)
{
    struct php_frames *frames = self;

    table_close(&frames->refused);
    arena_close(&frames->names);
    free(frames);
}

const struct frame_namer php_frame_namer = {open_frames, prepare, NULL, name, close_frames};
