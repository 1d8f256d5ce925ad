/*
 * Puts the Java agent's library where a JVM can load it. It can't be unloaded, so each JVM gets one
 * copy, which every sonde of this build shares.
 */
#pragma once

#include "languages/java/attach/folder.h"

struct jvm_library {
    int fd;
    char path[96];        /* as the JVM sees it */
    char attach_path[32]; /* as sonde does, for uprobes */
    uint64_t sites_offset;
};

/* Also makes the folder. Either way, the caller closes it and `fd`, which is -1 if not open. */
bool jvm_library_open(struct jvm_library *library, struct jvm_folder *folder,
                      struct process *process, struct error *error);
