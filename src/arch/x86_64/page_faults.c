/* The error code of a page fault. */
#include "arch/page_faults.h"

const struct page_fault_bits page_fault_bits = {.was_present = 1, .is_write = 2};
