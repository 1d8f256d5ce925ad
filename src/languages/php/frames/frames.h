/* The user-space half of PHP's stack frames and of php_uri: fills their maps, and names entries. */
#pragma once

#include "base/table.h"
#include "stacks/stacks.h"

/* Set `maps` and `notifier`, and zero the rest. */
struct php_frames {
    struct stack_maps maps;
    const struct notifier *notifier;
    struct table refused; /* files that the user has been told about */
    struct arena names;   /* of the frame that was named last */
};

/* Its `self` is a struct php_frames. */
extern const struct stack_language_support php_frames_support;

/* Lets BPF code read the process and its children of fork. It does nothing unless that is PHP. */
void php_frames_follow(struct php_frames *frames, struct process *process);

void php_frames_close(struct php_frames *frames);
