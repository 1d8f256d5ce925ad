/* What the user asked `sonde leaks` for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/vector.h"

struct leaks_options {
    /* What to track. */
    const char *command; /* -c, or NULL */
    pid_t pid;           /* -p, or 0 */
    bool tracks_native;
    bool tracks_managed;
    bool tracks_descriptors; /* in place of memory */
    bool in_kernel;
    bool pins;
    bool unpins;

    /* How. */
    bool without_agent;
    uint64_t sample_bytes; /* the mean distance between samples; 0 tracks every block */
    uint64_t buffer_bytes; /* of a tracker's ring; 0 for its default */
    struct strings pool_allocators;
    struct strings pool_releasers;
    uint64_t interval_ns; /* 0 for one report, at the end */
    bool finds_holders;
    bool allows_pause; /* for the whole search, where the process can't be copied */

    /* What to report. */
    uint64_t older_than_ns;
    uint64_t min_size;
    uint64_t top;    /* 0 for all */
    bool shows_peak; /* in place of what is outstanding */
    bool shows_runtime;
    bool as_json;
    bool as_folded;
    const char *flamegraph_path;
    const char *pprof_path;
    bool shows_all_frames;
    struct strings suppression_paths;
    const char *baseline_path;
    uint64_t error_exitcode;
};
