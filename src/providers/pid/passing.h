/* How a value of a DWARF type is passed to a function, which D's types have too little to say. */
#pragma once

#include <elfutils/libdw.h>

#include "arch/calling.h"

/* For the DW_AT_type of a parameter or a function. False if the debug information does not say. */
bool passing_describe(Dwarf_Die *typed, struct call_value *out);
