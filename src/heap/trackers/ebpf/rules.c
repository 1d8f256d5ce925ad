/* See uprobe_rules.h. */
#include "heap/trackers/ebpf/rules.h"

#include <bpf/bpf.h>

#include "heap/trackers/ebpf/abi.h"

bool uprobe_rules_open(struct uprobe_rules *rules, struct host *host, struct error *error)
{
    return (rules->recents_fd = host->map_fd(host, "heap_recents", error)) >= 0 &&
           (rules->rules_fd = host->map_fd(host, "heap_rules", error)) >= 0 &&
           (rules->ids_fd = host->map_fd(host, "heap_stack_ids", error)) >= 0;
}

static void empty(int map_fd)
{
    VECTOR(uint64_t) keys = {0};
    uint64_t key = 0;

    while (bpf_map_get_next_key(map_fd, keys.count ? &key : NULL, &key) == 0)
        vector_push(&keys, key);
    vector_for_each(each, &keys)
        bpf_map_delete_elem(map_fd, each);
    vector_close(&keys);
}

void uprobe_rules_forget(const struct uprobe_rules *rules)
{
    static const struct heap_recent blank;

    empty(rules->rules_fd);
    empty(rules->ids_fd);
    for (uint32_t slot = 0; bpf_map_update_elem(rules->recents_fd, &slot, &blank, BPF_ANY) == 0;)
        slot++;
}
