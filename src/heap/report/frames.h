/* What the named frames of an allocation's stack say about whose it is. */
#pragma once

#include "stacks/stacks.h"

/* How many of the innermost frames are only the way into the allocator, such as operator new. */
size_t frames_of_allocator(const struct stack_frames *frames);

/* Whether the C or C++ library allocated it for itself, and keeps it by design: a stdio buffer. */
bool frames_are_runtimes(const struct stack_frames *frames);

bool frames_make_thread_stack(const struct stack_frames *frames);

/* Such as a garbage collector's heap, to which it may keep no plain pointer. */
bool frames_are_a_languages_own(const struct stack_frames *frames);

/*
 * Whether malloc mapped it for itself, where that can't be told as it happens, as in musl; or a
 * runtime took it for the sake of another tracker.
 */
bool frames_are_allocators_heap(const struct stack_frames *frames);

/* Whether it is in the standard library of C, C++ or Rust, inlined or not. */
bool frame_is_standard(const struct stack_frame *frame);

/* Names the innermost frame that is the program's own, and no wrapper of the allocator. */
void frames_name_site(const struct stack_frames *frames, struct text *out);
