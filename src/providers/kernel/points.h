/* The places in the kernel that a program can be attached to. A kernel site's detail is one. */
#pragma once

#include "providers/host.h"
#include "providers/provider.h"

enum {
    /* For a firing's own_kernel_frames: the program, and the dispatcher or trampoline. */
    DISPATCH_FRAMES = 2,
};

enum point_kind {
    POINT_OF_PROGRAM, /* the one that the firing's attach_btf_id names */
    POINT_TRACEPOINT,
    POINT_KPROBE,
    POINT_KRETPROBE,
    POINT_CLOCK_ON_EACH_CPU,
    POINT_CLOCK_ON_ONE_CPU,
    POINT_SOFTWARE_EVENT,
};

struct point {
    enum point_kind kind;
    const char *name;   /* of a tracepoint, or of a function whose address is hidden */
    uint64_t address;   /* of a function */
    uint64_t period_ns; /* of a clock */
    unsigned counter;   /* of a software event */
};

/* Appends the site, with a copy of `point` as its detail. */
void points_add_site(struct host *host, struct sites *sites, struct site site, struct point point);

/*
 * A provider's attach, for any `self` that starts with a pointer to the host. Where the kernel
 * refuses some of many points, they are named and skipped.
 */
bool points_attach(void *self, const struct sites *sites, int program_fd, struct links *out,
                   struct error *error);

/* Whether one program can serve many tracepoints: Linux 6.10. It asks the kernel each time. */
bool points_tracepoints_take_cookies(void);

/* Whether a firing may have the attach type BPF_TRACE_KPROBE_MULTI: CONFIG_FPROBE. */
bool points_kprobes_attach_together(void);

/* Whether the kernel loads a program for this firing that reads these words of its context. */
bool points_accept(const struct firing *firing, uint32_t context_words);
