/* What the commands that report on stacks share: from named frames to weighted stacks to a file. */
#pragma once

#include "report/weighted_stacks.h"
#include "stacks/stacks.h"

/* `groups`, which may be NULL, are escaped names to put outside the frames, innermost first. */
void stack_report_add(struct weighted_stacks *report, const struct stack_frames *frames,
                      const struct strings *groups, uint64_t weight);

/* The same in two steps. The second closes `indexes`. */
void stack_report_index(struct weighted_stacks *report, const struct stack_frames *frames,
                        struct frame_indexes *out);
void stack_report_add_grouped(struct weighted_stacks *report, struct frame_indexes *indexes,
                              const struct strings *groups, uint64_t weight);

/* Each is escaped, or NULL. */
struct stack_labels {
    const char *process, *thread, *container, *uri, *heap;
};

/* The second step for a report that is written only as pprof. */
void stack_report_add_labelled(struct weighted_stacks *report, struct frame_indexes *indexes,
                               const struct stack_labels *labels, uint64_t weight);

/*
 * A stripped interpreter runs each instruction and built-in in a function without a name. This
 * takes those out, so that their time is the source line's own.
 */
void stack_report_fold_interpreter(struct stack_frames *frames);

/* Takes out the machine frames that lie between and outside those of a language, if it has any. */
void stack_report_fold_runtime(struct stack_frames *frames);

/* Fails now, before any tracing, if the file could not be written later. NULL is no file. */
bool stack_report_check_path(const char *path, struct error *error);

/* Replaces the file's contents. */
bool stack_report_save(const char *path, const struct text *contents, struct error *error);
