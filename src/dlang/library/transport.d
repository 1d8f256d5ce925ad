/* The arguments of the tcp and udp providers. A packet that no socket takes has a NULL one. */

extern int packet_socket_state(struct tcp_sock *);
extern uint64_t kernel_tick_rate(void);

inline int TH_FIN = 0x01;
inline int TH_SYN = 0x02;
inline int TH_RST = 0x04;
inline int TH_PUSH = 0x08;
inline int TH_ACK = 0x10;
inline int TH_URG = 0x20;
inline int TH_ECE = 0x40;
inline int TH_CWR = 0x80;

/* In this order, as scripts compare them. */
inline int TCP_STATE_CLOSED = -6;
inline int TCP_STATE_IDLE = -5;
inline int TCP_STATE_BOUND = -4;
inline int TCP_STATE_LISTEN = -3;
inline int TCP_STATE_SYN_SENT = -2;
inline int TCP_STATE_SYN_RECEIVED = -1;
inline int TCP_STATE_ESTABLISHED = 0;
inline int TCP_STATE_CLOSE_WAIT = 1;
inline int TCP_STATE_FIN_WAIT_1 = 2;
inline int TCP_STATE_CLOSING = 3;
inline int TCP_STATE_LAST_ACK = 4;
inline int TCP_STATE_FIN_WAIT_2 = 5;
inline int TCP_STATE_TIME_WAIT = 6;

inline string tcp_state_string[int32_t state] =
    state == TCP_STATE_CLOSED ? "state-closed" :
    state == TCP_STATE_IDLE ? "state-idle" :
    state == TCP_STATE_BOUND ? "state-bound" :
    state == TCP_STATE_LISTEN ? "state-listen" :
    state == TCP_STATE_SYN_SENT ? "state-syn-sent" :
    state == TCP_STATE_SYN_RECEIVED ? "state-syn-received" :
    state == TCP_STATE_ESTABLISHED ? "state-established" :
    state == TCP_STATE_CLOSE_WAIT ? "state-close-wait" :
    state == TCP_STATE_FIN_WAIT_1 ? "state-fin-wait1" :
    state == TCP_STATE_CLOSING ? "state-closing" :
    state == TCP_STATE_LAST_ACK ? "state-last-ack" :
    state == TCP_STATE_FIN_WAIT_2 ? "state-fin-wait2" :
    state == TCP_STATE_TIME_WAIT ? "state-time-wait" : "<unknown>";

inline int tcp_state_from_linux[int state] =
    state == 1 ? TCP_STATE_ESTABLISHED : state == 2 ? TCP_STATE_SYN_SENT :
    state == 3 ? TCP_STATE_SYN_RECEIVED : state == 4 ? TCP_STATE_FIN_WAIT_1 :
    state == 5 ? TCP_STATE_FIN_WAIT_2 : state == 6 ? TCP_STATE_TIME_WAIT :
    state == 8 ? TCP_STATE_CLOSE_WAIT : state == 9 ? TCP_STATE_LAST_ACK :
    state == 10 ? TCP_STATE_LISTEN : state == 11 ? TCP_STATE_CLOSING : TCP_STATE_CLOSED;

inline string socket_local_address[struct sock_common *S] =
    S == NULL ? "<unknown>" : S->skc_family == AF_INET ? inet_ntoa(&S->skc_rcv_saddr) :
    ip_address_text[(ipaddr_t *)&S->skc_v6_rcv_saddr];
inline string socket_remote_address[struct sock_common *S] =
    S == NULL ? "<unknown>" : S->skc_family == AF_INET ? inet_ntoa(&S->skc_daddr) :
    ip_address_text[(ipaddr_t *)&S->skc_v6_daddr];
inline uint16_t socket_local_port[struct inet_sock *S] = S == NULL ? 0 : ntohs(S->inet_sport);
inline uint16_t socket_remote_port[struct sock_common *S] = S == NULL ? 0 : ntohs(S->skc_dport);

typedef struct tcphdr tcph_t;
typedef struct udphdr udpha_t;

typedef struct tcpinfo {
    uint16_t tcp_sport;
    uint16_t tcp_dport;
    uint32_t tcp_seq;
    uint32_t tcp_ack;
    uint8_t tcp_offset;
    uint8_t tcp_flags;
    uint16_t tcp_window;
    uint16_t tcp_checksum;
    uint16_t tcp_urgent;
    tcph_t *tcp_hdr;
} tcpinfo_t;

translator tcpinfo_t < struct tcphdr *H > {
    tcp_sport = ntohs(H->source);
    tcp_dport = ntohs(H->dest);
    tcp_seq = ntohl(H->seq);
    tcp_ack = ntohl(H->ack_seq);
    tcp_offset = H->doff * 4;
    tcp_flags = ((uint8_t *)H)[13];
    tcp_window = ntohs(H->window);
    tcp_checksum = ntohs(H->check);
    tcp_urgent = ntohs(H->urg_ptr);
    tcp_hdr = H;
};

typedef struct tcpsinfo {
    uintptr_t tcps_addr;
    int tcps_local;
    int tcps_active;
    uint16_t tcps_lport;
    uint16_t tcps_rport;
    string tcps_laddr;
    string tcps_raddr;
    int32_t tcps_state;
    uint32_t tcps_iss;
    uint32_t tcps_irs;
    uint32_t tcps_suna;
    uint32_t tcps_snxt;
    uint32_t tcps_rack;
    uint32_t tcps_rnxt;
    uint32_t tcps_swnd;
    int32_t tcps_snd_ws;
    uint32_t tcps_rwnd;
    int32_t tcps_rcv_ws;
    uint32_t tcps_cwnd;
    uint32_t tcps_cwnd_ssthresh;
    uint32_t tcps_sack_fack;
    uint32_t tcps_sack_snxt;
    uint32_t tcps_rto;
    uint32_t tcps_mss;
    int tcps_retransmit;
} tcpsinfo_t;

/* An accepted socket keeps its listener's backlog. */
inline int tcp_is_active[struct tcp_sock *T] = ((struct sock *)T)->sk_max_ack_backlog == 0;

translator tcpsinfo_t < struct tcp_sock *T > {
    tcps_addr = (uintptr_t)T;
    tcps_local = T != NULL && socket_local_address[(void *)T] == socket_remote_address[(void *)T];
    tcps_active = T != NULL && tcp_is_active[T];
    tcps_lport = socket_local_port[(void *)T];
    tcps_rport = socket_remote_port[(void *)T];
    tcps_laddr = socket_local_address[(void *)T];
    tcps_raddr = socket_remote_address[(void *)T];
    tcps_state = tcp_state_from_linux[packet_socket_state(T)];
    /* The counts of bytes have the SYN only if this end sent the first. */
    tcps_iss = T == NULL ? 0 : T->snd_una - T->bytes_acked - !tcp_is_active[T];
    tcps_irs = T == NULL ? 0 : T->rcv_nxt - T->bytes_received - !tcp_is_active[T];
    tcps_suna = T == NULL ? 0 : T->snd_una;
    tcps_snxt = T == NULL ? 0 : T->snd_nxt;
    tcps_rack = T == NULL ? 0 : T->rcv_wup;
    tcps_rnxt = T == NULL ? 0 : T->rcv_nxt;
    tcps_swnd = T == NULL ? 0 : T->snd_wnd;
    tcps_snd_ws = T == NULL ? 0 : T->rx_opt.snd_wscale;
    tcps_rwnd = T == NULL ? 0 : T->rcv_wnd;
    tcps_rcv_ws = T == NULL ? 0 : T->rx_opt.rcv_wscale;
    tcps_cwnd = T == NULL ? 0 : T->snd_cwnd * T->mss_cache;
    tcps_cwnd_ssthresh = T == NULL ? 0 : T->snd_ssthresh >= 0x7fffffff ? T->snd_ssthresh :
        T->snd_ssthresh * T->mss_cache;
    tcps_sack_fack = NOT_ON_LINUX;
    tcps_sack_snxt = NOT_ON_LINUX;
    tcps_rto = T == NULL ? 0 : T->inet_conn.icsk_rto * 1000 / kernel_tick_rate();
    tcps_mss = T == NULL ? 0 : T->mss_cache;
    tcps_retransmit = T != NULL && T->inet_conn.icsk_ca_state >= 3 /* recovery or loss */;
};

typedef struct tcplsinfo {
    int32_t tcps_state;
} tcplsinfo_t;

translator tcplsinfo_t < int S > {
    tcps_state = tcp_state_from_linux[S];
};

typedef struct udpinfo {
    uint16_t udp_sport;
    uint16_t udp_dport;
    uint16_t udp_length;
    uint16_t udp_checksum;
    udpha_t *udp_hdr;
} udpinfo_t;

translator udpinfo_t < struct udphdr *H > {
    udp_sport = ntohs(H->source);
    udp_dport = ntohs(H->dest);
    udp_length = ntohs(H->len);
    udp_checksum = ntohs(H->check);
    udp_hdr = H;
};

typedef struct udpsinfo {
    uintptr_t udps_addr;
    uint16_t udps_lport;
    uint16_t udps_rport;
    string udps_laddr;
    string udps_raddr;
} udpsinfo_t;

translator udpsinfo_t < struct sock *S > {
    udps_addr = (uintptr_t)S;
    udps_lport = socket_local_port[(void *)S];
    udps_rport = socket_remote_port[(void *)S];
    udps_laddr = socket_local_address[(void *)S];
    udps_raddr = socket_remote_address[(void *)S];
};
