/* The tcp, udp and ip providers. */
#include <time.h>

#include "base/clock.h"
#include "providers/kernel/network/hooks.h"

static void pass_packet(struct hooks *hooks, struct firing *firing)
{
    firing->arguments[0] = hook_left_argument(hooks, PACKET_BUFFER);
    firing->arguments[1] = firing->arguments[3] = hook_left_argument(hooks, PACKET_SOCKET);
    firing->arguments[2] = hook_left_argument(hooks, PACKET_RECORD);
    firing->arguments[4] = hook_left_argument(hooks, PACKET_TRANSPORT_HEADER);
    if (hooks->parameter == PROTOCOL_ANY) {
        firing->arguments[3] = hook_left_argument(hooks, PACKET_DEVICE);
        firing->arguments[4] = firing->arguments[5] = firing->arguments[2];
    }
    hook_socket_tables(hooks, hooks->parameter);
}

static void hook_send(struct hooks *hooks)
{
    pass_packet(hooks, hook_packet(hooks, PASSAGE_SENT, hooks->parameter));
}

static void hook_receive(struct hooks *hooks)
{
    pass_packet(hooks, hook_packet(hooks, PASSAGE_RECEIVED, hooks->parameter));
}

static void pass_only(struct hooks *hooks, struct firing *firing, enum measure measure)
{
    firing->guard = hook_if(hooks, firing->guard, hook_measure(hooks, measure, 0));
    pass_packet(hooks, firing);
}

/* A SYN that waits for ARP is sent from an interrupt, if ever. This must fire in connect(). */
static void hook_connect_request(struct hooks *hooks)
{
    struct firing *waiting = hook_tracepoint(hooks, "neigh_event_send_done");

    waiting->guard = location_routine(hooks->host->arena, "packet_awaits_neighbour",
                                      hook_tracepoint_argument(hooks, 0),
                                      hook_number(hooks, PROTOCOL_TCP), NULL);
    pass_only(hooks, waiting, MEASURE_OPENING);
    pass_only(hooks, hook_packet(hooks, PASSAGE_SENT, PROTOCOL_TCP), MEASURE_OPENING);
}

static void hook_accept_refused(struct hooks *hooks)
{
    pass_only(hooks, hook_packet(hooks, PASSAGE_SENT, PROTOCOL_TCP), MEASURE_REFUSAL);
}

/* At a tracepoint whose first argument is the socket. */
static struct firing *hook_socket(struct hooks *hooks, const char *tracepoint,
                                  const struct location *condition, const struct location *state,
                                  unsigned flags)
{
    struct firing *firing = hook_tracepoint(hooks, tracepoint);

    firing->guard = hook_if(hooks, condition,
                            location_routine(hooks->host->arena, "packet_implied",
                                             hook_tracepoint_argument(hooks, 0), state,
                                             hook_number(hooks, flags), NULL));
    pass_packet(hooks, firing);
    return firing;
}

static struct firing *hook_change(struct hooks *hooks, const struct location *condition,
                                  unsigned flags)
{
    return hook_socket(hooks, "inet_sock_set_state", condition,
                       hook_tracepoint_argument(hooks, CHANGE_TO), flags);
}

static void hook_connect_established(struct hooks *hooks)
{
    hook_change(hooks, hook_is_change(hooks, STATE_SYN_SENT, STATE_ESTABLISHED),
                SEGMENT_SYN | SEGMENT_ACK);
}

static void hook_accept_established(struct hooks *hooks)
{
    hook_change(hooks, hook_is_change(hooks, STATE_SYN_RECEIVED, STATE_ESTABLISHED), SEGMENT_ACK);
}

static void hook_connect_refused(struct hooks *hooks)
{
    const struct location *state =
        hook_member(hooks, hook_tracepoint_argument(hooks, 0), "sock_common", "skc_state");

    hook_socket(hooks, "tcp_receive_reset", hook_test(hooks, state, BPF_JEQ, STATE_SYN_SENT), state,
                SEGMENT_RESET | SEGMENT_ACK);
}

static void hook_state_change(struct hooks *hooks)
{
    const struct location *from = hook_tracepoint_argument(hooks, CHANGE_FROM);
    const struct location *differs = location_test(hooks->host->arena, from, BPF_JNE,
                                                   hook_tracepoint_argument(hooks, CHANGE_TO));

    hook_change(hooks, differs, 0)->arguments[5] = from;
}

/* clang-format off */
#define AS_PACKET {"struct sk_buff *", "pktinfo_t *"}, {"struct sock *", "csinfo_t *"}, \
                  {"struct traced_packet *", "ipinfo_t *"}
#define AS_TCP AS_PACKET, {"struct tcp_sock *", "tcpsinfo_t *"}, {"struct tcphdr *", "tcpinfo_t *"}
#define AS_UDP AS_PACKET, {"struct sock *", "udpsinfo_t *"}, {"struct udphdr *", "udpinfo_t *"}
#define AS_IP AS_PACKET, {"struct net_device *", "ifinfo_t *"}, \
              {"struct iphdr *", "ipv4info_t *"}, {"struct ipv6hdr *", "ipv6info_t *"}
/* clang-format on */

static const struct stable_definition tcp_probes[] = {
    {"send", hook_send, {AS_TCP}, PROTOCOL_TCP},
    {"receive", hook_receive, {AS_TCP}, PROTOCOL_TCP},
    {"connect-request", hook_connect_request, {AS_TCP}, PROTOCOL_TCP},
    {"connect-established", hook_connect_established, {AS_TCP}, PROTOCOL_TCP},
    {"connect-refused", hook_connect_refused, {AS_TCP}, PROTOCOL_TCP},
    {"accept-established", hook_accept_established, {AS_TCP}, PROTOCOL_TCP},
    {"accept-refused", hook_accept_refused, {AS_TCP}, PROTOCOL_TCP},
    {"state-change", hook_state_change, {AS_TCP, {"int", "tcplsinfo_t *"}}, PROTOCOL_TCP},
    {NULL},
};

static const struct stable_definition udp_probes[] = {
    {"send", hook_send, {AS_UDP}, PROTOCOL_UDP},
    {"receive", hook_receive, {AS_UDP}, PROTOCOL_UDP},
    {NULL},
};

static const struct stable_definition ip_probes[] = {
    {"send", hook_send, {AS_IP}, PROTOCOL_ANY},
    {"receive", hook_receive, {AS_IP}, PROTOCOL_ANY},
    {NULL},
};

static void *tcp_open(struct host *host)
{
    struct timespec tick;

    if (clock_getres(CLOCK_MONOTONIC_COARSE, &tick) == 0)
        host->define_constant(host, "TICK_RATE", (NS_PER_SECOND + tick.tv_nsec / 2) / tick.tv_nsec);
    return stable_open(host, "tcp", tcp_probes);
}

static void *udp_open(struct host *host)
{
    return stable_open(host, "udp", udp_probes);
}

static void *ip_open(struct host *host)
{
    return stable_open(host, "ip", ip_probes);
}

const struct provider tcp_provider = {.name = "tcp", .open = tcp_open, STABLE_OPERATIONS};
const struct provider udp_provider = {.name = "udp", .open = udp_open, STABLE_OPERATIONS};
const struct provider ip_provider = {.name = "ip", .open = ip_open, STABLE_OPERATIONS};
