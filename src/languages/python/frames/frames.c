/* See frames.h. */
#include "languages/python/frames/frames.h"

#include "base/memory.h"
#include "languages/python/cpython/runtime.h"
#include "languages/python/frames/sent_codes.h"
#include "process/image.h"

struct python_frames {
    struct stacks *stacks;
    struct stack_maps maps;
    const struct notifier *notifier;
    struct sent_codes codes;
    struct table notices; /* those that have been given */
    struct arena names;   /* of the frame that was named last */
};

static bool publish(struct python_frames *frames, const struct module *module, struct error *error)
{
    struct python_view view;
    struct process_image image;
    pid_t parent;

    if (!python_runtime_view(module, &view, error)) {
        struct error cause = *error;

        return error_set(error, "%s, and sonde reads CPython " PYTHON_SUPPORTED_VERSIONS,
                         cause.message);
    }
    if (!process_image_read(module->process->memory_directory, &image, &parent))
        return true; /* it has exited */

    int fd = frames->maps.descriptor(frames->maps.context, "python_processes", error);

    stacks_enable_hook(frames->stacks, STACK_PYTHON);
    return fd >= 0 && sent_codes_open(&frames->codes, &frames->maps, error) &&
           (stacks_publish(frames->stacks, module->process, fd, &image, sizeof(image), &view) ||
            error_set_errno(error, "can't describe it to BPF"));
}

static bool prepare(void *self, struct process *process)
{
    struct python_frames *frames = self;
    const struct module *module = python_runtime_module(process);
    struct error error;

    if (!module || publish(frames, module, &error))
        return module != NULL;

    const char *message = arena_format(&frames->names, "no Python frames in %s: %s",
                                       string_escaped(&frames->names, module->path), error.message);
    void **given = table_put_string(&frames->notices, message);

    if (!*given)
        notice(frames->notifier, "%s", message);
    *given = frames;
    arena_close(&frames->names);
    return true;
}

static void refresh(void *self)
{
    sent_codes_refresh(&((struct python_frames *)self)->codes);
}

static bool find_view(const struct process *process, struct python_view *view)
{
    const struct module *module = process ? python_runtime_module(process) : NULL;
    struct error ignored;

    return module && python_runtime_view(module, view, &ignored);
}

static void name(void *self, struct process *process, const struct stack_entry *entry,
                 struct stack_frames *out)
{
    struct python_frames *frames = self;
    struct stack_frame frame = {.kind = STACK_PYTHON, .function = "{unknown}"};
    struct python_code fresh = {0};
    const struct python_code *code = NULL;
    struct python_view view;

    if (entry->extra == PYTHON_ENTRY_SENT)
        code = sent_codes_find(&frames->codes, entry->address);
    else if (entry->extra == PYTHON_ENTRY_UNREAD && find_view(process, &view) &&
             python_code_read(&fresh, process, &view, entry->address))
        code = &fresh;
    arena_close(&frames->names);
    if (code) {
        frame.function = python_code_string(code, PYTHON_NAME, &frames->names);
        frame.file = python_code_string(code, PYTHON_FILE, &frames->names);
        frame.line = python_code_line(code, (int32_t)entry->detail);
    }
    vector_push(out, frame);
    python_code_close(&fresh);
}

static void *open_frames(struct stacks *stacks, struct stack_maps maps,
                         const struct notifier *notifier)
{
    struct python_frames *frames = memory_alloc(sizeof(*frames));

    *frames = (struct python_frames){stacks, maps, notifier};
    return frames;
}

static void close_frames(void *self)
{
    struct python_frames *frames = self;

    sent_codes_close(&frames->codes);
    table_close(&frames->notices);
    arena_close(&frames->names);
    free(frames);
}

const struct frame_namer python_frame_namer = {
    .open = open_frames,
    .prepare = prepare,
    .refresh = refresh,
    .name = name,
    .close = close_frames,
    .is_interpreted = true,
};
