/*
 * The mib provider: SNMP's counters, with arg0 the amount by which one grows. Linux's own have no
 * tracepoints, so each is told from the packets, the changes of state or the drops that it counts.
 */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "providers/kernel/network/hooks.h"
#include "stacks/kernel_symbols.h"

enum source {
    SENT = PASSAGE_SENT,
    RECEIVED = PASSAGE_RECEIVED,
    SEQUENCED, /* received, and compared with what the socket expects */
    DROPPED,
    REJECTED,  /* answered with a reset */
    UNROUTED,  /* a system call found no route, or a router did not */
    DELIVERED, /* from here on, the measure is an enum socket_measure */
    UNSENT,    /* a call that sends has failed */
    CHANGED,
    CLOSED,
    TIMER,
    TIMED_OUT,
    RESENT_EARLY,
    RESENT_BY_SACK,
};

struct counter {
    const char *name;
    enum source source;
    enum protocol protocol;
    unsigned version; /* of IP, or 0 for both */
    unsigned measure;
    const char *cause; /* reasons for dropping, or a timer's function */
    enum socket_state from[2];
    enum socket_state to;
};

/* clang-format off */
#define IP(version) PROTOCOL_ANY, version
#define TCP PROTOCOL_TCP, 0
#define UDP PROTOCOL_UDP, 0
#define BYTES_AND_SEGMENTS(stem, source, measure) \
    {stem "Bytes", source, TCP, measure}, {stem "Segs", source, TCP, (measure) + MEASURE_IN_SEGMENTS}
#define ICMP(name, type) \
    {"icmpIn" name, RECEIVED, PROTOCOL_ICMP, 4, MEASURE_ICMP_TYPE + (type)}, \
    {"icmpOut" name, SENT, PROTOCOL_ICMP, 4, MEASURE_ICMP_TYPE + (type)}
#define ICMP6(name, type) \
    {"ipv6IfIcmpIn" name, RECEIVED, PROTOCOL_ICMP6, 6, MEASURE_ICMP_TYPE + (type)}, \
    {"ipv6IfIcmpOut" name, SENT, PROTOCOL_ICMP6, 6, MEASURE_ICMP_TYPE + (type)}
#define BAD_ICMP "ICMP_CSUM PKT_TOO_SMALL"
#define BAD_DISCOVERY "IPV6_NDISC_FRAG IPV6_NDISC_HOP_LIMIT IPV6_NDISC_BAD_CODE IPV6_NDISC_BAD_OPTIONS"
#define DISCARDED_IN "IP_RPFILTER UNICAST_IN_L2_MULTICAST NETFILTER_DROP NOMEM"
#define DISCARDED_OUT "NETFILTER_DROP BPF_CGROUP_EGRESS NEIGH_CREATEFAIL NEIGH_FAILED NEIGH_QUEUEFULL QDISC_DROP"
#define UNFINISHED "FRAG_REASM_TIMEOUT FRAG_TOO_FAR"
#define BAD_ICMP6(name, type) \
    {"ipv6IfIcmpInBad" name, DROPPED, PROTOCOL_ICMP6, 6, MEASURE_ICMP_TYPE + (type), BAD_DISCOVERY}

static const struct counter counters[] = {
    {"icmpInMsgs", RECEIVED, PROTOCOL_ICMP, 4}, {"icmpOutMsgs", SENT, PROTOCOL_ICMP, 4},
    ICMP("EchoReps", 0), ICMP("DestUnreachs", 3), ICMP("SrcQuenchs", 4), ICMP("Redirects", 5),
    ICMP("Echos", 8), ICMP("TimeExcds", 11), ICMP("ParmProbs", 12), ICMP("Timestamps", 13),
    ICMP("TimestampReps", 14), ICMP("AddrMasks", 17), ICMP("AddrMaskReps", 18),
    {"icmpInCksumErrs", DROPPED, PROTOCOL_ICMP, 4, .cause = "ICMP_CSUM"},
    {"icmpInErrors", DROPPED, PROTOCOL_ICMP, 4, .cause = BAD_ICMP},
    {"icmpInUnknowns", RECEIVED, PROTOCOL_ICMP, 4, MEASURE_UNKNOWN_ICMP},
    {"icmpInFragNeeded", RECEIVED, PROTOCOL_ICMP, 4, MEASURE_ICMP_CODE + 4},
    {"icmpOutFragNeeded", SENT, PROTOCOL_ICMP, 4, MEASURE_ICMP_CODE + 4},

    {"ipv6IfIcmpInMsgs", RECEIVED, PROTOCOL_ICMP6, 6}, {"ipv6IfIcmpOutMsgs", SENT, PROTOCOL_ICMP6, 6},
    ICMP6("DestUnreachs", 1), ICMP6("PktTooBigs", 2), ICMP6("TimeExcds", 3), ICMP6("ParmProblems", 4),
    ICMP6("Echos", 128), ICMP6("EchoReplies", 129), ICMP6("GroupMembQueries", 130),
    ICMP6("GroupMembResponses", 131), ICMP6("GroupMembReductions", 132),
    ICMP6("RouterSolicits", 133), ICMP6("RouterAdvertisements", 134),
    ICMP6("NeighborSolicits", 135), ICMP6("NeighborAdvertisements", 136), ICMP6("Redirects", 137),
    BAD_ICMP6("NeighborSolicitations", 135), BAD_ICMP6("NeighborAdvertisements", 136),
    BAD_ICMP6("Redirects", 137),
    {"ipv6IfIcmpBadHoplimit", DROPPED, PROTOCOL_ICMP6, 6, .cause = "IPV6_NDISC_HOP_LIMIT"},
    {"ipv6IfIcmpInErrors", DROPPED, PROTOCOL_ICMP6, 6, .cause = BAD_ICMP},
    {"ipv6IfIcmpInAdminProhibs", RECEIVED, PROTOCOL_ICMP6, 6, MEASURE_ICMP_CODE + 1},
    {"ipv6IfIcmpOutAdminProhibs", SENT, PROTOCOL_ICMP6, 6, MEASURE_ICMP_CODE + 1},
    {"ipv6IfIcmpInGroupMembTotal", RECEIVED, PROTOCOL_ICMP6, 6, MEASURE_GROUP_MESSAGES},

    {"ipInReceives", RECEIVED, IP(4)},
    {"ipInDelivers", RECEIVED, IP(4), MEASURE_LOCAL},
    {"ipOutRequests", SENT, IP(4), MEASURE_OWN},
    {"ipForwDatagrams", SENT, IP(4), MEASURE_FORWARDED},
    {"ipFragCreates", SENT, IP(4), MEASURE_FRAGMENTS},
    {"ipFragOKs", SENT, IP(4), MEASURE_FIRST_FRAGMENTS},
    {"ipReasmReqds", RECEIVED, IP(4), MEASURE_FRAGMENTS},
    {"ipInCksumErrs", DROPPED, IP(4), .cause = "IP_CSUM"},
    {"ipInHdrErrors", DROPPED, IP(4), .cause = "IP_INHDR"},
    {"ipInAddrErrors", DROPPED, IP(4), .cause = "IP_INADDRERRORS"},
    {"ipInUnknownProtos", DROPPED, IP(4), .cause = "IP_NOPROTO"},
    {"ipForwProhibits", DROPPED, IP(4), .cause = "IP_INADDRERRORS"},
    {"ipInDiscards", DROPPED, IP(4), MEASURE_FORWARDED, DISCARDED_IN},
    {"ipOutDiscards", DROPPED, IP(4), MEASURE_OWN, DISCARDED_OUT},
    {"ipOutNoRoutes", UNROUTED, IP(4), .cause = "IP_INNOROUTES"},
    {"ipFragFails", DROPPED, IP(4), .cause = "PKT_TOO_BIG"},
    {"ipReasmDuplicates", DROPPED, IP(4), .cause = "DUP_FRAG"},
    {"ipReasmFails", DROPPED, IP(4), .cause = UNFINISHED},
    {"ipsecInFailed", DROPPED, IP(0), .cause = "XFRM_POLICY"},

    {"ipv6InReceives", RECEIVED, IP(6)},
    {"ipv6InDelivers", RECEIVED, IP(6), MEASURE_LOCAL},
    {"ipv6InMcastPkts", RECEIVED, IP(6), MEASURE_MULTICAST},
    {"ipv6OutRequests", SENT, IP(6), MEASURE_OWN},
    {"ipv6OutMcastPkts", SENT, IP(6), MEASURE_MULTICAST},
    {"ipv6OutForwDatagrams", SENT, IP(6), MEASURE_FORWARDED},
    {"ipv6OutFragCreates", SENT, IP(6), MEASURE_FRAGMENTS},
    {"ipv6OutFragOKs", SENT, IP(6), MEASURE_FIRST_FRAGMENTS},
    {"ipv6ReasmReqds", RECEIVED, IP(6), MEASURE_FRAGMENTS},
    {"ipv6InUnknownProtos", DROPPED, IP(6), .cause = "IP_NOPROTO"},
    {"ipv6InHdrErrors", DROPPED, IP(6), .cause = "IP_INHDR IPV6_BAD_EXTHDR"},
    {"ipv6InTruncatedPkts", DROPPED, IP(6), .cause = "PKT_TOO_SMALL"},
    {"ipv6InAddrErrors", DROPPED, IP(6), .cause = "IP_INADDRERRORS"},
    {"ipv6ForwProhibits", DROPPED, IP(6), .cause = "IP_INADDRERRORS"},
    {"ipv6InNoRoutes", DROPPED, IP(6), .cause = "IP_INNOROUTES"},
    {"ipv6InTooBigErrors", DROPPED, IP(6), .cause = "PKT_TOO_BIG"},
    {"ipv6OutFragFails", DROPPED, IP(6), .cause = "PKT_TOO_BIG"},
    {"ipv6InDiscards", DROPPED, IP(6), MEASURE_FORWARDED, DISCARDED_IN},
    {"ipv6OutDiscards", DROPPED, IP(6), MEASURE_OWN, DISCARDED_OUT},
    {"ipv6OutNoRoutes", UNROUTED, IP(6), .cause = "IP_OUTNOROUTES"},
    {"ipv6ReasmDuplicates", DROPPED, IP(6), .cause = "DUP_FRAG"},
    {"ipv6ReasmFails", DROPPED, IP(6), .cause = UNFINISHED},

    {"rawipOutDatagrams", SENT, IP(0), MEASURE_RAW},
    {"rawipInDatagrams", DELIVERED, IP(0), SOCKET_IS_RAW},
    {"rawipOutErrors", UNSENT, IP(0), SOCKET_IS_RAW},

    {"sctpInSCTPPkts", RECEIVED, PROTOCOL_SCTP},
    {"sctpOutSCTPPkts", SENT, PROTOCOL_SCTP},

    {"tcpActiveOpens", CHANGED, TCP, .from = {STATE_CLOSED}, STATE_SYN_SENT},
    {"tcpPassiveOpens", CHANGED, TCP, .from = {STATE_LISTEN}, STATE_SYN_RECEIVED},
    {"tcpAttemptFails", CHANGED, TCP, .from = {STATE_SYN_SENT, STATE_SYN_RECEIVED}, STATE_CLOSED},
    {"tcpEstabResets", CHANGED, TCP, .from = {STATE_ESTABLISHED, STATE_CLOSE_WAIT}, STATE_CLOSED},
    {"tcpOutSegs", SENT, TCP},
    {"tcpOutAck", SENT, TCP, MEASURE_BARE_ACKS},
    {"tcpOutControl", SENT, TCP, MEASURE_CONTROL},
    {"tcpOutRsts", SENT, TCP, MEASURE_RESETS},
    {"tcpOutUrg", SENT, TCP, MEASURE_URGENT},
    {"tcpOutWinProbe", SENT, TCP, MEASURE_WINDOW_PROBES},
    BYTES_AND_SEGMENTS("tcpOutData", SENT, MEASURE_NEW_BYTES),
    BYTES_AND_SEGMENTS("tcpRetrans", SENT, MEASURE_RESENT_BYTES),
    {"tcpInSegs", RECEIVED, TCP},
    {"tcpListenDrop", RECEIVED, TCP, MEASURE_LISTEN_OVERFLOW},
    BYTES_AND_SEGMENTS("tcpInDataInorder", SEQUENCED, MEASURE_IN_ORDER_BYTES),
    BYTES_AND_SEGMENTS("tcpInDataUnorder", SEQUENCED, MEASURE_EARLY_BYTES),
    BYTES_AND_SEGMENTS("tcpInDataDup", SEQUENCED, MEASURE_DUPLICATE_BYTES),
    BYTES_AND_SEGMENTS("tcpInDataPartDup", SEQUENCED, MEASURE_PARTLY_DUPLICATE_BYTES),
    BYTES_AND_SEGMENTS("tcpInDataPastWin", SEQUENCED, MEASURE_PAST_WINDOW_BYTES),
    BYTES_AND_SEGMENTS("tcpInAck", SEQUENCED, MEASURE_ACKNOWLEDGED_BYTES),
    {"tcpInDupAck", SEQUENCED, TCP, MEASURE_DUPLICATE_ACKS},
    {"tcpInAckUnsent", SEQUENCED, TCP, MEASURE_ACKS_OF_UNSENT},
    {"tcpInErrs", DROPPED, TCP, .cause = "TCP_CSUM PKT_TOO_SMALL"},
    {"tcpInClosed", REJECTED, TCP, MEASURE_WITH_DATA},
    {"tcpInWinProbe", RECEIVED, TCP, MEASURE_WINDOW_PROBES_IN},
    {"tcpOutAckDelayed", TIMER, TCP, SOCKET_OWES_ACK, "tcp_delack_timer"},
    {"tcpOutFastRetrans", RESENT_EARLY, TCP},
    {"tcpOutSackRetransSegs", RESENT_BY_SACK, TCP},
    {"tcpTimRetrans", TIMED_OUT, TCP},
    {"tcpTimRetransDrop", CLOSED, TCP, SOCKET_GAVE_UP_RESENDING},
    {"tcpTimKeepalive", TIMER, TCP, SOCKET_KEEPS_ALIVE, "tcp_keepalive_timer"},
    {"tcpTimKeepaliveProbe", SENT, TCP, MEASURE_KEEPALIVES},
    {"tcpTimKeepaliveDrop", CLOSED, TCP, SOCKET_GAVE_UP_KEEPALIVES},

    {"udpInDatagrams", RECEIVED, UDP, MEASURE_WITH_SOCKET},
    {"udpHCInDatagrams", RECEIVED, UDP, MEASURE_WITH_SOCKET},
    {"udpOutDatagrams", SENT, UDP},
    {"udpHCOutDatagrams", SENT, UDP},
    {"udpNoPorts", DROPPED, UDP, .cause = "NO_SOCKET"},
    {"udpInCksumErrs", DROPPED, UDP, .cause = "UDP_CSUM"},
    {"udpInOverflows", DROPPED, UDP, .cause = "SOCKET_RCVBUFF PROTO_MEM"},
    {"udpInErrors", DROPPED, UDP, .cause = "UDP_CSUM PKT_TOO_SMALL SOCKET_RCVBUFF PROTO_MEM SOCKET_FILTER XFRM_POLICY"},
    {"udpOutErrors", UNSENT, UDP, SOCKET_IS_UDP},
};
/* clang-format on */

static const char unseen[] =
    "icmpInBadRedirects icmpInOverflows icmpOutDrops icmpOutErrors ipReasmOKs ipReasmPartDups "
    "ipsecInSucceeded ipv6IfIcmpInGroupMembBadQueries ipv6IfIcmpInGroupMembBadReports "
    "ipv6IfIcmpInGroupMembOurReports ipv6IfIcmpInOverflows ipv6IfIcmpOutErrors ipv6ReasmOKs "
    "ipv6ReasmPartDups rawipInCksumErrs rawipInErrors rawipInOverflows "
    "tcpInWinUpdate tcpListenDropQ0 tcpOutWinUpdate tcpRttNoUpdate tcpRttUpdate";

static const char of_sctp[] =
    "sctpAborted sctpActiveEstab sctpChecksumError sctpCurrEstab sctpFragUsrMsgs sctpInAck "
    "sctpInAckUnsent sctpInClosed sctpInCtrlChunks sctpInDupAck sctpInInvalidCookie "
    "sctpInOrderChunks sctpInUnorderChunks sctpListenDrop sctpOutAck sctpOutAckDelayed "
    "sctpOutCtrlChunks sctpOutFastRetrans sctpOutOfBlue sctpOutOrderChunks sctpOutUnorderChunks "
    "sctpOutWinProbe sctpOutWinUpdate sctpPassiveEstab sctpReasmUsrMsgs sctpRetransChunks "
    "sctpShutdowns sctpTimHeartBeatDrop sctpTimHeartBeatProbe sctpTimRetrans sctpTimRetransDrop";

/* Solaris's two IP layers hand packets to each other, and it evicts half-open connections. */
static const char foreign[] =
    "ipInIPv6 ipOutIPv6 ipOutSwitchIPv6 ipv6InIPv4 ipv6OutIPv4 ipv6OutSwitchIPv4 tcpHalfOpenDrop";

/* The guard's reading comes first. */
static void count(struct hooks *hooks, struct firing *firing, const struct counter *counter)
{
    firing->arguments[0] = hook_measure(hooks, counter->measure, counter->version);
    firing->guard = hook_if(hooks, firing->guard, firing->arguments[0]);
    firing->arguments[1] = hook_left_argument(hooks, PACKET_NAMESPACE);
}

static const struct location *read_delivered(struct hooks *hooks, const struct counter *counter,
                                             unsigned buffer, const struct location *socket)
{
    return location_routine(hooks->host->arena, "packet_delivered",
                            hook_tracepoint_argument(hooks, buffer),
                            hook_number(hooks, counter->protocol), socket, NULL);
}

/* At its device, a segment may be ahead of others that wait for a busy socket. */
static void hook_sequenced(struct hooks *hooks, const struct counter *counter)
{
    struct firing *established = hook_tracepoint(hooks, "tcp_probe");
    struct firing *closing = hook_packet(hooks, PASSAGE_RECEIVED, PROTOCOL_TCP);

    established->guard = read_delivered(hooks, counter, 1, hook_tracepoint_argument(hooks, 0));
    closing->guard = hook_if(hooks, closing->guard, hook_measure(hooks, MEASURE_CLOSING, 0));
    count(hooks, established, counter);
    count(hooks, closing, counter);
}

static const struct location *is_equal(struct hooks *hooks, unsigned argument, int64_t value)
{
    return hook_test(hooks, hook_tracepoint_argument(hooks, argument), BPF_JEQ, value);
}

/* Each release of Linux tells more reasons apart. */
static const struct location *is_dropped_for(struct hooks *hooks, const char *reasons)
{
    struct arena *arena = hooks->host->arena;
    const struct location *any = NULL;
    int64_t reason;

    for (char *rest = arena_string(arena, reasons); rest;) {
        const char *name = arena_format(arena, "SKB_DROP_REASON_%s", strsep(&rest, " "));

        if (hook_find_enumerator(hooks, "skb_drop_reason", name, &reason))
            any = location_arithmetic(arena, any ?: hook_number(hooks, false), BPF_OR,
                                      is_equal(hooks, 2, reason));
    }
    if (!any)
        hook_fail(hooks,
                  arena_format(arena, "this kernel does not report such drops (%s)", reasons));
    return any ?: hook_number(hooks, false);
}

static void hook_dropped(struct hooks *hooks, const struct counter *counter)
{
    struct firing *firing = hook_tracepoint(hooks, "kfree_skb");

    firing->guard = hook_if(hooks, is_dropped_for(hooks, counter->cause),
                            read_delivered(hooks, counter, 0, hook_number(hooks, 0)));
    count(hooks, firing, counter);
}

static void hook_rejected(struct hooks *hooks, const struct counter *counter)
{
    struct firing *firing = hook_tracepoint(hooks, "tcp_send_reset");

    firing->guard = read_delivered(hooks, counter, 1, hook_number(hooks, 0));
    count(hooks, firing, counter);
}

static void count_if(struct hooks *hooks, struct firing *firing, const struct location *guard,
                     const struct location *namespace)
{
    firing->guard = guard;
    firing->arguments[1] = namespace;
    firing->arguments[0] = hook_number(hooks, 1);
}

static void hook_unrouted(struct hooks *hooks, const struct counter *counter)
{
    static const struct {
        const char *names[2];
        unsigned argument;
        bool is_message; /* which starts with a pointer to the address */
    } calls[] = {{{"connect"}, 1}, {{"sendto"}, 4}, {{"sendmsg"}, 1, true}};
    struct arena *arena = hooks->host->arena;
    const struct location *net = hook_member(
        hooks, hook_member(hooks, location_current_task(arena), "task_struct", "nsproxy"),
        "nsproxy", "net_ns");

    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        struct firing *firing = hook_system_calls(hooks, AT_RETURN, calls[i].names);
        const struct location *address = hook_system_call_argument(hooks, calls[i].argument);

        if (calls[i].is_message)
            address = location_user(arena, address, 0, sizeof(void *), false);

        const struct location *is_of_version =
            hook_test(hooks, location_user(arena, address, 0, sizeof(sa_family_t), false), BPF_JEQ,
                      counter->version == 4 ? AF_INET : AF_INET6);

        count_if(hooks, firing,
                 hook_if(hooks,
                         hook_test(hooks, hook_system_call_result(hooks), BPF_JEQ, -ENETUNREACH),
                         hook_if(hooks, address, is_of_version)),
                 hook_member(hooks, net, "net", "ns.inum"));
    }
    hook_dropped(hooks, counter);
}

/* At a tracepoint whose first argument is the socket, or its timer. */
static void hook_socket(struct hooks *hooks, const struct counter *counter, const char *tracepoint,
                        const struct location *condition)
{
    count_if(hooks, hook_tracepoint(hooks, tracepoint),
             hook_if(hooks, condition,
                     location_routine(hooks->host->arena, "socket_measure",
                                      hook_tracepoint_argument(hooks, 0),
                                      hook_number(hooks, counter->measure), NULL)),
             hook_left_argument(hooks, PACKET_NAMESPACE));
}

static void hook_unsent(struct hooks *hooks, const struct counter *counter)
{
    static const char *const calls[] = {"sendto", "sendmsg", "sendmmsg", "write", "writev", NULL};
    struct arena *arena = hooks->host->arena;
    struct firing *firing = hook_system_calls(hooks, AT_RETURN, calls);
    const struct location *number = hook_system_call_errno(hooks);
    const struct location *socket =
        location_routine(arena, "socket_of_descriptor", hook_system_call_argument(hooks, 0), NULL);

    count_if(hooks, firing,
             hook_if(hooks, hook_if(hooks, number, hook_test(hooks, number, BPF_JNE, EAGAIN)),
                     location_routine(arena, "socket_measure", socket,
                                      hook_number(hooks, counter->measure), NULL)),
             hook_left_argument(hooks, PACKET_NAMESPACE));
}

static void hook_timer(struct hooks *hooks, const struct counter *counter)
{
    const struct kernel_symbol *symbol =
        kernel_symbols_find(hooks->host->kernel_symbols, NULL, counter->cause);
    const struct location *function =
        hook_member(hooks, hook_tracepoint_argument(hooks, 0), "timer_list", "function");

    if (symbol && symbol->address)
        hook_socket(hooks, counter, "timer_expire_entry",
                    hook_test(hooks, function, BPF_JEQ, (int64_t)symbol->address));
    else
        hook_fail(hooks, "this kernel hides its addresses (kernel.kptr_restrict)");
}

static void hook_timed_out(struct hooks *hooks, const struct counter *counter)
{
    hook_socket(hooks, counter, "tcp_cong_state_set",
                is_equal(hooks, 1, hook_enumerator(hooks, "tcp_ca_state", "TCP_CA_Loss")));
}

static void hook_resent_early(struct hooks *hooks, const struct counter *counter)
{
    const struct location *socket = hook_tracepoint_argument(hooks, 0);
    const struct location *is_recovering =
        hook_test(hooks, hook_member(hooks, socket, "inet_connection_sock", "icsk_ca_state"),
                  BPF_JEQ, hook_enumerator(hooks, "tcp_ca_state", "TCP_CA_Recovery"));

    hook_socket(hooks, counter, "tcp_retransmit_skb",
                counter->source == RESENT_BY_SACK
                    ? hook_if(hooks, is_recovering,
                              hook_member(hooks, socket, "tcp_sock", "rx_opt.sack_ok"))
                    : is_recovering);
}

static void hook_changed(struct hooks *hooks, const struct counter *counter)
{
    hook_socket(hooks, counter, "inet_sock_set_state",
                location_arithmetic(hooks->host->arena,
                                    hook_is_change(hooks, counter->from[0], counter->to), BPF_OR,
                                    hook_is_change(hooks, counter->from[1], counter->to)));
}

static void hook_counter(struct hooks *hooks)
{
    const struct counter *counter = &counters[hooks->parameter];

    switch (counter->source) {
    case SENT:
    case RECEIVED:
        count(hooks, hook_packet(hooks, (enum passage)counter->source, counter->protocol), counter);
        break;
    case SEQUENCED:
        hook_sequenced(hooks, counter);
        break;
    case DROPPED:
        hook_dropped(hooks, counter);
        break;
    case REJECTED:
        hook_rejected(hooks, counter);
        break;
    case CHANGED:
        hook_changed(hooks, counter);
        break;
    case UNROUTED:
        hook_unrouted(hooks, counter);
        break;
    case DELIVERED:
        hook_socket(hooks, counter, "sk_data_ready", hook_number(hooks, true));
        break;
    case UNSENT:
        hook_unsent(hooks, counter);
        break;
    case CLOSED:
        hook_socket(hooks, counter, "inet_sock_set_state",
                    is_equal(hooks, CHANGE_TO, STATE_CLOSED));
        break;
    case TIMER:
        hook_timer(hooks, counter);
        break;
    case TIMED_OUT:
        hook_timed_out(hooks, counter);
        break;
    case RESENT_EARLY:
    case RESENT_BY_SACK:
        hook_resent_early(hooks, counter);
        break;
    }
    if ((counter->source == RECEIVED || counter->source == SEQUENCED) &&
        (counter->protocol == PROTOCOL_TCP || counter->protocol == PROTOCOL_UDP))
        hook_socket_tables(hooks, counter->protocol);
}

/* Scripts choose a protocol by the function's prefix, as in mib::icmp_*:. */
static const char *function_of(const struct counter *counter)
{
    bool is_sent = counter->source == SENT || strstr(counter->name, "Out");

    switch (counter->protocol) {
    case PROTOCOL_TCP:
        if (strstr(counter->name, "Tim"))
            return "tcp_timer";
        return counter->source == CHANGED ? "tcp_state" : is_sent ? "tcp_output" : "tcp_input";
    case PROTOCOL_UDP:
        return is_sent ? "udp_output" : "udp_input";
    case PROTOCOL_SCTP:
        return is_sent ? "sctp_output" : "sctp_input";
    case PROTOCOL_ANY:
        return is_sent ? "ip_output" : "ip_input";
    default:
        return is_sent ? "icmp_output" : "icmp_input";
    }
}

static void *mib_open(struct host *host)
{
    void *self = stable_open(host, "mib", NULL);

    for (int i = 0; i < (int)COUNT_OF(counters); i++)
        stable_add(self, counters[i].name,
                   (struct stable_definition){
                       NULL, hook_counter, {AS_INT, {"uint32_t"}}, i, function_of(&counters[i])});
    stable_add(self, unseen, (struct stable_definition){NULL, stable_hook_unseen, {AS_INT}});
    /* It is a module, which few machines load. */
    stable_add(
        self, of_sctp,
        (struct stable_definition){NULL,
                                   access("/proc/net/sctp", F_OK) == 0 ? stable_hook_unseen : NULL,
                                   {AS_INT},
                                   .absence = "this kernel has not loaded SCTP"});
    stable_add(self, foreign, (struct stable_definition){.arguments = {AS_INT}});
    return self;
}

const struct provider mib_provider = {.name = "mib", .open = mib_open, STABLE_OPERATIONS};
