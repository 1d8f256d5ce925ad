/* How the providers of user probes read and write the parts of a probe's name. */
#pragma once

#include <sys/types.h>

#include "base/arena.h"
#include "process/process.h"

enum {
    PROVIDER_NAME_BYTES = 256,
};

/*
 * Splits "name123" into its name, which may be a glob, and the process id. False unless it ends in
 * digits, and then `name` is left as it was.
 */
bool naming_split_provider(const char *provider, char name[PROVIDER_NAME_BYTES], pid_t *pid);

/* A function as probes show it: demangled, without its parameters. */
const char *naming_function(struct arena *arena, const struct symbol *symbol);

/* The function around an address as linked, or else the module and the address. */
const char *naming_address(struct arena *arena, const struct module *module, uint64_t address);

/* Whether the pattern means the symbol, with all of its scopes (spelling.h). */
bool naming_matches(const char *pattern, const struct symbol *symbol);

/* A name or a glob as a part of a description: in quotes, if it needs them. */
const char *naming_quote(struct arena *arena, const char *name);
