/* How BPF code finds its way in a Go process. Compiled both for the host and for BPF. */
#pragma once

#include <linux/types.h>

#include "abi/image.h"

/* The runtime's assembly that moves between a goroutine's stack and its thread's. */
enum go_switch {
    GO_SYSTEMSTACK,
    GO_ASMCGOCALL,
    GO_MORESTACK,
    GO_CGOCALLBACK,
    GO_SWITCHES,
};

/* The values of the map `go_processes`, by program image. */
struct go_view {
    __s64 storage_offset; /* from the thread pointer to the variable that points to its g */
    __u64 storage_slot;   /* in a library: the address at which the loader leaves that offset */
    __u64 m_curg;         /* offsets in the runtime's structures */
    __u64 g_goid;
    struct {
        __u64 start;
        __u64 size;
        __u64 frame_bytes; /* with the return address */
    } switches[GO_SWITCHES];
};

/*
 * A second key, for a program that runs itself anew: its probes fire before sonde has heard of
 * that. Only the offsets count under it, and what they lead to is checked.
 */
static inline __attribute__((always_inline)) struct process_image go_any_run(__u64 code_bytes)
{
    return (struct process_image){.start_code = code_bytes};
}
