/* The maps in which heap_stacks.bpf.c keeps unwind rules and stack ids, by address. */
#pragma once

#include "providers/host.h"

struct uprobe_rules {
    int recents_fd;
    int rules_fd;
    int ids_fd;
};

bool uprobe_rules_open(struct uprobe_rules *rules, struct host *host, struct error *error);

/* For when addresses may have come to mean other code. */
void uprobe_rules_forget(const struct uprobe_rules *rules);
