/* What the network providers and their routines agree on. Compiled for the host and for BPF. */
#pragma once

/* Linux's numbers for the states of a TCP socket. */
enum socket_state {
    STATE_ESTABLISHED = 1,
    STATE_SYN_SENT,
    STATE_SYN_RECEIVED,
    STATE_FIN_WAIT_1,
    STATE_FIN_WAIT_2,
    STATE_TIME_WAIT,
    STATE_CLOSED,
    STATE_CLOSE_WAIT,
    STATE_LAST_ACK,
    STATE_LISTEN,
    STATE_CLOSING,
    STATE_REQUEST, /* not a whole socket: it stands for a listener's half-open connection */
};

enum protocol {
    PROTOCOL_ANY = 0,
    PROTOCOL_ICMP = 1,
    PROTOCOL_TCP = 6,
    PROTOCOL_UDP = 17,
    PROTOCOL_ICMP6 = 58,
    PROTOCOL_SCTP = 132,
};

enum segment_flag {
    SEGMENT_FIN = 0x01,
    SEGMENT_SYN = 0x02,
    SEGMENT_RESET = 0x04,
    SEGMENT_ACK = 0x10,
    SEGMENT_URGENT = 0x20,
};

/* Where a packet is when it is read. */
enum passage {
    PASSAGE_SENT,      /* on its way to a device */
    PASSAGE_RECEIVED,  /* fresh from one */
    PASSAGE_DELIVERED, /* anywhere above */
};

/* The arguments that the routines leave in the workspace. */
enum {
    PACKET_BUFFER,
    PACKET_SOCKET,
    PACKET_RECORD, /* a struct traced_packet, which starts with the IP header */
    PACKET_DEVICE,
    PACKET_TRANSPORT_HEADER,
    PACKET_NAMESPACE, /* its inode number, or 0. Only the two that measure leave it */
};

/* What packet_measure can tell of the packet in hand. Each is 0 for one of another kind. */
enum measure {
    MEASURE_PACKETS, /* on the wire: the kernel handles a run of them as one */
    MEASURE_FORWARDED,
    MEASURE_OWN,   /* sent, and not forwarded */
    MEASURE_LOCAL, /* received, and not to be forwarded */
    MEASURE_MULTICAST,
    MEASURE_FRAGMENTS,
    MEASURE_FIRST_FRAGMENTS,
    MEASURE_RAW,
    MEASURE_WITH_SOCKET,
    MEASURE_UNKNOWN_ICMP,
    MEASURE_GROUP_MESSAGES, /* ICMPv6's three about membership */
    MEASURE_CLOSING,        /* for a connection that one side has closed */
    MEASURE_OPENING,        /* the first SYN of a connect() */
    MEASURE_REFUSAL,        /* the reset that answers a SYN */
    MEASURE_LISTEN_OVERFLOW,
    MEASURE_CONTROL,
    MEASURE_RESETS,
    MEASURE_URGENT,
    MEASURE_BARE_ACKS,
    MEASURE_WITH_DATA,
    MEASURE_WINDOW_PROBES,
    MEASURE_KEEPALIVES,
    MEASURE_WINDOW_PROBES_IN,
    MEASURE_NEW_BYTES,
    MEASURE_RESENT_BYTES,
    MEASURE_IN_ORDER_BYTES,
    MEASURE_EARLY_BYTES,
    MEASURE_DUPLICATE_BYTES,
    MEASURE_PARTLY_DUPLICATE_BYTES,
    MEASURE_PAST_WINDOW_BYTES,
    MEASURE_ACKNOWLEDGED_BYTES,
    MEASURE_DUPLICATE_ACKS,
    MEASURE_ACKS_OF_UNSENT,

    MEASURE_IN_SEGMENTS = 0x80, /* added to one of bytes: the segments that hold them */
    MEASURE_ICMP_TYPE = 0x100,  /* plus the type */
    MEASURE_ICMP_CODE = 0x200,  /* plus the code, for a destination that is unreachable */
};

/* What socket_measure can tell of a socket, where there is no packet. */
enum socket_measure {
    SOCKET_IS_TCP,
    SOCKET_IS_RAW,
    SOCKET_IS_UDP,
    SOCKET_GAVE_UP_RESENDING, /* these two as it closes */
    SOCKET_GAVE_UP_KEEPALIVES,
    SOCKET_OWES_ACK, /* these two are given one of its timers, as that expires */
    SOCKET_KEEPS_ALIVE,
};
