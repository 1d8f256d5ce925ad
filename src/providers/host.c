/* What providers ask of the follower. */
#include "providers/host.h"

#include "process/follower.h"

bool host_is_held(struct host *host, pid_t pid)
{
    const struct followed *followed = follower_find(host->follower, pid);

    return followed && followed->is_held;
}
