/* Whole aggregations, as printa() and the end of a run show them. */
#pragma once

#include "dlang/format.h"
#include "report/json.h"
#include "report/printer.h"

/* Joined by key: the keys, and then the value in each aggregation. */
void print_totals(const struct printer *printer, const struct totals *aggregations, size_t count);

/* The same, with the format carried out for each row. */
void print_totals_formatted(const struct printer *printer, const struct format *format,
                            const struct totals *aggregations, size_t count);

/* These write into printer->out, which must be the JSON writer's text too. */
void json_value(struct json *json, const struct printer *printer, const char *name,
                const struct value *value);
void json_totals(struct json *json, const struct printer *printer, const struct totals *totals);
