/* Java frames in stacks: tells the BPF walker about each JVM, and names what it finds. */
#pragma once

#include "languages/java/hotspot/lines.h"
#include "stacks/stacks.h"

struct java_frames;

/* Its `self` is a struct java_frames. */
extern const struct frame_namer java_frame_namer;

/* Where the agent's sites are in a process. */
void java_frames_set_sites(struct java_frames *frames, struct process *process, uint64_t address);

/* Sets the frame's names and line. They are not escaped, and `label` may hold one. */
void java_frame_describe(const struct java_source *source, uint32_t bytecode, struct text *label,
                         struct stack_frame *out);
