/* What sonde sets up for the agent that records probe hits. */
#pragma once

#include "abi/liveness.h"
#include "abi/recorder_writer.h"

#define RECORDER_SETUP_NAME "recorder-setup"

enum recorder_state {
    RECORDER_FORKED, /* the kernel wipes the state's page in a child */
    RECORDER_LIVE,
};

/* Read-only in the process. A later sonde reads the first three members: never change them. */
struct recorder_setup {
    struct liveness liveness;
    struct recorder_rings *rings;
    uint64_t rings_size;
    enum recorder_state *state;
    struct recorder_clock clock;
};
