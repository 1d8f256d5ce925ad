/*
 * The mib provider: SNMP's counters, with arg0 the amount by which one grows. Linux's own have no
 * tracepoints, so each is told from the packets, the changes of state or the drops that it counts.
 */
#include "providers/kernel/network/hooks.h"

enum source {
    SENT = PASSAGE_SENT,
    RECEIVED = PASSAGE_RECEIVED,
    SEQUENCED, /* received, and compared with what the socket expects */
    DROPPED,
    CHANGED,
    AT_TRACEPOINT,
};

struct counter {
    const char *name;
    enum source source;
    enum protocol protocol;
    unsigned version; /* of IP, or 0 for both */
    enum measure measure;
    const char *cause; /* a reason for dropping, or a tracepoint */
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

static const struct counter counters[] = {
    {"icmpInMsgs", RECEIVED, PROTOCOL_ICMP, 4}, {"icmpOutMsgs", SENT, PROTOCOL_ICMP, 4},
    ICMP("EchoReps", 0), ICMP("DestUnreachs", 3), ICMP("SrcQuenchs", 4), ICMP("Redirects", 5),
    ICMP("Echos", 8), ICMP("TimeExcds", 11), ICMP("ParmProbs", 12), ICMP("Timestamps", 13),
    ICMP("TimestampReps", 14), ICMP("AddrMasks", 17), ICMP("AddrMaskReps", 18),
    {"icmpInCksumErrs", DROPPED, PROTOCOL_ICMP, 4, .cause = "ICMP_CSUM"},

    {"ipv6IfIcmpInMsgs", RECEIVED, PROTOCOL_ICMP6, 6}, {"ipv6IfIcmpOutMsgs", SENT, PROTOCOL_ICMP6, 6},
    ICMP6("DestUnreachs", 1), ICMP6("PktTooBigs", 2), ICMP6("TimeExcds", 3), ICMP6("ParmProblems", 4),
    ICMP6("Echos", 128), ICMP6("EchoReplies", 129), ICMP6("GroupMembQueries", 130),
    ICMP6("GroupMembResponses", 131), ICMP6("GroupMembReductions", 132),
    ICMP6("RouterSolicits", 133), ICMP6("RouterAdvertisements", 134),
    ICMP6("NeighborSolicits", 135), ICMP6("NeighborAdvertisements", 136), ICMP6("Redirects", 137),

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

    {"rawipOutDatagrams", SENT, IP(0), MEASURE_RAW},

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
    {"tcpInErrs", AT_TRACEPOINT, TCP, .cause = "tcp_bad_csum"},

    {"udpInDatagrams", RECEIVED, UDP, MEASURE_WITH_SOCKET},
    {"udpHCInDatagrams", RECEIVED, UDP, MEASURE_WITH_SOCKET},
    {"udpOutDatagrams", SENT, UDP},
    {"udpHCOutDatagrams", SENT, UDP},
    {"udpNoPorts", DROPPED, UDP, .cause = "NO_SOCKET"},
    {"udpInCksumErrs", DROPPED, UDP, .cause = "UDP_CSUM"},
    {"udpInOverflows", AT_TRACEPOINT, UDP, .cause = "udp_fail_queue_rcv_skb"},
};
/* clang-format on */

static const char unseen[] =
    "icmpInErrors icmpInBadRedirects icmpInFragNeeded icmpInUnknowns icmpInOverflows icmpOutDrops "
    "icmpOutErrors icmpOutFragNeeded ipForwProhibits ipFragFails ipInDiscards ipOutDiscards "
    "ipOutNoRoutes ipReasmDuplicates ipReasmFails ipReasmOKs ipReasmPartDups ipsecInFailed "
    "ipsecInSucceeded ipv6ForwProhibits ipv6IfIcmpBadHoplimit ipv6IfIcmpInAdminProhibs "
    "ipv6IfIcmpInBadNeighborAdvertisements ipv6IfIcmpInBadNeighborSolicitations "
    "ipv6IfIcmpInBadRedirects ipv6IfIcmpInErrors ipv6IfIcmpInGroupMembBadQueries "
    "ipv6IfIcmpInGroupMembBadReports ipv6IfIcmpInGroupMembOurReports ipv6IfIcmpInGroupMembTotal "
    "ipv6IfIcmpInOverflows ipv6IfIcmpOutAdminProhibs ipv6IfIcmpOutErrors ipv6InAddrErrors "
    "ipv6InDiscards ipv6InHdrErrors ipv6InNoRoutes ipv6InTooBigErrors ipv6InTruncatedPkts "
    "ipv6OutDiscards ipv6OutFragFails ipv6OutNoRoutes ipv6ReasmDuplicates ipv6ReasmFails "
    "ipv6ReasmOKs ipv6ReasmPartDups rawipInCksumErrs rawipInDatagrams rawipInErrors "
    "rawipInOverflows rawipOutErrors tcpHalfOpenDrop tcpInClosed tcpInWinProbe tcpInWinUpdate "
    "tcpListenDropQ0 tcpOutAckDelayed tcpOutFastRetrans tcpOutSackRetransSegs tcpOutWinUpdate "
    "tcpRttNoUpdate tcpRttUpdate tcpTimKeepalive tcpTimKeepaliveDrop tcpTimKeepaliveProbe "
    "tcpTimRetrans tcpTimRetransDrop udpInErrors udpOutErrors sctpAborted sctpActiveEstab "
    "sctpChecksumError sctpCurrEstab sctpFragUsrMsgs sctpInAck sctpInAckUnsent sctpInClosed "
    "sctpInCtrlChunks sctpInDupAck sctpInInvalidCookie sctpInOrderChunks sctpInSCTPPkts "
    "sctpInUnorderChunks sctpListenDrop sctpOutAck sctpOutAckDelayed sctpOutCtrlChunks "
    "sctpOutFastRetrans sctpOutOfBlue sctpOutOrderChunks sctpOutSCTPPkts sctpOutUnorderChunks "
    "sctpOutWinProbe sctpOutWinUpdate sctpPassiveEstab sctpReasmUsrMsgs sctpRetransChunks "
    "sctpShutdowns sctpTimHeartBeatDrop sctpTimHeartBeatProbe sctpTimRetrans sctpTimRetransDrop";

/* Solaris's two IP layers hand packets to each other. */
static const char foreign[] =
    "ipInIPv6 ipOutIPv6 ipOutSwitchIPv6 ipv6InIPv4 ipv6OutIPv4 ipv6OutSwitchIPv4";

/* The guard's reading comes first. */
static void count(struct hooks *hooks, struct firing *firing, const struct counter *counter)
{
    firing->arguments[0] = hook_measure(hooks, counter->measure, counter->version);
    firing->guard = hook_if(hooks, firing->guard, firing->arguments[0]);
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

static void hook_dropped(struct hooks *hooks, const struct counter *counter)
{
    struct firing *firing = hook_tracepoint(hooks, "kfree_skb");
    int64_t reason =
        hook_enumerator(hooks, "skb_drop_reason",
                        arena_format(hooks->host->arena, "SKB_DROP_REASON_%s", counter->cause));

    firing->guard =
        hook_if(hooks, hook_test(hooks, hook_tracepoint_argument(hooks, 2), BPF_JEQ, reason),
                read_delivered(hooks, counter, 0, hook_number(hooks, 0)));
    count(hooks, firing, counter);
}

static void hook_changed(struct hooks *hooks, const struct counter *counter)
{
    struct firing *firing = hook_tracepoint(hooks, "inet_sock_set_state");
    const struct location *protocol =
        hook_member(hooks, hook_tracepoint_argument(hooks, CHANGE_SOCKET), "sock", "sk_protocol");
    const struct location *is_counted = location_arithmetic(
        hooks->host->arena, hook_is_change(hooks, counter->from[0], counter->to), BPF_OR,
        hook_is_change(hooks, counter->from[1], counter->to));

    firing->guard = hook_if(hooks, is_counted, hook_test(hooks, protocol, BPF_JEQ, PROTOCOL_TCP));
    firing->arguments[0] = hook_number(hooks, 1);
}

static void hook_counter(struct hooks *hooks)
{
    const struct counter *counter = &counters[hooks->parameter];

    if (counter->source == DROPPED)
        hook_dropped(hooks, counter);
    else if (counter->source == CHANGED)
        hook_changed(hooks, counter);
    else if (counter->source == AT_TRACEPOINT)
        hook_tracepoint(hooks, counter->cause)->arguments[0] = hook_number(hooks, 1);
    else if (counter->source == SEQUENCED)
        hook_sequenced(hooks, counter);
    else
        count(hooks, hook_packet(hooks, (enum passage)counter->source, counter->protocol), counter);

    if ((counter->source == RECEIVED || counter->source == SEQUENCED) &&
        (counter->protocol == PROTOCOL_TCP || counter->protocol == PROTOCOL_UDP))
        hook_socket_tables(hooks, counter->protocol);
}

/* Scripts choose a protocol by the function's prefix, as in mib::icmp_*:. */
static const char *function_of(const struct counter *counter)
{
    bool is_sent = counter->source == SENT;

    switch (counter->protocol) {
    case PROTOCOL_TCP:
        return counter->source == CHANGED ? "tcp_state" : is_sent ? "tcp_output" : "tcp_input";
    case PROTOCOL_UDP:
        return is_sent ? "udp_output" : "udp_input";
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
        stable_add(
            self, counters[i].name,
            (struct stable_definition){NULL, hook_counter, {AS_INT}, i, function_of(&counters[i])});
    stable_add(self, unseen, (struct stable_definition){NULL, stable_hook_unseen, {AS_INT}});
    stable_add(self, foreign, (struct stable_definition){.arguments = {AS_INT}});
    return self;
}

const struct provider mib_provider = {.name = "mib", .open = mib_open, STABLE_OPERATIONS};
