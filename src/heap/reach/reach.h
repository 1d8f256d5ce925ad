/* Tells lost blocks from those that an ending process could still have reached. */
#pragma once

#include "heap/reach/roots.h"

/* Sets the `reach` of every block in the live heap. */
bool reach_scan(const struct ending_process *ending, struct error *error);
