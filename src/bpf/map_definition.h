/* How a library routine describes a map (bpf/routine.h), and how the generator describes its own.
 */
#pragma once

#include <linux/types.h>

/* As max_entries: one for each workspace. Look up space->slot for scratch memory of your own. */
#define ONE_FOR_EACH_WORKSPACE 0xffffffffU

struct map_definition {
    __u32 type; /* enum bpf_map_type */
    __u32 key_size;
    __u32 value_size;
    __u32 max_entries;
    __u32 flags;
};
