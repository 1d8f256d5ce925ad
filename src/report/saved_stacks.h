/* What the formats of saved stacks share. */
#pragma once

#include "report/weighted_stacks.h"

/* So that sums and differences of weights can't overflow. */
#define SAVED_MAX_TOTAL (UINT64_C(1) << 53)

enum {
    GZIP_WINDOW_BITS = 15 + 16, /* zlib's way to ask for gzip's header */
};

/* Untrusted bytes that need not end in a NUL. */
struct saved_string {
    const char *bytes;
    size_t length;
};

uint32_t saved_stacks_frame(struct weighted_stacks *stacks, struct saved_string function,
                            struct saved_string file, uint64_t line, enum stack_kind kind);
bool saved_stacks_add(struct weighted_stacks *stacks, const struct frame_indexes *frames,
                      uint64_t weight, struct error *error);

bool folded_read(const char *bytes, size_t size, struct weighted_stacks *out, struct error *error);
bool pprof_read(const char *bytes, size_t size, struct weighted_stacks *out, struct error *error);
bool stacks_json_read(const char *bytes, size_t size, struct weighted_stacks *out,
                      struct error *error);
