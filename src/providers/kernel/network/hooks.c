/* Builds sites out of the tracepoints that every packet passes. */
#include "providers/kernel/network/hooks.h"

/* The context of the iterator over all open files. */
enum {
    ITERATED_TASK = 1,
    ITERATED_FILE = 3,
};

void hook_socket_tables(struct hooks *hooks, enum protocol protocol)
{
    struct arena *arena = hooks->host->arena;
    const struct location *first = hook_tracepoint_argument(hooks, 0);

    hook_support(hooks, "net_dev_queue", location_routine(arena, "socket_note_send", first, NULL));
    if (protocol != PROTOCOL_TCP)
        hook_support_call(hooks, AT_RETURN, "bind", "socket_note_bind");
    if (protocol != PROTOCOL_UDP) {
        hook_support(hooks, "tcp_destroy_sock",
                     location_routine(arena, "socket_note_end", first, NULL));
        hook_support(hooks, "inet_sock_set_state",
                     location_routine(arena, "socket_note_state", first,
                                      hook_tracepoint_argument(hooks, CHANGE_FROM),
                                      hook_tracepoint_argument(hooks, CHANGE_TO), NULL));
    }
    hook_iterate(hooks, "bpf_iter_task_file",
                 location_routine(arena, "socket_note_file",
                                  hook_tracepoint_argument(hooks, ITERATED_TASK),
                                  hook_tracepoint_argument(hooks, ITERATED_FILE), NULL));
}

struct firing *hook_packet(struct hooks *hooks, enum passage passage, enum protocol protocol)
{
    bool is_sent = passage == PASSAGE_SENT;
    struct firing *firing = hook_tracepoint(hooks, is_sent ? "net_dev_queue" : "netif_receive_skb");

    firing->guard =
        location_routine(hooks->host->arena, is_sent ? "packet_sent" : "packet_received",
                         hook_tracepoint_argument(hooks, 0), hook_number(hooks, protocol), NULL);
    return firing;
}

const struct location *hook_measure(struct hooks *hooks, enum measure measure, unsigned version)
{
    return location_routine(hooks->host->arena, "packet_measure", hook_number(hooks, measure),
                            hook_number(hooks, version), NULL);
}

const struct location *hook_is_change(struct hooks *hooks, enum socket_state from,
                                      enum socket_state to)
{
    return hook_if(hooks,
                   hook_test(hooks, hook_tracepoint_argument(hooks, CHANGE_FROM), BPF_JEQ, from),
                   hook_test(hooks, hook_tracepoint_argument(hooks, CHANGE_TO), BPF_JEQ, to));
}
