/*
 * The rest of a system call that a stop has cut short. The thread makes it alone, in the stub, from
 * a frame below its red zone, and then returns from the first call with the result of the whole.
 */
#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "arch/thread.h"

enum {
    CONTINUATION_STEPS = 3,
};

struct continuation_step {
    struct system_call call;
    int64_t expected; /* the result after which the next step is taken; -1 in the last */
    uint64_t counter; /* of 32 bits that a positive result is added to; 0 if it is the result */
};

struct continuation {
    int64_t result; /* so far, which is returned if a signal handler runs */
    int64_t added_at_timeout;

    /* Before each step, unless its fd is -1. Unlike a write, poll ends at any signal handler. */
    struct pollfd awaited;
    int32_t timeout_ms;
    int16_t final_events; /* that end the call */

    /* Only sonde reads these, at a later stop. */
    int64_t number;
    uint64_t deadline_ns;
};

/* What the steps' arguments point to. */
union continuation_data {
    struct {
        struct iovec vector;
        struct msghdr messages[2];
    };
    struct {
        struct timespec timeout;
        uint64_t words[3];
    };
};

struct continuation_plan {
    struct continuation state;
    struct continuation_step steps[CONTINUATION_STEPS];
    size_t step_count;
    union continuation_data data;

    /* Where these will be in the process. */
    uint64_t frame;
    uint64_t result_address;
    uint64_t data_address;
};

/* A frame that a thread is at work on. */
struct continuation_progress {
    uint64_t result_address;
    struct continuation state;
    struct continuation_step step;
    struct thread_registers caller; /* at the end of the first call, with the result so far */
};

/* Whether the thread is at the end of a step. The stub may be anywhere. */
bool continuation_find(pid_t tid, const struct thread_registers *registers,
                       struct continuation_progress *out);

/* An empty plan. Its frame is small enough for the room that a runtime keeps free on a stack. */
struct continuation_plan continuation_begin(const struct thread_registers *caller);

/* Writes the frame, and then sends the thread to the stub in one step. */
bool continuation_start(pid_t tid, const struct thread_registers *caller,
                        const struct continuation_plan *plan, uint64_t stub);
