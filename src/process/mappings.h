/* Reads the text of /proc/PID/maps. */
#pragma once

#include "process/process.h"

/* Appends a mapping for each sound line. Their paths are put in `arena`. */
void mappings_parse(const char *text, struct arena *arena, struct mappings *out);
