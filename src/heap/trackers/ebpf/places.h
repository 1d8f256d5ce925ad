/* Where the eBPF tracker's probes go in a file. */
#pragma once

#include "heap/trackers/ebpf/abi.h"
#include "heap/trackers/native/allocators.h"
#include "providers/uprobe/uprobe.h"

enum place_kind {
    PLACE_ENTRY,
    PLACE_RETURN, /* a uretprobe */
    PLACE_EXIT,
    PLACE_KINDS,
};

/* Their cookies hold a union heap_site without its tag. */
struct file_places {
    struct uprobe_places places[PLACE_KINDS];
    bool has_unknown_exit;
    bool avoids_uretprobes;
};

static inline uint64_t place_cookie(union heap_site site)
{
    return site_cookie(&(struct site){&(struct probe){0}, .data = site.data});
}

void file_places_find(struct file_places *out, const struct module *module,
                      const struct allocator_file *file);
void file_places_close(struct file_places *places);
