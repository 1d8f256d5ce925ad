/* The page at /. */
#pragma once

#include "base/text.h"

/* `report` is plain text, and untrusted. `links` ends with NULL. */
void page_write(const char *report, const char *const *links, bool has_flame_graph,
                struct text *out);
