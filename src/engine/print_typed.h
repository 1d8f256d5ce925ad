/* print(): a value with its type, member by member, leaving out those that are zero. */
#pragma once

#include "dlang/type.h"
#include "report/printer.h"

/* Only `size` of the value's bytes are there. */
void print_typed(const struct printer *printer, const struct type *type, const char *bytes,
                 size_t size);
