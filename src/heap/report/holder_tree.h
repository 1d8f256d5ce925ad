/* The holders in a report: what each keeps alive of the report's findings. */
#pragma once

#include "heap/report/findings.h"
#include "report/json.h"

/* "root -> step -> step" */
void holder_write_path(const struct holder *holder, struct text *out);
void holder_write_json_path(const struct holder *holder, const char *name, struct json *json);

void holder_tree_as_text(const struct report *report, uint64_t most_roots, struct text *out);
void holder_tree_as_json(const struct report *report, struct json *json);
