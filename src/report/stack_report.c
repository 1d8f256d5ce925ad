/* See stack_report.h. */
#include "report/stack_report.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output_file.h"

void stack_report_index(struct weighted_stacks *report, const struct stack_frames *frames,
                        struct frame_indexes *out)
{
    struct text label = {0};
    size_t count = frames->count;

    while (count > 0 && frames->items[count - 1].kind == STACK_GROUP)
        count--;
    vector_for_each(frame, frames)
        __builtin_prefetch(frame->label ?: frame->function);
    for (size_t i = 0; i < count; i++) {
        const struct stack_frame *frame = &frames->items[i];

        text_truncate(&label, 0);
        stack_frame_label(frame, &label);

        struct weighted_frame weighted = {text_string(&label), frame->module, frame->file,
                                          frame->line, frame->kind};

        vector_push(out, weighted_stacks_frame(report, &weighted));
    }
    if (frames->is_cut_short)
        vector_push(out, weighted_stacks_frame(report, &(struct weighted_frame){"[cut short]"}));
    for (size_t i = count; i < frames->count; i++)
        vector_push(
            out, weighted_stacks_frame(report, &(struct weighted_frame){frames->items[i].function,
                                                                        .kind = STACK_GROUP}));
    text_close(&label);
}

/* With `labels`, each group is the value of one, and may be NULL. */
static void add(struct weighted_stacks *report, struct frame_indexes *indexes,
                const struct strings *groups, const char *const *labels, uint64_t weight)
{
    if (labels && indexes->count == 0)
        vector_push(indexes, weighted_stacks_frame(report, &(struct weighted_frame){"[no stack]"}));
    for (size_t i = 0; groups && i < groups->count; i++) {
        struct weighted_frame group = {groups->items[i], .kind = STACK_GROUP,
                                       .label = labels ? labels[i] : NULL};

        if (group.function)
            vector_push(indexes, weighted_stacks_frame(report, &group));
    }
    weighted_stacks_add(report, indexes->items, indexes->count, weight);
    vector_close(indexes);
}

void stack_report_add_grouped(struct weighted_stacks *report, struct frame_indexes *indexes,
                              const struct strings *groups, uint64_t weight)
{
    add(report, indexes, groups, NULL, weight);
}

void stack_report_add_labelled(struct weighted_stacks *report, struct frame_indexes *indexes,
                               const struct stack_labels *labels, uint64_t weight)
{
    static const char *const names[] = {"process", "thread", "container", "uri", "heap"};
    const char *values[] = {labels->process, labels->thread, labels->container, labels->uri,
                            labels->heap};

    add(report, indexes, &(struct strings){values, COUNT_OF(values)}, names, weight);
}

void stack_report_add(struct weighted_stacks *report, const struct stack_frames *frames,
                      const struct strings *groups, uint64_t weight)
{
    struct frame_indexes indexes = {0};

    stack_report_index(report, frames, &indexes);
    stack_report_add_grouped(report, &indexes, groups, weight);
}

void stack_report_fold_interpreter(struct stack_frames *frames)
{
    const char *interpreter = NULL; /* the module of the last native frame outside the language's */
    bool is_called_by_language = false;
    size_t first_kept = frames->count;

    for (size_t i = frames->count; i-- > 0;) {
        struct stack_frame frame = frames->items[i];

        if (is_called_by_language && frame.kind == STACK_NATIVE && !frame.function &&
            frame.module == interpreter)
            continue;
        is_called_by_language = stack_kind_is_language(frame.kind);
        if (frame.kind == STACK_NATIVE)
            interpreter = frame.module;
        frames->items[--first_kept] = frame;
    }
    frames->count -= first_kept;
    if (first_kept > 0)
        memmove(frames->items, frames->items + first_kept, frames->count * sizeof(*frames->items));
}

void stack_report_fold_runtime(struct stack_frames *frames)
{
    bool is_outside_language = false;
    size_t kept = 0;

    vector_for_each(frame, frames) {
        bool is_language = stack_kind_is_language(frame->kind);

        if (is_language || !is_outside_language || frame->kind == STACK_GROUP)
            frames->items[kept++] = *frame;
        is_outside_language |= is_language;
    }
    frames->count = kept;
}

bool stack_report_check_path(const char *path, struct error *error)
{
    struct stat status;
    bool existed = path && stat(path, &status) == 0;

    /* A FIFO's reader would take the closing for the end. */
    if (!path || (existed && S_ISFIFO(status.st_mode)))
        return true;

    int fd = output_file_open(path, 0, error);

    if (fd < 0)
        return error_prefix(error, "cannot write %s", path);
    if (!existed && lstat(path, &status) == 0 && S_ISREG(status.st_mode))
        unlink(path);
    close(fd);
    return true;
}

bool stack_report_save(const char *path, const struct text *contents, struct error *error)
{
    int fd = output_file_open(path, O_TRUNC, error);

    if (fd < 0)
        return error_prefix(error, "cannot write %s", path);

    bool was_saved = file_write_all(fd, text_string(contents), contents->length) ||
                     error_set_errno(error, "cannot write %s", path);

    file_close(&fd);
    return was_saved;
}
