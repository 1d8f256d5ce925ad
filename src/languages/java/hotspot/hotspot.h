/* A HotSpot JVM, seen from outside by reading only. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/table.h"
#include "base/text.h"
#include "languages/java/abi/layout.h"
#include "process/process.h"

struct hotspot {
    struct process *process;
    struct module *library;
    unsigned release; /* 17, 21 and so on */
    struct java_layout layout;
    struct table fields; /* "Type::field" to an offset or a static's address; "Type" to its size */
    struct arena arena;
};

/* The process's libjvm, or NULL. */
struct module *hotspot_find_library(const struct process *process);

/* Needs no symbol table. Fails for another VM, or for a layout that we don't know. */
bool hotspot_open(struct hotspot *vm, struct process *process, struct error *error);
void hotspot_close(struct hotspot *vm);

/* A field's offset, a static field's address, or a type's size. */
bool hotspot_field(const struct hotspot *vm, const char *name, uint64_t *value);

/* The number of `size` bytes at an address, or 0 if it can't be read. */
uint64_t hotspot_number(const struct hotspot *vm, uint64_t address, size_t size);

static inline uint64_t hotspot_pointer(const struct hotspot *vm, uint64_t address)
{
    return hotspot_number(vm, address, sizeof(uint64_t));
}

/* The value of a named field of an object, or of a static field if `object` is 0. */
uint64_t hotspot_read_field(const struct hotspot *vm, uint64_t object, const char *name,
                            size_t size);

/* Replaces `out` with the text of a Symbol. */
bool hotspot_read_symbol(const struct hotspot *vm, uint64_t symbol, struct text *out);

/* The same for an entry of a constant pool. */
bool hotspot_read_pool_symbol(const struct hotspot *vm, uint64_t pool, unsigned index,
                              struct text *out);

/* From the symbol table: the address of a variable or function, or 0. */
uint64_t hotspot_symbol(const struct hotspot *vm, const char *name);

/* Whether it was started with DebugNonSafepoints, which the agent too turns on for a while. */
bool hotspot_describes_all_code(const struct module *library);

/* A -XX option that is on or off. It is `otherwise` if this JVM has no such option. */
bool hotspot_flag(const struct hotspot *vm, const char *name, bool otherwise);

#define HOTSPOT_PHASE_SYMBOL "_ZN12JvmtiEnvBase6_phaseE"

/* Whether it has finished starting, and has not begun to exit. Needs the symbol table. */
bool hotspot_is_running(const struct hotspot *vm);

/* How many of enum java_entry_kind build an ordinary frame. */
unsigned hotspot_entry_kinds(const struct hotspot *vm);

/* Where generated code may be. */
void hotspot_code_bounds(const struct hotspot *vm, uint64_t *start, uint64_t *end);

/* In debug information and line tables, from this release, no byte of a number is 0. */
enum {
    HOTSPOT_NUMBER_BIAS_RELEASE = 20,
};
