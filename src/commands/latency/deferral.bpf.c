/* The script's way to a struct deferring_thread (abi/timing_deferral.h). */
#include "bpf/routine.h"

/* Unlike copyin it can't fault, as a thread that exits still leaves its CPU once its memory has
 * gone. */
ROUTINE deferral_state(struct workspace *space, __u64 address)
{
    __u64 state = 0;

    if (space && address)
        user_read(&state, sizeof(state), address);
    return state;
}
