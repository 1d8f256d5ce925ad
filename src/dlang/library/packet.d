/* The arguments of the ip provider, and those that tcp and udp share with it. */

extern pid_t socket_owner(struct sock *);

/* As in providers/kernel/network/record.h. */
struct traced_packet {
    uint8_t header[40];
    ipaddr_t source[4];
    ipaddr_t destination[4];
    uint32_t length;
    uint8_t version;
    uint8_t protocol;
};

typedef int netstackid_t;
typedef struct iphdr ipha_t;
typedef struct ipv6hdr ip6_t;

typedef struct pktinfo {
    uintptr_t pkt_addr;
} pktinfo_t;

translator pktinfo_t < struct sk_buff *B > {
    pkt_addr = (uintptr_t)B;
};

typedef struct csinfo {
    uintptr_t cs_addr;
    uint64_t cs_cid;
    pid_t cs_pid;
    zoneid_t cs_zoneid;
} csinfo_t;

translator csinfo_t < struct sock *S > {
    cs_addr = (uintptr_t)S;
    cs_cid = (uintptr_t)S;
    cs_pid = socket_owner(S);
    cs_zoneid = 0;
};

typedef struct ipinfo {
    uint8_t ip_ver;
    uint32_t ip_plength;
    string ip_saddr;
    string ip_daddr;
} ipinfo_t;

/* An address of IPv6, or one of IPv4 in its mapped form. */
inline string ip_address_text[ipaddr_t *A] =
    A[0] == 0 && A[1] == 0 && A[2] == htonl(0xffff) ? inet_ntoa(&A[3]) : inet_ntop(AF_INET6, A);

translator ipinfo_t < struct traced_packet *P > {
    ip_ver = P->version;
    ip_plength = P->length;
    ip_saddr = ip_address_text[&P->source[0]];
    ip_daddr = ip_address_text[&P->destination[0]];
};

typedef struct ifinfo {
    string if_name;
    int8_t if_local;
    netstackid_t if_ipstack;
    uintptr_t if_addr;
} ifinfo_t;

translator ifinfo_t < struct net_device *D > {
    if_name = D == NULL ? "<unknown>" : stringof(D->name);
    if_local = D == NULL ? -1 : (D->flags & 0x8 /* IFF_LOOPBACK */) != 0;
    if_ipstack = D == NULL ? 0 : D->nd_net.net->ns.inum;
    if_addr = (uintptr_t)D;
};

inline string ip_protocol_text[int number] =
    number == 6 ? "TCP" : number == 17 ? "UDP" : number == 1 ? "ICMP" : number == 58 ? "ICMPV6" :
    number == 2 ? "IGMP" : number == 132 ? "SCTP" : lltostr(number);

/* Each probe has both headers, and the members of the other version's read as 0. */
inline int ip_is_version[void *H, int version] = H != NULL && *(uint8_t *)H >> 4 == version;

inline int IPH_DF = 0x4000;
inline int IPH_MF = 0x2000;

typedef struct ipv4info {
    uint8_t ipv4_ver;
    uint8_t ipv4_ihl;
    uint8_t ipv4_tos;
    uint16_t ipv4_length;
    uint16_t ipv4_ident;
    uint8_t ipv4_flags;
    uint16_t ipv4_offset;
    uint8_t ipv4_ttl;
    uint8_t ipv4_protocol;
    string ipv4_protostr;
    uint16_t ipv4_checksum;
    ipaddr_t ipv4_src;
    ipaddr_t ipv4_dst;
    string ipv4_saddr;
    string ipv4_daddr;
    ipha_t *ipv4_hdr;
} ipv4info_t;

translator ipv4info_t < struct iphdr *H > {
    ipv4_ver = ip_is_version[H, 4] ? 4 : 0;
    ipv4_ihl = ip_is_version[H, 4] ? H->ihl * 4 : 0;
    ipv4_tos = ip_is_version[H, 4] ? H->tos : 0;
    ipv4_length = ip_is_version[H, 4] ? ntohs(H->tot_len) : 0;
    ipv4_ident = ip_is_version[H, 4] ? ntohs(H->id) : 0;
    ipv4_flags = ip_is_version[H, 4] ? ntohs(H->frag_off) >> 13 : 0;
    ipv4_offset = ip_is_version[H, 4] ? ntohs(H->frag_off) & 0x1fff : 0;
    ipv4_ttl = ip_is_version[H, 4] ? H->ttl : 0;
    ipv4_protocol = ip_is_version[H, 4] ? H->protocol : 0;
    ipv4_protostr = ip_is_version[H, 4] ? ip_protocol_text[H->protocol] : "<null>";
    ipv4_checksum = ip_is_version[H, 4] ? ntohs(H->check) : 0;
    ipv4_src = ip_is_version[H, 4] ? H->saddr : 0;
    ipv4_dst = ip_is_version[H, 4] ? H->daddr : 0;
    ipv4_saddr = ip_is_version[H, 4] ? inet_ntoa(&H->saddr) : "<null>";
    ipv4_daddr = ip_is_version[H, 4] ? inet_ntoa(&H->daddr) : "<null>";
    ipv4_hdr = ip_is_version[H, 4] ? H : NULL;
};

typedef struct ipv6info {
    uint8_t ipv6_ver;
    uint8_t ipv6_tclass;
    uint32_t ipv6_flow;
    uint16_t ipv6_plen;
    uint8_t ipv6_nexthdr;
    string ipv6_nextstr;
    uint8_t ipv6_hlim;
    in6_addr_t *ipv6_src;
    in6_addr_t *ipv6_dst;
    string ipv6_saddr;
    string ipv6_daddr;
    ip6_t *ipv6_hdr;
} ipv6info_t;

translator ipv6info_t < struct ipv6hdr *H > {
    ipv6_ver = ip_is_version[H, 6] ? 6 : 0;
    ipv6_tclass = ip_is_version[H, 6] ? ntohl(*(uint32_t *)H) >> 20 & 0xff : 0;
    ipv6_flow = ip_is_version[H, 6] ? ntohl(*(uint32_t *)H) & 0xfffff : 0;
    ipv6_plen = ip_is_version[H, 6] ? ntohs(H->payload_len) : 0;
    ipv6_nexthdr = ip_is_version[H, 6] ? H->nexthdr : 0;
    ipv6_nextstr = ip_is_version[H, 6] ? ip_protocol_text[H->nexthdr] : "<null>";
    ipv6_hlim = ip_is_version[H, 6] ? H->hop_limit : 0;
    ipv6_src = ip_is_version[H, 6] ? &H->saddr : NULL;
    ipv6_dst = ip_is_version[H, 6] ? &H->daddr : NULL;
    ipv6_saddr = ip_is_version[H, 6] ? inet_ntop(AF_INET6, &H->saddr) : "<null>";
    ipv6_daddr = ip_is_version[H, 6] ? inet_ntop(AF_INET6, &H->daddr) : "<null>";
    ipv6_hdr = ip_is_version[H, 6] ? H : NULL;
};
