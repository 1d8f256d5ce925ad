/* Tells lost blocks from those that a process can still reach. */
#pragma once

#include "heap/reach/roots.h"

/* Sets the `reach` of every block in the live heap, and adds to the holders if there are any. */
bool reach_scan(const struct searched_process *searched, struct error *error);
