/* What the processor says of a page fault: the third argument of the page_fault tracepoints. */
#pragma once

struct page_fault_bits {
    unsigned was_present;
    unsigned is_write;
};

extern const struct page_fault_bits page_fault_bits;
