/* Opening files under a target's root directory, whose contents the target controls. */
#pragma once

#include <sys/types.h>

/* No link or ".." leads out of the root. A root of -1 is sonde's own. -1 with errno set. */
int root_open(int root_fd, const char *path, int flags, mode_t mode);

/* Opens for reading, but never a device or a pipe, for which merely opening has effects. */
int root_open_regular(int root_fd, const char *path);
