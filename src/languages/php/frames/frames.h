/* The user-space half of PHP's stack frames and of php_uri: fills their maps, and names entries. */
#pragma once

#include "stacks/stacks.h"

struct php_frames;

/* Its `self` is a struct php_frames. */
extern const struct frame_namer php_frame_namer;

/* Lets BPF code read the process and its children of fork. False if it is not PHP. */
bool php_frames_follow(struct php_frames *frames, struct process *process);
