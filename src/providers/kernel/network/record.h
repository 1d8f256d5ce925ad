/* A packet as the routines of the network providers hold it. BPF only. */
#pragma once

#include <bpf/bpf_endian.h>

#include "providers/kernel/network/packet.h"
#include "providers/kernel/reading.h"

/* An IPv4 address is in its mapped form, ::ffff:a.b.c.d. */
struct address {
    __u32 words[4];
};

struct transport_header {
    __u16 source_port;
    __u16 destination_port;
    __u32 sequence;
    __u32 acknowledgment;
    __u8 offset;
    __u8 flags;
    __u16 window;
    __u32 rest;
};

/* Up to `protocol`, as in dlang/library/packet.d. */
struct traced_packet {
    __u8 header[40];
    struct address source;
    struct address destination;
    __u32 length; /* of what follows the IP header */
    __u8 version;
    __u8 protocol;

    __u8 state; /* of the socket */
    __u8 is_later_fragment;
    __u32 is_fragment;
    __u32 transport_length;
    __u32 probe_id; /* that it was read for */
    struct transport_header transport;
    __u64 buffer;
    __u64 socket;
    __u64 device;
};

extern struct map_definition traced_packets;

static __always_inline struct address address_of_ipv4(__u32 address)
{
    return (struct address){{0, 0, bpf_htonl(0xffff), address}};
}

static __always_inline bool address_is_ipv4(const struct address *address)
{
    return !(address->words[0] | address->words[1]) && address->words[2] == bpf_htonl(0xffff);
}

static __always_inline __u64 socket_state(__u64 socket)
{
    return KERNEL_BYTE(socket, sock_common, skc_state);
}

static __always_inline __u64 socket_namespace(__u64 socket)
{
    return KERNEL_WORD(socket, sock_common, skc_net);
}

/* Ports are in network order. */
struct endpoints {
    __u64 namespace;
    struct address local;
    struct address remote;
    __u16 local_port;
    __u16 remote_port;
    __u32 protocol;
};

static __always_inline void read_endpoints(struct endpoints *out, __u64 socket)
{
    enum {
        FAMILY_IPV6 = 10
    };

    out->namespace = socket_namespace(socket);
    out->local = address_of_ipv4(KERNEL_INT(socket, sock_common, skc_rcv_saddr));
    out->remote = address_of_ipv4(KERNEL_INT(socket, sock_common, skc_daddr));
    if (KERNEL_HAS(sock_common, skc_v6_daddr) &&
        KERNEL_SHORT(socket, sock_common, skc_family) == FAMILY_IPV6) {
        bpf_probe_read_kernel(&out->local, sizeof(out->local),
                              (void *)(socket + KERNEL_OFFSET(sock_common, skc_v6_rcv_saddr)));
        bpf_probe_read_kernel(&out->remote, sizeof(out->remote),
                              (void *)(socket + KERNEL_OFFSET(sock_common, skc_v6_daddr)));
    }
    out->local_port = KERNEL_SHORT(socket, inet_sock, inet_sport);
    out->remote_port = KERNEL_SHORT(socket, sock_common, skc_dport);
    out->protocol = KERNEL_SHORT(socket, sock, sk_protocol);
}

/* Fills this firing's traced_packet. False for what is not IP. */
ROUTINE packet_read(struct workspace *space, __u64 buffer, __u64 passage);

/* The socket that the packet in hand is bound for, or 0. */
ROUTINE socket_of_connection(struct workspace *space);
ROUTINE socket_of_port(struct workspace *space);

/* True only once for each connect(). */
ROUTINE socket_claim_opening(struct workspace *space, __u64 socket);
