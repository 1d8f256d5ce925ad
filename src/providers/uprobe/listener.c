/* sonde's side of the map uprobe_listener. */
#include "providers/uprobe/listener.h"

#include <bpf/bpf.h>

#include "base/kernel_features.h"
#include "providers/uprobe/request.h"

#define MAP_NAME "uprobe_listener"

bool listener_is_needed(struct host *host)
{
    return host->uses_map(host, MAP_NAME);
}

/* Only a program can tell where a task is, and the kernel's test run calls it in ours. */
void listener_start(struct host *host)
{
    struct firing *firing = ARENA_NEW(host->arena, struct firing);
    LIBBPF_OPTS(bpf_test_run_opts, options);
    struct error error;
    int program;

    if (!kernel_has(FEATURE_BTF))
        return;
    *firing = (struct firing){
        .program_type = BPF_PROG_TYPE_RAW_TRACEPOINT,
        .in_user_code = true,
        .passes_gate = true,
        .identity = IDENTITY_CONSTANT,
        .guard = location_routine(host->arena, "uprobe_listen", NULL),
    };
    program = host->load_hidden(host, firing, &error);
    if (program >= 0 && bpf_prog_test_run_opts(program, &options) == 0)
        return;
    if (program >= 0)
        error_set_errno(&error, "can't run a program");
    notice(host->notifier, "if sonde is killed or suspended, a thread may wait two seconds: %s",
           error.message);
}

void listener_stop(struct host *host)
{
    const uint32_t only = 0;
    struct error ignored;

    if (listener_is_needed(host))
        bpf_map_update_elem(host->map_fd(host, MAP_NAME, &ignored), &only,
                            &(struct request_listener){.has_left = true}, BPF_ANY);
}
