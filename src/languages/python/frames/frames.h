/* The user-space half of Python's stack frames: fills their maps, and names entries. */
#pragma once

#include "stacks/stacks.h"

extern const struct frame_namer python_frame_namer;
