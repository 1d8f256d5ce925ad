/* See php_frames.h. */
#include "languages/php/frames/frames.h"

#include <string.h>

#include <bpf/bpf.h>

#include "arch/registers.h"
#include "base/memory.h"
#include "base/procfs.h"
#include "languages/php/arch/vm.h"
#include "languages/php/zend/runtime.h"

struct php_frames {
    struct stacks *stacks;
    struct stack_maps maps;
    const struct notifier *notifier;
    struct table refused;   /* files that the user has been told about, by path */
    struct table functions; /* struct known_function, by the address in its entries */
    struct arena arena;
    struct arena names; /* of the frame that was named last */
    bool has_told_of_loss;
};

struct known_string {
    uint64_t address;
    const char *text; /* NULL while it is still to be read */
};

struct known_function {
    struct known_string names[PHP_NAMES];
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

/* It is known by the pointers at its start, which lead to just after them. */
static struct php_opcache find_opcache(const struct process *process)
{
    uint64_t head[OPCACHE_HEAD_WORDS];

    vector_for_each(mapping, &process->mappings) {
        if (!mapping->is_shared || !mapping->is_deleted || mapping->offset != 0 ||
            !(string_starts_with(mapping->path, "/dev/zero") ||
              string_starts_with(mapping->path, "/anon_hugepage")) ||
            !process_read(process, mapping->start, head, sizeof(head)))
            continue;

        uint64_t globals = (head[OPCACHE_GLOBALS_POINTER] - mapping->start) / sizeof(*head);
        uint64_t segments = (head[OPCACHE_SEGMENTS_POINTER] - mapping->start) / sizeof(*head);

        if (globals > OPCACHE_HEAD_WORDS - OPCACHE_GLOBALS_WORDS || segments >= globals)
            continue;

        uint64_t size = (head[segments] - mapping->start) / sizeof(*head);

        if (size < globals)
            return (struct php_opcache){mapping->start, mapping->inode, size, globals};
    }
    return (struct php_opcache){0};
}

/* Threads may have requests of their own, and PHP's test runner has an option for more. */
static bool may_run_one_request(const struct php_runtime *runtime)
{
    struct text line = {0};
    bool may = runtime->module->is_executable && !runtime->places.thread_table &&
               procfs_read(&line, "/proc/%d/cmdline", runtime->process->pid) &&
               !memmem(text_string(&line), line.length, "--repeat", strlen("--repeat"));

    text_close(&line);
    return may;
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
        .is_library = !runtime.module->is_executable,
        .sapi = may_run_one_request(&runtime) ? php_runtime_export(&runtime, "sapi_module") : 0,
        .opcache = find_opcache(process),
        .layout = *runtime.layout,
    };
    int fd = frames->maps.descriptor(frames->maps.context, "php_processes", error);

    stacks_enable_hook(frames->stacks, STACK_PHP);
    find_interpreter(&runtime, view.interpreter);
    return fd >= 0 && (stacks_publish(frames->stacks, process, fd, &image, sizeof(image), &view) ||
                       error_set_errno(error, "can't describe process %d to BPF", process->pid));
}

bool php_frames_follow(struct php_frames *frames, struct process *process)
{
    struct module *module = php_runtime_module(process);
    struct error error;

    if (!module || table_get_string(&frames->refused, module->path) ||
        publish(frames, process, &error))
        return module != NULL;
    *table_put_string(&frames->refused, module->path) = frames;
    notice(frames->notifier, "no PHP frames or php_uri: %s", error.message);
    return true;
}

static bool prepare(void *self, struct process *process)
{
    return php_frames_follow(self, process);
}

static void keep_function(struct php_frames *frames, const struct php_names_message *message)
{
    struct known_function *known = ARENA_NEW(&frames->arena, struct known_function);
    const char *text = message->texts;

    for (size_t i = 0; i < PHP_NAMES; i++, text += strlen(text) + 1) {
        known->names[i].address = message->addresses[i];
        known->names[i].text =
            message->addresses[i] && !*text ? NULL : arena_string(&frames->arena, text);
    }
    *table_put(&frames->functions, &message->key, sizeof(message->key)) = known;
}

static void receive(void *self, const void *bytes, size_t size)
{
    struct php_frames *frames = self;
    struct php_names_message message = {0};

    memcpy(&message, bytes, MIN(size, sizeof(message) - 1));
    if (!table_get(&frames->functions, &message.key, sizeof(message.key)))
        keep_function(frames, &message);
}

static const char *text_of(struct php_frames *frames, struct known_string *string,
                           const struct process *process)
{
    char copy[PHP_NAME_BYTES];

    if (!string->text && process &&
        process_read_string(process, string->address, copy, sizeof(copy)))
        string->text = arena_string(&frames->arena, copy);
    return string->text ? string->text : "?";
}

static void name(void *self, struct process *process, const struct stack_entry *entry,
                 struct stack_frames *out)
{
    struct php_frames *frames = self;
    struct known_function *known =
        table_get(&frames->functions, &entry->address, sizeof(entry->address));
    struct stack_frame frame = {.kind = STACK_PHP, .function = "{unknown}"};

    arena_close(&frames->names);
    if (known) {
        struct known_string *file = &known->names[PHP_NAME_FILE];
        const char *class = text_of(frames, &known->names[PHP_NAME_CLASS], process);

        frame.function = arena_format(&frames->names, "%s%s%s", class, *class ? "::" : "",
                                      text_of(frames, &known->names[PHP_NAME_FUNCTION], process));
        frame.file = file->address ? text_of(frames, file, process) : NULL;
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

const struct frame_namer php_frame_namer = {
    .open = open_frames,
    .prepare = prepare,
    .name = name,
    .close = close_frames,
    .receive = receive,
};
