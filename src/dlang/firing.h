/*
 * How a site fires: what kind of program runs there, how it learns which probe fired, and where
 * the arguments are. Sites that point at the same firing and run the same clauses share a program.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>

#include "abi/programs.h"
#include "dlang/location.h"

enum identity {
    /* The attach cookie holds the probe's id and the site's data. */
    IDENTITY_COOKIE,
    /* Many probes share an attach point, and `selector` says which site fired, if any. */
    IDENTITY_SELECTOR,
    /* Each site has a program of its own, for attach points that take no cookie. */
    IDENTITY_CONSTANT,
};

struct firing {
    enum bpf_prog_type program_type;
    unsigned attach_type; /* expected_attach_type */
    uint32_t attach_btf_id;
    int attach_btf_fd; /* of a kernel module's BTF, or 0 */

    bool can_sleep;    /* its program may be sleepable, if a clause reads user memory */
    bool in_user_code; /* there is no kernel stack to show */
    bool passes_gate;  /* fires before BEGIN has finished, and after exit() */
    bool stands_in;    /* its routines see another thread as the current one: abi/stand_in.h */

    const struct location *in_kernel; /* if given, there is a kernel stack only while it is not 0 */

    /* The frames of tracing itself, the program's among them, at the top of a kernel stack. */
    unsigned own_kernel_frames;

    enum identity identity;
    const struct location *selector; /* may not call a routine, as there is no workspace yet */
    uint32_t selector_limit;         /* if not 0, all selectors are below it: look up in an array */

    /* If given, it is evaluated before the arguments, and no clause runs unless it is nonzero. */
    const struct location *guard;
    unsigned most_repeats; /* of guard and clauses, while the guard sets space->fires_again */

    /*
     * Makes this a program that replays firings which have happened earlier. After the guard, it is
     * evaluated until it gives FEED_END. Each time it makes the workspace that of one firing, with
     * its time and thread, and says which of the program's parts is to run. A part has a firing of
     * its own, of which only the guard and the arguments count, and they may not read the context.
     * Only a round with another thread_key, which may be 0, stores the last thread's variables.
     */
    const struct location *feeder;
    bool picks_clauses; /* of a part: its Nth clause runs only if the site's data has bit N */

    /* arg0 and so on. Only those that a clause uses are evaluated; NULL reads as 0. */
    const struct location *arguments[PROBE_ARGUMENT_COUNT];
    const struct location *error_number; /* errno; NULL for the thread's last error */
};
