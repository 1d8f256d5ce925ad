/* The sites that tcp, udp, ip and mib are built from. Their guards leave the PACKET_ arguments. */
#pragma once

#include "providers/kernel/network/packet.h"
#include "providers/kernel/stable.h"

/* The arguments of the tracepoint inet_sock_set_state. */
enum {
    CHANGE_SOCKET,
    CHANGE_FROM,
    CHANGE_TO,
};

/* Starts the tables of sockets.bpf.c, without which a packet has no owner, or even no socket. */
void hook_socket_tables(struct hooks *hooks, enum protocol protocol);

struct firing *hook_packet(struct hooks *hooks, enum passage passage, enum protocol protocol);

/* For the packet that the guard has read. `version` is that of IP, or 0 for either. */
const struct location *hook_measure(struct hooks *hooks, enum measure measure, unsigned version);

/* Whether a TCP socket goes from one state to another, at inet_sock_set_state. */
const struct location *hook_is_change(struct hooks *hooks, enum socket_state from,
                                      enum socket_state to);
