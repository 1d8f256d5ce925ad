/* Carries out the formats of printf() and printa(). */
#pragma once

#include "dlang/format.h"
#include "report/printer.h"

/* Where conversions find their values. */
struct format_arguments {
    const struct value *values;
    size_t count;

    /* Prints the aggregation that the conversion with the `index`th @ stands for. */
    void (*aggregation)(void *context, const struct format_piece *piece, size_t index);
    void *context;
};

void print_formatted(const struct printer *printer, const struct format *format,
                     const struct format_arguments *arguments);

/* One conversion, whose width and precision are settled. */
void print_conversion(const struct printer *printer, const struct format_piece *piece,
                      const struct value *value);
