/* What the front end needs of types, beyond what it offers to others in type.h. */
#pragma once

#include "base/table.h"
#include "dlang/script.h"
#include "dlang/type.h"

/* What a type shares with its typedefs, because it may be completed after they are made. */
struct record {
    struct arena *arena;
    const char *name; /* "struct point", or NULL without a tag */
    uint32_t size;
    uint32_t alignment;
    struct members members;
    type_filler *fill;
    void *context;
    uint64_t key;
};

struct types {
    struct arena *arena;
    const struct environment *environment;
    const struct type *void_type, *char_type, *string;
    const struct type *integers[2][4]; /* by signedness, and the logarithm of the size */
    struct table imported;             /* from BTF */
    const struct btf *kernel;
    bool has_asked_for_kernel;
};

struct types *types_open(struct arena *arena, const struct environment *environment);
void types_close(struct types *types);

struct type *type_copy(struct types *types, const struct type *type);
/* `type` as it is now, with an alignment of its own, which may be lower. */
const struct type *type_aligned(struct types *types, const struct type *type, uint32_t alignment);
bool type_is_anonymous_record(const struct member *member);

/* int32_t, pid_t and the like, or NULL. */
const struct type *type_predefined(struct types *types, const char *name);

/* type_btf.c. These load the kernel's BTF. `name` is a typedef's, or has its keyword. */
const struct type *type_in_kernel(struct types *types, const char *name);
const struct type *type_of_kernel_symbol(struct types *types, const char *name);
const struct type *type_of_kernel_enumerator(struct types *types, const char *name, int64_t *value);
