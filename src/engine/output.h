/*
 * Standard output, or the file that stands in for it. While tracing, a write never blocks: the
 * loop must stay free to serve targets, and to end. What can't be sent waits in the buffer.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/text.h"

struct output {
    struct text buffer;
    size_t sent; /* of the buffer */
    int fd;
    int first_fd; /* what freopen("") goes back to */
    bool is_socket;
    bool is_terminal;
    bool shares_stderr;
    int failure; /* the errno that closed it, or 0 */
};

/* `path` is NULL for standard output. */
bool output_open(struct output *output, const char *path, bool appends, struct error *error);
void output_close(struct output *output);

/* Sends what can be sent at once. */
void output_send(struct output *output);

/* Waits until all is sent, or until the user has made it plain that they won't wait. */
void output_flush(struct output *output);

static inline size_t output_backlog(const struct output *output)
{
    return output->buffer.length - output->sent;
}

/* freopen() and ftruncate(). */
bool output_reopen(struct output *output, const char *path, struct error *error);
void output_truncate(struct output *output);

/* Fails if output was lost for any reason but a reader that has gone. */
bool output_check(const struct output *output, struct error *error);
