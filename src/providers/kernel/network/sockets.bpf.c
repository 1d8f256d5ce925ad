/*
 * Which socket a packet is for, and whose it is. A tracing program can't search the kernel's
 * tables, and Linux does not record who opened a socket. So these routines keep tables of their
 * own: from the descriptors that are open at the start, and then from each change.
 */
#include "providers/kernel/network/record.h"

enum {
    MOST_SOCKETS = 1 << 16,
    FILE_TYPE = 0170000,
    FILE_IS_SOCKET = 0140000,
    FAMILY_IPV4 = 2,
    FAMILY_IPV6 = 10,
};

struct owner {
    __u32 pid;
    __u32 is_opening;
    __u64 inode; /* tells a UDP socket from an earlier one at its address */
};

/* The remote end of a key is all zeros for a socket that takes packets from anyone. */
DEFINE_MAP(sockets, BPF_MAP_TYPE_LRU_HASH, sizeof(struct endpoints), sizeof(__u64), MOST_SOCKETS);
DEFINE_MAP(socket_owners, BPF_MAP_TYPE_LRU_HASH, sizeof(__u64), sizeof(struct owner), MOST_SOCKETS);

ROUTINE file_of_descriptor(struct workspace *space, __u64 descriptor);

static __always_inline void read_key(struct endpoints *key, __u64 socket)
{
    read_endpoints(key, socket);
    if (key->protocol == PROTOCOL_UDP || !key->remote_port) {
        key->remote = (struct address){0};
        key->remote_port = 0;
    }
}

static __always_inline void enter(__u64 socket)
{
    struct endpoints key;

    read_key(&key, socket);

    __u64 *known = bpf_map_lookup_elem(&sockets, &key);

    if (!known || *known != socket)
        bpf_map_update_elem(&sockets, &key, &socket, BPF_ANY);
}

/* An entry may have outlived its socket. */
static __noinline __u64 find(const struct endpoints *key)
{
    __u64 *known = bpf_map_lookup_elem(&sockets, key);
    __u64 socket = known ? *known : 0;
    struct endpoints now;

    if (!socket || !KERNEL_WORD(socket + KERNEL_OFFSET(sock_common, skc_node), hlist_node, pprev))
        return 0;
    read_key(&now, socket);
    for (unsigned i = 0; i < sizeof(now) / sizeof(__u64); i++)
        if (((const __u64 *)&now)[i] != ((const __u64 *)key)[i])
            return 0;
    return socket;
}

/* The socket that is bound to the key's address, or else to every address. */
static __always_inline __u64 find_bound(struct endpoints *key)
{
    bool is_ipv4 = address_is_ipv4(&key->local);
    __u64 socket = find(key);

    key->local = address_of_ipv4(0);
    if (!socket && is_ipv4)
        socket = find(key);
    key->local = (struct address){0};
    return socket ?: find(key);
}

static __always_inline struct endpoints local_end(const struct traced_packet *packet)
{
    return (struct endpoints){.namespace = KERNEL_WORD(packet->device, net_device, nd_net),
                              .local = packet->destination,
                              .local_port = packet->transport.destination_port,
                              .protocol = packet->protocol};
}

ROUTINE socket_of_connection(struct workspace *space)
{
    struct traced_packet *packet = workspace_scratch(space, &traced_packets);

    if (!packet || packet->protocol != PROTOCOL_TCP)
        return 0;

    struct endpoints key = local_end(packet);

    key.remote = packet->source;
    key.remote_port = packet->transport.source_port;
    return find(&key);
}

ROUTINE socket_of_port(struct workspace *space)
{
    struct traced_packet *packet = workspace_scratch(space, &traced_packets);

    if (!packet)
        return 0;

    struct endpoints key = local_end(packet);

    return find_bound(&key);
}

static __always_inline __u64 inode_of(__u64 socket)
{
    __u64 file = KERNEL_WORD(KERNEL_WORD(socket, sock, sk_socket), socket, file);

    return KERNEL_WORD(KERNEL_WORD(file, file, f_inode), inode, i_ino);
}

static __always_inline void set_owner(__u64 socket, __u32 pid, bool is_opening)
{
    struct owner owner = {pid, is_opening, inode_of(socket)};

    bpf_map_update_elem(&socket_owners, &socket, &owner, BPF_ANY);
}

/* 0 if it is not known. */
ROUTINE socket_owner(struct workspace *space, __u64 socket)
{
    struct owner *owner = bpf_map_lookup_elem(&socket_owners, &socket);

    (void)space;
    return owner ? owner->pid : 0;
}

ROUTINE socket_claim_opening(struct workspace *space, __u64 socket)
{
    struct owner *owner = bpf_map_lookup_elem(&socket_owners, &socket);

    (void)space;
    if (!owner || !owner->is_opening)
        return false;
    owner->is_opening = false;
    return true;
}

/* Of the processes that share a socket, the first to be seen with it is its owner. */
static __always_inline void adopt(struct workspace *space, __u64 socket, __u64 task)
{
    struct owner *owner = bpf_map_lookup_elem(&socket_owners, &socket);

    if (!owner || owner->inode != inode_of(socket))
        set_owner(socket, task_pid(space, task), false);
    enter(socket);
}

ROUTINE socket_note_file(struct workspace *space, __u64 task, __u64 file)
{
    __u64 mode = KERNEL_SHORT(KERNEL_WORD(file, file, f_inode), inode, i_mode);
    __u64 socket = KERNEL_WORD(KERNEL_WORD(file, file, private_data), socket, sk);

    if (!space || (mode & FILE_TYPE) != FILE_IS_SOCKET)
        return 0;

    __u16 family = KERNEL_SHORT(socket, sock_common, skc_family);
    __u16 protocol = KERNEL_SHORT(socket, sock, sk_protocol);

    if ((family == FAMILY_IPV4 || family == FAMILY_IPV6) &&
        (protocol == PROTOCOL_TCP || protocol == PROTOCOL_UDP))
        adopt(space, socket, task);
    return 0;
}

ROUTINE socket_note_bind(struct workspace *space, __u64 descriptor)
{
    return space &&
           socket_note_file(space, bpf_get_current_task(), file_of_descriptor(space, descriptor));
}

/* A connection has no port yet when it changes to SYN_SENT, and a UDP socket has no states. */
ROUTINE socket_note_send(struct workspace *space, __u64 buffer)
{
    __u64 socket = KERNEL_WORD(buffer, sk_buff, sk);
    __u64 state = socket_state(socket);

    if (!space || !socket || state == STATE_REQUEST || state == STATE_TIME_WAIT)
        return 0;

    __u16 protocol = KERNEL_SHORT(socket, sock, sk_protocol);

    if (protocol == PROTOCOL_UDP && inode_of(socket))
        adopt(space, socket, bpf_get_current_task());
    else if (protocol == PROTOCOL_TCP && state != STATE_CLOSED)
        enter(socket);
    return 0;
}

static __always_inline __u32 listener_owner(struct workspace *space, __u64 socket)
{
    struct endpoints key;

    read_endpoints(&key, socket);
    key.remote = (struct address){0};
    key.remote_port = 0;
    return socket_owner(space, find_bound(&key));
}

ROUTINE socket_note_state(struct workspace *space, __u64 socket, __u64 old_state, __u64 state)
{
    if (!space || KERNEL_SHORT(socket, sock, sk_protocol) != PROTOCOL_TCP)
        return 0;
    if (state == STATE_SYN_SENT || state == STATE_LISTEN)
        set_owner(socket, task_running_pid(space), state == STATE_SYN_SENT);
    /* On older kernels, a listener's child has its address only at the second of these. */
    if (old_state == STATE_LISTEN && state == STATE_SYN_RECEIVED)
        set_owner(socket, listener_owner(space, socket), false);
    if (old_state == STATE_SYN_RECEIVED && !socket_owner(space, socket))
        set_owner(socket, listener_owner(space, socket), false);
    if (state == STATE_LISTEN || state == STATE_ESTABLISHED)
        enter(socket);
    return 0;
}

ROUTINE socket_note_end(struct workspace *space, __u64 socket)
{
    struct endpoints key;

    (void)space;
    read_key(&key, socket);

    __u64 *known = bpf_map_lookup_elem(&sockets, &key);

    if (known && *known == socket)
        bpf_map_delete_elem(&sockets, &key);
    bpf_map_delete_elem(&socket_owners, &socket);
    return 0;
}
