/*
 * Call frame information: reads .eh_frame, and boils each row down to a rule of 8 bytes that says
 * how to reach the caller (abi/unwind_rule.h). cfi.c is freestanding, so that an agent can
 * compile it too: it calls no library, allocates nothing, and reads only the bytes that it is
 * given.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "abi/unwind_rule.h"

/* Bytes that hold .eh_frame, and perhaps more, such as its whole segment. */
struct cfi_region {
    const uint8_t *bytes;
    uint64_t size;
    uint64_t address; /* of bytes[0]. Every other address is in the same space as this one */

    /* Optional, for bytes that may be unmapped. Those that it refuses read as the end. */
    bool (*can_read)(void *context, const uint8_t *byte);
    void *context;

    bool is_debug_frame; /* whose entries mark and find their CIE in another way */
};

/* A frame description entry, with what it needs of its CIE. Offsets are into the region. */
struct cfi_entry {
    uint64_t start;
    uint64_t end;
    uint64_t lsda; /* or 0 */
    uint64_t offset;
    uint64_t instructions[2]; /* from and to */
    uint64_t initial_instructions[2];
    uint64_t code_alignment;
    int64_t data_alignment;
    uint8_t pointer_encoding;
    bool is_signal_frame;
};

/* Reads the first sound entry at or after *offset, and moves past it. False at the end. */
bool cfi_next_entry(const struct cfi_region *region, uint64_t *offset, struct cfi_entry *out);

/* Where .eh_frame starts, according to the .eh_frame_hdr at this address; or 0. */
uint64_t cfi_frames_address(const struct cfi_region *region, uint64_t header_address);

/* Finds the entry for `pc` through .eh_frame_hdr, which must lie in the region too. */
bool cfi_find_entry(const struct cfi_region *region, uint64_t header_address, uint64_t pc,
                    struct cfi_entry *out);

/* The same index lists the entries by address. Its count is 0 if it can't be used. */
uint64_t cfi_index_count(const struct cfi_region *region, uint64_t header_address);
bool cfi_indexed_entry(const struct cfi_region *region, uint64_t header_address, uint64_t index,
                       struct cfi_entry *out);

/* A rule holds from `start` up to the next row. Return false to hear no more. */
typedef bool cfi_row_visitor(void *context, uint64_t start, struct unwind_rule rule);

void cfi_visit_rows(const struct cfi_region *region, const struct cfi_entry *entry,
                    cfi_row_visitor *visit, void *context);

/* For a return address, pass pc - 1: the call may be its function's last instruction. */
struct unwind_rule cfi_rule_at(const struct cfi_region *region, const struct cfi_entry *entry,
                               uint64_t pc);
