/* Any bytes as .eh_frame, or as its header, give rows that rise and stay inside their function. */
#include <assert.h>

#include "abi/cfi.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool check_row(void *context, uint64_t start, struct unwind_rule rule)
{
    struct cfi_entry *rest = context;

    assert(rest->start <= start && start < rest->end && rule.kind <= UNWIND_LINKED);
    rest->start = start + 1;
    return true;
}

static void check_entry(const struct cfi_region *region, const struct cfi_entry *entry)
{
    struct cfi_entry rest = *entry;

    cfi_visit_rows(region, entry, check_row, &rest);
    assert(cfi_rule_at(region, entry, entry->end - 1).kind != UNWIND_UNKNOWN);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cfi_region region = {data, size, 0x1000};
    struct cfi_entry entry;

    for (uint64_t at = 0; cfi_next_entry(&region, &at, &entry);)
        check_entry(&region, &entry);
    if (cfi_find_entry(&region, region.address, region.address + size, &entry))
        check_entry(&region, &entry);
    return 0;
}
