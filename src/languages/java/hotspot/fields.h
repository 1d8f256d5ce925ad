/* The fields that a class declares, with those that HotSpot adds. Their names are untrusted. */
#pragma once

#include "base/vector.h"
#include "languages/java/hotspot/hotspot.h"

struct java_field {
    uint32_t offset; /* in an instance, or in the Class object if it is static */
    bool is_static;
    uint64_t name; /* both for hotspot_read_symbol */
    uint64_t descriptor;
};

struct java_fields {
    VECTOR_OF(struct java_field);
};

/* The caller closes them. */
struct java_fields java_read_fields(const struct hotspot *vm, uint64_t class);
