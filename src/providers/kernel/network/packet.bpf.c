/* Reads packets at the tracepoints that all of them pass. It only ever copies their headers. */
#include <linux/if_ether.h>

#include "providers/kernel/network/record.h"

enum {
    VLAN_TAG_BYTES = 4,
    IPV4_BYTES = 20,
    IPV6_BYTES = 40,
    IPV4_MORE_FRAGMENTS = 0x2000,
    IPV4_FRAGMENT_OFFSET = 0x1fff,
    IPV6_FRAGMENT_OFFSET = 0xfff8,
    EXTENSION_HOPS = 0,
    EXTENSION_ROUTING = 43,
    EXTENSION_FRAGMENT = 44,
    EXTENSION_DESTINATION = 60,
    MOST_EXTENSIONS = 4,
    MOST_ADDRESSES = 32,
    DEVICE_LOOPBACK = 0x8,
    DEVICE_IN_BOND = 0x800,
    DEVICE_IN_BRIDGE = 0x600, /* these two are of priv_flags */
    DEVICE_IN_TEAM = 0x2000,
};

DEFINE_MAP(traced_packets, BPF_MAP_TYPE_ARRAY, sizeof(__u32), sizeof(struct traced_packet),
           ONE_FOR_EACH_WORKSPACE);

static __always_inline __u16 header_short(const struct traced_packet *packet, unsigned offset)
{
    return bpf_ntohs(*(const __u16 *)&packet->header[offset]);
}

/* These two return the bytes of IP headers. A packet of over 64 KiB says that its length is 0. */
static __always_inline __u32 read_ipv4(struct traced_packet *packet, __u32 bytes)
{
    __u32 header_bytes = (packet->header[0] & 0xf) * 4;

    packet->length = (header_short(packet, 2) ?: bytes) - header_bytes;
    packet->transport_length = packet->length;
    packet->is_fragment = header_short(packet, 6) & (IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET);
    packet->is_later_fragment = (header_short(packet, 6) & IPV4_FRAGMENT_OFFSET) != 0;
    packet->protocol = packet->header[9];
    packet->source = address_of_ipv4(*(__u32 *)&packet->header[12]);
    packet->destination = address_of_ipv4(*(__u32 *)&packet->header[16]);
    return header_bytes;
}

static __always_inline __u32 read_ipv6(struct traced_packet *packet, __u64 start, __u32 bytes)
{
    __u32 header_bytes = IPV6_BYTES;
    __u8 next = packet->header[6];

    packet->length = header_short(packet, 4) ?: bytes - IPV6_BYTES;
    packet->source = *(struct address *)&packet->header[8];
    packet->destination = *(struct address *)&packet->header[24];
    for (int i = 0; i < MOST_EXTENSIONS && !packet->is_later_fragment; i++) {
        if (next != EXTENSION_HOPS && next != EXTENSION_ROUTING && next != EXTENSION_FRAGMENT &&
            next != EXTENSION_DESTINATION)
            break;

        __u64 extension = kernel_word(start + header_bytes);

        if (next == EXTENSION_FRAGMENT) {
            packet->is_fragment = true;
            packet->is_later_fragment = (bpf_ntohs(extension >> 16) & IPV6_FRAGMENT_OFFSET) != 0;
        }
        header_bytes += 8 + 8 * (__u8)(extension >> 8);
        next = extension;
    }
    packet->protocol = next;
    packet->transport_length = packet->length + IPV6_BYTES - header_bytes;
    return header_bytes;
}

ROUTINE packet_read(struct workspace *space, __u64 buffer, __u64 passage)
{
    struct traced_packet *packet = workspace_scratch(space, &traced_packets);
    __u64 data = KERNEL_WORD(buffer, sk_buff, data);
    __u16 kind = bpf_ntohs(KERNEL_SHORT(buffer, sk_buff, protocol));
    __u64 start = data;

    if (!packet)
        return false;
    if (passage != PASSAGE_RECEIVED) {
        start = KERNEL_WORD(buffer, sk_buff, head) + KERNEL_SHORT(buffer, sk_buff, network_header);
    } else if (kind == ETH_P_8021Q) {
        kind = bpf_ntohs(kernel_word(data) >> 16);
        start += VLAN_TAG_BYTES;
    }
    if (kind != ETH_P_IP && kind != ETH_P_IPV6)
        return false;

    __u32 bytes = KERNEL_INT(buffer, sk_buff, len) - (start - data);

    *packet = (struct traced_packet){.probe_id = space->probe_id, .buffer = buffer};
    packet->device = KERNEL_WORD(buffer, sk_buff, dev);
    bpf_probe_read_kernel(packet->header, sizeof(packet->header), (void *)start);
    packet->version = packet->header[0] >> 4;
    if (packet->version != (kind == ETH_P_IP ? 4 : 6))
        return false;
    start += kind == ETH_P_IP ? read_ipv4(packet, bytes) : read_ipv6(packet, start, bytes);
    if (!packet->is_later_fragment)
        bpf_probe_read_kernel(&packet->transport, sizeof(packet->transport), (void *)start);
    return true;
}

static __always_inline __u64 leave_arguments(struct workspace *space, struct traced_packet *packet)
{
    space->arguments[PACKET_BUFFER] = packet->buffer;
    space->arguments[PACKET_SOCKET] = packet->socket;
    space->arguments[PACKET_RECORD] = as_number(space, packet);
    space->arguments[PACKET_DEVICE] = packet->device;
    space->arguments[PACKET_TRANSPORT_HEADER] = as_number(space, &packet->transport);
    return true;
}

static __always_inline bool has_ports(const struct traced_packet *packet)
{
    return (packet->protocol == PROTOCOL_TCP || packet->protocol == PROTOCOL_UDP) &&
           !packet->is_later_fragment;
}

/* To its protocol, a datagram in fragments is one packet. */
static __always_inline bool take_as(struct traced_packet *packet, __u64 protocol)
{
    if (protocol == PROTOCOL_ANY)
        return true;
    if (packet->protocol != protocol || packet->is_later_fragment)
        return false;
    if (protocol == PROTOCOL_UDP && packet->is_fragment)
        packet->transport_length = bpf_ntohs(packet->transport.sequence);
    packet->length = packet->transport_length;
    return true;
}

/* A reset is charged to a socket of the kernel's, and a tunnel's packet to the one inside it. */
static __always_inline __u64 sending_socket(const struct traced_packet *packet, __u64 socket)
{
    if (!has_ports(packet) || socket_state(socket) == STATE_TIME_WAIT)
        return 0;
    if (socket_state(socket) == STATE_REQUEST)
        socket = KERNEL_WORD(socket, sock_common, skc_listener);
    if (KERNEL_SHORT(socket, inet_sock, inet_sport) != packet->transport.source_port ||
        KERNEL_SHORT(socket, sock, sk_protocol) != packet->protocol)
        return 0;
    return socket;
}

/* The guard of a probe for the packets of a protocol that this host sends. */
ROUTINE packet_sent(struct workspace *space, __u64 buffer, __u64 protocol)
{
    struct traced_packet *packet = workspace_scratch(space, &traced_packets);

    if (!packet || !packet_read(space, buffer, PASSAGE_SENT) || !take_as(packet, protocol))
        return false;

    /* A packet is queued again for each device under a bridge, a bond or a VLAN. */
    if (KERNEL_INT(packet->device, net_device, flags) & DEVICE_IN_BOND ||
        KERNEL_INT(packet->device, net_device, priv_flags) & (DEVICE_IN_BRIDGE | DEVICE_IN_TEAM) ||
        KERNEL_SHORT(buffer, sk_buff, vlan_proto))
        return false;

    __u64 socket = KERNEL_WORD(buffer, sk_buff, sk);

    if (KERNEL_INT(buffer, sk_buff, skb_iif) ||
        (socket && socket_namespace(socket) != KERNEL_WORD(packet->device, net_device, nd_net)))
        return protocol == PROTOCOL_ANY && leave_arguments(space, packet);
    packet->socket = sending_socket(packet, socket);
    packet->state = socket_state(packet->socket);
    return leave_arguments(space, packet);
}

/* The same for a packet that has just been put aside, until its next hop's address is known. */
ROUTINE packet_awaits_neighbour(struct workspace *space, __u64 neighbour, __u64 protocol)
{
    __u64 queue = neighbour + KERNEL_OFFSET(neighbour, arp_queue);
    __u64 last = KERNEL_WORD(queue, sk_buff_head, prev);

    return space && last != queue && packet_sent(space, last, protocol);
}

static __always_inline bool is_for_ipv4_device(const struct traced_packet *packet)
{
    __u64 device = KERNEL_WORD(packet->device, net_device, ip_ptr);
    __u64 address = KERNEL_WORD(device, in_device, ifa_list);

    /* The first of its settings is whether it forwards. */
    if (!KERNEL_INT(device + KERNEL_OFFSET(in_device, cnf), ipv4_devconf, data) ||
        (__u8)packet->destination.words[3] >= 224)
        return true;
    for (int i = 0; i < MOST_ADDRESSES && address; i++) {
        if (KERNEL_INT(address, in_ifaddr, ifa_local) == packet->destination.words[3])
            return true;
        address = KERNEL_WORD(address, in_ifaddr, ifa_next);
    }
    return false;
}

static __always_inline bool is_for_ipv6_device(const struct traced_packet *packet)
{
    __u64 device = KERNEL_WORD(packet->device, net_device, ip6_ptr);
    __u64 list = device + KERNEL_OFFSET(inet6_dev, addr_list);
    __u64 link = kernel_word(list);
    const __u64 *wanted = (const __u64 *)&packet->destination;

    if (!KERNEL_INT(device + KERNEL_OFFSET(inet6_dev, cnf), ipv6_devconf, forwarding) ||
        (__u8)wanted[0] == 0xff)
        return true;
    for (int i = 0; i < MOST_ADDRESSES && link != list; i++, link = kernel_word(link)) {
        __u64 address =
            link - KERNEL_OFFSET(inet6_ifaddr, if_list) + KERNEL_OFFSET(inet6_ifaddr, addr);

        if (kernel_word(address) == wanted[0] && kernel_word(address + 8) == wanted[1])
            return true;
    }
    return false;
}

/* Whether the packet in hand ends here. Routing has yet to say, so a router goes by addresses. */
ROUTINE packet_is_for_host(struct workspace *space)
{
    struct traced_packet *packet = workspace_scratch(space, &traced_packets);

    if (!packet)
        return false;
    if (packet->socket || KERNEL_INT(packet->device, net_device, flags) & DEVICE_LOOPBACK)
        return true;
    if (packet->version == 4)
        return is_for_ipv4_device(packet);
    return KERNEL_HAS(net_device, ip6_ptr) && is_for_ipv6_device(packet);
}

/* The guard of a probe for the packets of a protocol that this host receives. */
ROUTINE packet_received(struct workspace *space, __u64 buffer, __u64 protocol)
{
    struct traced_packet *packet = workspace_scratch(space, &traced_packets);

    if (!packet || !packet_read(space, buffer, PASSAGE_RECEIVED) || !take_as(packet, protocol))
        return false;

    /* A bridge receives again what is for this host. */
    if (KERNEL_INT(packet->device, net_device, priv_flags) & DEVICE_IN_BRIDGE)
        return false;
    if (has_ports(packet))
        packet->socket = socket_of_connection(space);
    if (!packet_is_for_host(space))
        return protocol == PROTOCOL_ANY && leave_arguments(space, packet);
    if (has_ports(packet) && !packet->socket)
        packet->socket = socket_of_port(space);
    packet->state = socket_state(packet->socket);
    return leave_arguments(space, packet);
}

/* The same for a packet that is past its device. The socket may be 0. */
ROUTINE packet_delivered(struct workspace *space, __u64 buffer, __u64 protocol, __u64 socket)
{
    struct traced_packet *packet = workspace_scratch(space, &traced_packets);

    if (!packet || !packet_read(space, buffer, PASSAGE_DELIVERED) || !take_as(packet, protocol))
        return false;
    packet->socket = socket;
    packet->state = socket_state(socket);
    /* Segments that waited for a busy socket have been joined, under the first one's header. */
    if (socket)
        packet->transport_length = KERNEL_INT(buffer, sk_buff, len);
    return leave_arguments(space, packet);
}

static __always_inline void imply_ip_header(struct traced_packet *packet)
{
    packet->version = address_is_ipv4(&packet->source) ? 4 : 6;
    packet->header[0] = packet->version << 4;
    if (packet->version == 4) {
        packet->header[0] |= IPV4_BYTES / 4;
        packet->header[3] = IPV4_BYTES + sizeof(packet->transport);
        packet->header[9] = PROTOCOL_TCP;
        *(__u32 *)&packet->header[12] = packet->source.words[3];
        *(__u32 *)&packet->header[16] = packet->destination.words[3];
    } else {
        packet->header[5] = sizeof(packet->transport);
        packet->header[6] = PROTOCOL_TCP;
        *(struct address *)&packet->header[8] = packet->source;
        *(struct address *)&packet->header[24] = packet->destination;
    }
}

/*
 * The guard of a probe at a change of state, where Linux passes no packet. The segment from the
 * peer is made up from what the socket knows of it.
 */
ROUTINE packet_implied(struct workspace *space, __u64 socket, __u64 state, __u64 flags)
{
    struct traced_packet *packet = workspace_scratch(space, &traced_packets);
    struct endpoints ends;

    read_endpoints(&ends, socket);
    if (!packet || ends.protocol != PROTOCOL_TCP)
        return false;
    *packet = (struct traced_packet){
        .source = ends.remote,
        .destination = ends.local,
        .length = sizeof(packet->transport),
        .protocol = PROTOCOL_TCP,
        .state = state,
        .probe_id = space->probe_id,
        .transport = {ends.remote_port, ends.local_port},
        .socket = socket,
    };
    packet->transport.sequence =
        bpf_htonl(KERNEL_INT(socket, tcp_sock, rcv_nxt) - ((flags & SEGMENT_SYN) != 0));
    packet->transport.acknowledgment = bpf_htonl(KERNEL_INT(socket, tcp_sock, snd_nxt));
    packet->transport.offset = sizeof(packet->transport) / 4 << 4;
    packet->transport.flags = flags;
    imply_ip_header(packet);
    return leave_arguments(space, packet);
}

/* A socket has yet to take the state that its tracepoint announces. */
ROUTINE packet_socket_state(struct workspace *space, __u64 socket)
{
    struct traced_packet *packet = workspace_scratch(space, &traced_packets);

    if (packet && packet->probe_id == space->probe_id && packet->socket == socket)
        return packet->state;
    return socket_state(socket);
}

/* HZ, in which TCP keeps its timers. */
ROUTINE kernel_tick_rate(struct workspace *space)
{
    (void)space;
    return OPTIONAL_CONSTANT(TICK_RATE);
}
