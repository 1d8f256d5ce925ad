/* Mends what the kernel does to a semaphore in a file that lld or mold has linked. */
#pragma once

#include "base/error.h"
#include "process/process.h"
#include "providers/usdt/notes.h"

/* Whether two writable segments map the page of the file that the semaphore is in. */
bool semaphore_has_double(struct elf_file *elf, uint64_t semaphore);

/* Copies what the kernel has added to the double to the semaphore itself. */
bool semaphore_settle(const struct module *module, const struct usdt_note *note,
                      struct error *error);
