/* The forms in which a report is written. */
#pragma once

#include "heap/report/findings.h"

struct metrics;

#define LEAKS_TOP_NOT_GIVEN UINT64_MAX

void report_as_text(const struct report *report, struct text *out);

/* One object on one line. */
void report_as_json(const struct report *report, struct text *out);

void report_as_folded(const struct report *report, struct text *out);
void report_as_flame_graph(const struct report *report, struct text *out);

void report_as_pprof(const struct report *report, struct text *out);
void report_as_metrics(const struct report *report, struct metrics *metrics);
