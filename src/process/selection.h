/* Choosing processes by what they are, and not by pid. It reads only a few small files of each. */
#pragma once

#include "base/text.h"
#include "base/vector.h"
#include "process/containers.h"

/* A process must match one item of each list that is not empty. */
struct selection {
    struct strings names;
    struct strings units;
    struct strings cgroups;
    struct strings containers;
};

struct selector {
    const struct selection *selection;

    /* Appends what a runtime calls the program that this command line runs. */
    void (*name_program)(const struct strings *words, struct arena *, struct strings *out);

    struct containers containers;
};

bool selection_is_given(const struct selection *selection);
void selection_describe(const struct selection *selection, struct text *out); /* as options */

/* Never a kernel thread, or a process of sonde's own. */
bool selector_matches(struct selector *selector, pid_t pid);

/* The process's names, the most telling last. They are untrusted. */
struct strings selector_names(const struct selector *selector, pid_t pid, struct arena *arena);

void selector_close(struct selector *selector);
