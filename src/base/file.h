/* Whole reads and writes, which survive interruptions and short counts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "base/text.h"

/* Append everything up to the end of the file. They work on /proc, whose files have no size. */
bool file_read(const char *path, struct text *out, struct error *error);
bool file_read_descriptor(int fd, struct text *out); /* false with errno set */

/* For what a user names, which may have no end: it stops soon after `out` has more than `limit`. */
bool file_read_up_to(const char *path, size_t limit, struct text *out, struct error *error);

bool file_write_all(int fd, const void *bytes, size_t size); /* false with errno set */

enum {
    FILE_MOST_SENT = 253, /* the kernel's SCM_MAX_FD */
};

/* Sends bytes and descriptors over a Unix socket, without waiting. False with errno set. */
bool file_send(int socket_fd, const void *bytes, size_t size, const int *fds, size_t count);

/* Closes *fd if it is open, and sets it to -1. It leaves errno alone. */
void file_close(int *fd);
