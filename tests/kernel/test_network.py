"""The tcp, udp, ip and mib providers. Each load has a network namespace of its own."""

from socket import NI_NUMERICHOST, gethostbyaddr, getnameinfo

import pytest
from support.harness import sonde
from support.load import totals, trace_load

BOTH = pytest.mark.parametrize("family, host", [("AF_INET", "127.0.0.1"), ("AF_INET6", "::1")])


@BOTH
def test_connections(family, host):
    lines = trace_load(
        """tcp:::connect-*, tcp:::accept-* /args[4]->tcp_sport / 2 == 3500 || args[4]->tcp_dport / 2 == 3500/ {
            printf("%s %s %x %s %d %d\\n", probename, args[2]->ip_saddr, args[4]->tcp_flags & 0x17,
                tcp_state_string[args[3]->tcps_state], args[1]->cs_pid, args[4]->tcp_dport / 2 == 3500); }
        tcp:::send, tcp:::receive /args[1]->cs_pid == LOAD/ {
            this->bytes = args[2]->ip_plength - args[4]->tcp_offset; }
        tcp:::send, tcp:::receive /this->bytes/ {
            @[probename, args[3]->tcps_active, args[3]->tcps_raddr] = sum(this->bytes); }
        tcp:::state-change /args[1]->cs_pid == LOAD && args[3]->tcps_lport == 7000/ {
            printf("%s %s\\n", tcp_state_string[args[5]->tcps_state], tcp_state_string[args[3]->tcps_state]); }
        END { printa("%s %d %s %@d\\n", @); }""",
        f"""
        old_client.send(bytes(7)); old_server.recv(7)
        client = create_connection(("{host}", 7000)); server = listener.accept()[0]
        server.send(bytes(1234)); client.recv(1234, MSG_WAITALL)
        socket({family}).connect_ex(("{host}", 7001))
        client.shutdown(SHUT_WR); server.recv(1)""",
        f"""
        own_network(); listener = create_server(("", 7000), family={family})
        old_client = create_connection(("{host}", 7000)); old_server = listener.accept()[0]""",
    )
    assert sorted(lines) == sorted([
        f"connect-request {host} 2 state-syn-sent LOAD 1",
        f"connect-established {host} 12 state-established LOAD 0",
        f"accept-established {host} 10 state-established LOAD 1",
        f"connect-request {host} 2 state-syn-sent LOAD 1",
        f"accept-refused {host} 14 state-closed 0 0",
        f"connect-refused {host} 14 state-syn-sent LOAD 0",
        *(["state-listen state-syn-received"] if "state-listen state-syn-received" in lines else []),
        "state-syn-received state-established",
        "state-established state-close-wait",
        f"send 1 {host} 7", f"receive 0 {host} 7", f"send 0 {host} 1234", f"receive 1 {host} 1234",
    ])


@BOTH
def test_datagrams(family, host):
    lines = trace_load(
        """udp::: /args[1]->cs_pid == LOAD/ {
            printf("udp %s %s %d %d %d\\n", probename, args[2]->ip_daddr, args[4]->udp_dport,
                args[4]->udp_length, args[3]->udps_lport); }
        ip::: /args[1]->cs_pid == LOAD/ {
            printf("ip %s %s %d %d %s %d\\n", probename, args[3]->if_name, args[3]->if_local, args[2]->ip_plength,
                args[2]->ip_ver == 4 ? args[4]->ipv4_protostr : args[5]->ipv6_nextstr,
                args[4]->ipv4_ttl + args[5]->ipv6_hlim); }""",
        f"""
        server = socket({family}, SOCK_DGRAM); server.bind(("{host}", 7002))
        client = socket({family}, SOCK_DGRAM); client.bind(("", 7003))
        client.sendto(bytes(100), ("{host}", 7002)); server.recv(100)""",
        "own_network()",
    )
    assert sorted(lines) == [
        "ip receive lo 1 108 UDP 64",
        "ip send lo 1 108 UDP 64",
        f"udp receive {host} 7002 108 7002",
        f"udp send {host} 7002 108 7003",
    ]


def test_counters():
    expected = {
        "tcpActiveOpens": 2, "tcpPassiveOpens": 1, "tcpAttemptFails": 1, "tcpOutRsts": 1, "tcpOutControl": 4,
        "tcpOutDataBytes": 500, "tcpOutDataSegs": 1, "tcpInDataInorderBytes": 500,
        "udpOutDatagrams": 2, "udpInDatagrams": 1, "udpNoPorts": 1, "icmpOutDestUnreachs": 1,
        "icmpInEchos": 1, "icmpInEchoReps": 1, "icmpOutMsgs": 3, "rawipOutDatagrams": 1,
    }
    silent = ["tcpRetransBytes", "tcpInDataDupBytes", "tcpInDataUnorderBytes"]
    assert expected == totals(
        ", ".join(f"mib:::{name}" for name in [*expected, *silent]),
        """
        listener = create_server(("127.0.0.1", 7004))
        client = create_connection(("127.0.0.1", 7004)); server = listener.accept()[0]
        client.send(bytes(500)); server.recv(500)
        socket().connect_ex(("127.0.0.1", 7005))
        datagrams = socket(AF_INET, SOCK_DGRAM); datagrams.bind(("", 7004))
        for port in 7004, 7005: datagrams.sendto(b"x", ("127.0.0.1", port))
        ping = socket(AF_INET, SOCK_RAW, 1); ping.sendto(bytes.fromhex("0800f7ff00000000"), ("127.0.0.1", 0))""",
        "own_network()",
        only="arg1 == NETWORK",  # a busy machine leaves packets to a kernel thread
    )


def test_hosts_and_ports_by_name():
    script = 'BEGIN { printf("%I %I %P %P", "127.0.0.1", "no address", 22, 7); exit(0); }'
    hosts = gethostbyaddr("127.0.0.1")[0], "no address"
    ports = (getnameinfo(("127.0.0.1", port), NI_NUMERICHOST)[1] for port in (22, 7))
    assert sonde("-qn", script).stdout.strip() == " ".join([*hosts, *ports])
