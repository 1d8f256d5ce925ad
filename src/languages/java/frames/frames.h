/* Java frames in stacks: tells the BPF walker about each JVM, and names what it finds. */
#pragma once

#include "stacks/stacks.h"

struct java_frames;

/* Adds Java to the languages of `stacks`. It only ever reads a process. */
struct java_frames *java_frames_open(struct stacks *stacks, struct stack_maps maps);

/* Call often: a JVM makes its code cache some time after it has loaded its library. */
void java_frames_refresh(struct java_frames *frames);

/* Where the agent's sites are in a process. */
void java_frames_set_sites(struct java_frames *frames, struct process *process, uint64_t address);

void java_frames_close(struct java_frames *frames);
