/* A Java method as a stack shows it. */
#pragma once

#include "base/vector.h"
#include "languages/java/hotspot/hotspot.h"

struct java_line {
    uint32_t bytecode; /* the index of its first */
    uint32_t line;
};

/* The strings are untrusted. */
struct java_source {
    const char *name;       /* "com.example.Shop.checkout" */
    const char *file;       /* NULL if the class does not say */
    const char *descriptor; /* NULL unless its class has another method of that name */
    VECTOR(struct java_line) lines;
};

/* Reads the Method at this address. `arena` owns the result. */
bool java_source_read(const struct hotspot *vm, uint64_t method, struct arena *arena,
                      struct java_source *out);

/* 0 if it is not known. */
unsigned java_source_line(const struct java_source *source, uint32_t bytecode);
