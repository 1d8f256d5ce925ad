/* Java frames in stacks: tells the BPF walker about each JVM, and names what it finds. */
#pragma once

#include "stacks/stacks.h"

struct java_frames;

/* Its `self` is a struct java_frames. */
extern const struct frame_namer java_frame_namer;

/* Where the agent's sites are in a process. */
void java_frames_set_sites(struct java_frames *frames, struct process *process, uint64_t address);
