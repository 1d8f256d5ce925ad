/* What kind of packet is in hand, and how much of it counts: enum measure. */
#include "providers/kernel/network/record.h"

enum {
    SOCKET_RAW = 3,
    FAMILY_INET = 2,
    FAMILY_INET6 = 10,
    ERROR_TIMED_OUT = 110,
    ACK_IS_DELAYED = 3, /* it is scheduled, and its timer is set */
    ICMP_UNREACHABLE = 3,
    ICMP6_UNREACHABLE = 1,
    ICMP6_GROUP_QUERY = 130,
    KNOWN_ICMP_TYPES = 0x67f39, /* a bit for each of those in RFCs 792, 950 and 1256 */
};

ROUTINE packet_is_for_host(struct workspace *space);

static __always_inline __u32 wire_packets(const struct traced_packet *packet)
{
    __u64 shared =
        KERNEL_WORD(packet->buffer, sk_buff, head) + KERNEL_INT(packet->buffer, sk_buff, end);

    return KERNEL_SHORT(shared, skb_shared_info, gso_segs) ?: 1;
}

/* How far a sequence number in a header is beyond one of the socket's. */
#define BEYOND(packet, number, member)               \
    ((__s32)(bpf_ntohl((packet)->transport.number) - \
             KERNEL_INT((packet)->socket, tcp_sock, member)))

static __always_inline bool has_data_to_send(__u64 socket)
{
    return KERNEL_INT(socket, tcp_sock, write_seq) != KERNEL_INT(socket, tcp_sock, snd_una);
}

static __always_inline __u32 measure_connection(const struct traced_packet *packet, __u64 measure,
                                                __s32 bytes)
{
    __s32 gap = BEYOND(packet, sequence, rcv_nxt);
    __s32 acknowledged = BEYOND(packet, acknowledgment, snd_una);
    __s32 room = KERNEL_INT(packet->socket, tcp_sock, rcv_wnd) - BEYOND(packet, sequence, rcv_wup);
    bool acknowledges_unsent = BEYOND(packet, acknowledgment, snd_nxt) > 0;
    bool is_resent = BEYOND(packet, sequence, snd_nxt) < 0;

    switch (measure) {
    case MEASURE_WINDOW_PROBES:
    case MEASURE_KEEPALIVES: /* which look the same */
        return !bytes && packet->transport.flags == SEGMENT_ACK &&
               BEYOND(packet, sequence, snd_una) == -1 &&
               has_data_to_send(packet->socket) == (measure == MEASURE_WINDOW_PROBES);
    case MEASURE_WINDOW_PROBES_IN:
        return bytes <= 1 && gap == bytes - 1 && !KERNEL_INT(packet->socket, tcp_sock, rcv_wnd);
    case MEASURE_NEW_BYTES:
        return is_resent ? 0 : bytes;
    case MEASURE_RESENT_BYTES:
        return is_resent ? bytes : 0;
    case MEASURE_IN_ORDER_BYTES:
        return gap <= 0 && gap + bytes > 0 ? gap + bytes : 0;
    case MEASURE_EARLY_BYTES:
        return gap > 0 && room > 0 ? bytes : 0;
    case MEASURE_DUPLICATE_BYTES:
        return gap + bytes <= 0 ? bytes : 0;
    case MEASURE_PARTLY_DUPLICATE_BYTES:
        return gap < 0 && gap + bytes > 0 ? -gap : 0;
    case MEASURE_PAST_WINDOW_BYTES:
        return room <= 0 ? bytes : bytes > room ? bytes - room : 0;
    case MEASURE_ACKNOWLEDGED_BYTES:
        return acknowledged > 0 && !acknowledges_unsent ? acknowledged : 0;
    case MEASURE_DUPLICATE_ACKS:
        return !bytes && !acknowledged && packet->transport.flags == SEGMENT_ACK &&
               BEYOND(packet, acknowledgment, snd_nxt) < 0;
    case MEASURE_ACKS_OF_UNSENT:
        return acknowledges_unsent;
    }
    return 0;
}

static __always_inline __u32 measure_segment(struct workspace *space,
                                             const struct traced_packet *packet, __u64 measure)
{
    __s32 bytes = packet->transport_length - (packet->transport.offset >> 4) * 4;
    __u8 flags = packet->transport.flags;

    switch (measure) {
    case MEASURE_OPENING:
        return flags & SEGMENT_SYN && socket_claim_opening(space, packet->socket);
    case MEASURE_REFUSAL:
        return flags == (SEGMENT_RESET | SEGMENT_ACK) && !packet->transport.sequence;
    case MEASURE_LISTEN_OVERFLOW:
        return packet->state == STATE_LISTEN && flags & SEGMENT_SYN &&
               KERNEL_INT(packet->socket, sock, sk_ack_backlog) >
                   KERNEL_INT(packet->socket, sock, sk_max_ack_backlog);
    case MEASURE_CLOSING:
        return packet->state > STATE_SYN_RECEIVED && packet->state != STATE_LISTEN;
    case MEASURE_CONTROL:
        return (flags & (SEGMENT_SYN | SEGMENT_FIN | SEGMENT_RESET)) != 0;
    case MEASURE_RESETS:
        return (flags & SEGMENT_RESET) != 0;
    case MEASURE_URGENT:
        return (flags & SEGMENT_URGENT) != 0;
    case MEASURE_WITH_DATA:
        return bytes > 0;
    case MEASURE_BARE_ACKS:
        return flags == SEGMENT_ACK && !bytes;
    }
    if (!packet->socket || packet->state == STATE_LISTEN)
        return 0;

    __u32 amount = measure_connection(packet, measure & ~MEASURE_IN_SEGMENTS, bytes);

    return amount && measure & MEASURE_IN_SEGMENTS ? wire_packets(packet) : amount;
}

static __always_inline __u32 measure_packet(struct workspace *space,
                                            const struct traced_packet *packet, __u64 measure)
{
    bool is_forwarded = KERNEL_INT(packet->buffer, sk_buff, skb_iif);
    __u8 type = packet->transport.source_port;

    if (measure >= MEASURE_ICMP_CODE)
        return type == (packet->version == 4 ? ICMP_UNREACHABLE : ICMP6_UNREACHABLE) &&
               packet->transport.source_port >> 8 == measure - MEASURE_ICMP_CODE;
    if (measure >= MEASURE_ICMP_TYPE)
        return type == measure - MEASURE_ICMP_TYPE;
    switch (measure) {
    case MEASURE_UNKNOWN_ICMP:
        return type >= 32 || !(KNOWN_ICMP_TYPES >> type & 1);
    case MEASURE_GROUP_MESSAGES:
        return (__u8)(type - ICMP6_GROUP_QUERY) < 3;
    case MEASURE_PACKETS:
        return wire_packets(packet);
    case MEASURE_FORWARDED:
        return is_forwarded;
    case MEASURE_OWN:
        return !is_forwarded && !packet->is_later_fragment;
    case MEASURE_LOCAL:
        return !packet->is_later_fragment && packet_is_for_host(space);
    case MEASURE_MULTICAST:
        return (__u8)packet->destination.words[0] == 0xff;
    case MEASURE_FRAGMENTS:
        return packet->is_fragment != 0;
    case MEASURE_FIRST_FRAGMENTS:
        return packet->is_fragment && !packet->is_later_fragment;
    case MEASURE_WITH_SOCKET:
        return packet->socket != 0;
    case MEASURE_RAW: {
        /* The kernel's own raw sockets have no file, and ping's need not be raw. */
        __u64 socket = KERNEL_WORD(packet->buffer, sk_buff, sk);
        __u16 protocol = KERNEL_SHORT(socket, sock, sk_protocol);

        return !packet->socket && !packet->is_later_fragment &&
               socket_state(socket) != STATE_TIME_WAIT &&
               KERNEL_WORD(KERNEL_WORD(socket, sock, sk_socket), socket, file) &&
               (KERNEL_SHORT(socket, sock, sk_type) == SOCKET_RAW || protocol == PROTOCOL_ICMP ||
                protocol == PROTOCOL_ICMP6);
    }
    }
    return measure_segment(space, packet, measure);
}

/* A queued buffer keeps something else in the place of its device. */
static __always_inline void leave_namespace(struct workspace *space, __u64 net)
{
    bool is_one = KERNEL_WORD(KERNEL_WORD(net, net, loopback_dev), net_device, nd_net) == net;

    space->arguments[PACKET_NAMESPACE] =
        is_one ? KERNEL_INT(net + KERNEL_OFFSET(net, ns), ns_common, inum) : 0;
}

/* `version` is that of IP, or 0 for either. */
ROUTINE packet_measure(struct workspace *space, __u64 measure, __u64 version)
{
    struct traced_packet *packet = workspace_scratch(space, &traced_packets);

    if (!space || !packet || (version && packet->version != version))
        return 0;

    __u32 amount = measure_packet(space, packet, measure);

    if (amount) {
        __u64 socket = packet->socket ?: KERNEL_WORD(packet->buffer, sk_buff, sk);

        leave_namespace(space, KERNEL_WORD(packet->device, net_device, nd_net));
        if (!space->arguments[PACKET_NAMESPACE])
            leave_namespace(space, socket_namespace(socket));
    }
    return amount;
}

ROUTINE socket_measure(struct workspace *space, __u64 socket, __u64 measure)
{
    if (!space)
        return false;
    if (measure == SOCKET_OWES_ACK)
        socket -= KERNEL_OFFSET(inet_connection_sock, icsk_delack_timer);
    else if (measure == SOCKET_KEEPS_ALIVE &&
             KERNEL_HAS(inet_connection_sock, icsk_keepalive_timer))
        socket -= KERNEL_OFFSET(inet_connection_sock, icsk_keepalive_timer);
    else if (measure == SOCKET_KEEPS_ALIVE)
        socket -= KERNEL_OFFSET(sock, sk_timer);

    __u16 family = KERNEL_SHORT(socket, sock_common, skc_family);
    __u16 protocol = KERNEL_SHORT(socket, sock, sk_protocol);
    __u32 error = KERNEL_INT(socket, sock, sk_err);
    bool is_raw = KERNEL_SHORT(socket, sock, sk_type) == SOCKET_RAW;

    if (family != FAMILY_INET && family != FAMILY_INET6)
        return false;
    leave_namespace(space, socket_namespace(socket));
    switch (measure) {
    case SOCKET_IS_TCP:
        return protocol == PROTOCOL_TCP;
    case SOCKET_IS_RAW:
        return is_raw || protocol == PROTOCOL_ICMP || protocol == PROTOCOL_ICMP6;
    case SOCKET_IS_UDP:
        return !is_raw && protocol == PROTOCOL_UDP;
    case SOCKET_OWES_ACK:
        return (KERNEL_BYTE(socket, inet_connection_sock, icsk_ack) & ACK_IS_DELAYED) ==
                   ACK_IS_DELAYED &&
               socket_state(socket) != STATE_CLOSED;
    case SOCKET_KEEPS_ALIVE: /* the timer also ends an orphan's wait for a FIN */
        return KERNEL_WORD(socket, sock, sk_socket) && socket_state(socket) != STATE_CLOSED;
    }
    /* A timeout is reported as the last complaint that ICMP brought, if there was one. */
    return protocol == PROTOCOL_TCP && error &&
           (error == ERROR_TIMED_OUT || error == KERNEL_INT(socket, sock, sk_err_soft)) &&
           has_data_to_send(socket) == (measure == SOCKET_GAVE_UP_RESENDING);
}

ROUTINE file_of_descriptor(struct workspace *space, __u64 descriptor);

/* The struct sock, or 0. */
ROUTINE socket_of_descriptor(struct workspace *space, __u64 descriptor)
{
    __u64 file = space ? file_of_descriptor(space, descriptor) : 0;
    __u64 socket = KERNEL_WORD(file, file, private_data);

    return file && KERNEL_WORD(socket, socket, file) == file ? KERNEL_WORD(socket, socket, sk) : 0;
}
