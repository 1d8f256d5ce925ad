/* Opening a file to write to, as root, where other users may have laid links. */
#pragma once

#include "base/error.h"

/*
 * Opens or makes the file, with `flags` such as O_TRUNC; -1 on failure. No link on the
 * way may belong to anyone but this user or root. The error says only why, so add what.
 */
int output_file_open(const char *path, int flags, struct error *error);
