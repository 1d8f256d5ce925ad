"""Each of mib's counters against packets that are written by hand, in a network namespace of the load's own."""

import shutil
from pathlib import Path

import pytest
from support.harness import PROGRAMS, sonde
from support.load import totals

pytestmark = pytest.mark.skipif(not shutil.which("ip"), reason="iproute2 is not installed")

SETUP = f"""
sys.dont_write_bytecode = True; sys.path.append("{PROGRAMS}/kernel"); from peer import *; from socket import *
from contextlib import suppress
own_network(); peer = Peer(); write, segment = peer.write, peer.segment
listener = create_server(("", PORT), backlog=0)
"""
KINDS6 = {"DestUnreachs": 1, "PktTooBigs": 2, "TimeExcds": 3, "ParmProblems": 4, "Echos": 128, "EchoReplies": 129,
          "GroupMembQueries": 130, "GroupMembResponses": 131, "GroupMembReductions": 132, "RouterSolicits": 133,
          "RouterAdvertisements": 134, "NeighborSolicits": 135, "NeighborAdvertisements": 136, "Redirects": 137}
TIMES6 = {name: times for times, name in enumerate(KINDS6, 1)}

# For each: the counts, the load, and what comes before sonde.
CASES = {
    "icmp": (
        {"icmpInErrors": 1, "icmpInUnknowns": 2, "icmpInFragNeeded": 3, "icmpOutFragNeeded": 1, "rawipInDatagrams": 2,
         "rawipOutErrors": 1, "sctpInSCTPPkts": 2, "sctpOutSCTPPkts": 1},
        """
write(spoiled(icmp(0)), icmp(7), icmp(200), *[icmp(3, 4)] * 3, icmp(3, 3))
raw = socket(AF_INET, SOCK_RAW, 132); write(*[ipv4(132, bytes(12))] * 2); raw.sendto(bytes(12), (FAR, 0))
with suppress(OSError): raw.send(b"to nobody")
socket(AF_INET, SOCK_RAW, 1).sendto(icmp(3, 4)[20:], (FAR, 0))""",
    ),
    "icmp6 by type": (
        {f"ipv6IfIcmp{way}{name}": times for name, times in (TIMES6 | {"Msgs": sum(TIMES6.values())}).items() for way in ("In", "Out")}
        | {"ipv6IfIcmpInAdminProhibs": 1, "ipv6IfIcmpOutAdminProhibs": 1, "ipv6IfIcmpInGroupMembTotal": 7 + 8 + 9,
           "ipv6IfIcmpInErrors": sum(TIMES6.values())},
        f"""
raw = socket(AF_INET6, SOCK_RAW, 58)
for times, kind in enumerate({list(KINDS6.values())}, 1):
    for _ in range(times): raw.sendto(icmp6(kind, 1)[40:], (FAR6, 0)); write(spoiled(icmp6(kind, 1)))""",
    ),
    "bad discovery": (
        {"ipv6IfIcmpInBadNeighborSolicitations": 1, "ipv6IfIcmpInBadNeighborAdvertisements": 2, "ipv6IfIcmpInBadRedirects": 3,
         "ipv6IfIcmpBadHoplimit": 6},
        "write(icmp6(135), *[icmp6(136)] * 2, *[icmp6(137)] * 3)",
    ),
    "ip errors": (
        {"ipInCksumErrs": 1, "ipInHdrErrors": 2, "ipInAddrErrors": 3, "ipForwProhibits": 3, "ipInUnknownProtos": 4,
         "ipOutNoRoutes": 3, "ipReasmDuplicates": 1, "ipInDiscards": 1, "ipOutDiscards": 2},
        """
write(spoiled(ipv4(253, bytes(8)), 10), *[ipv4(253, bytes(8), first=0x44)] * 2, *[ipv4(253, bytes(8), BEYOND)] * 3)
write(*[ipv4(253, bytes(8))] * 4, *[ipv4(253, bytes(16), fragment=0x2000)] * 2)
udp = socket(AF_INET, SOCK_DGRAM); udp.connect_ex((BEYOND, 1))
with suppress(OSError): udp.sendto(b"", (BEYOND, 1))
with suppress(OSError): udp.sendmsg([b""], [], 0, (BEYOND, 1))
os.system("ip route add 10.9.0.2 dev lo"); configure("ipv4/conf/all/rp_filter", 1); write(ipv4(253, bytes(8)))
os.system("ip link set near txqueuelen 0; tc qdisc add dev near root pfifo limit 0")
for _ in range(2): udp.sendto(b"", ("10.9.0.3", 1))""",
    ),
    "ipv6 errors": (
        {"ipv6InHdrErrors": 1, "ipv6InTruncatedPkts": 2, "ipv6InAddrErrors": 3, "ipv6ForwProhibits": 3, "ipv6InUnknownProtos": 4,
         "ipv6InNoRoutes": 5, "ipv6OutNoRoutes": 1, "ipv6ReasmDuplicates": 1, "ipv6InMcastPkts": 1, "ipv6OutMcastPkts": 2,
         "ipv6OutDiscards": 1},
        """
write(ipv6(253, bytes(8), source="::1"), *[ipv6(253, bytes(8))[:-1]] * 2, *[ipv6(253, bytes(8), "fd09::3")] * 3)
write(*[ipv6(253, bytes(8))] * 4, *[ipv6(253, bytes(8), BEYOND6)] * 5, ipv6(59, b"", "ff02::99"))
write(*[ipv6(44, struct.pack("!BxHI", 253, 1, 1) + bytes(16))] * 2)
udp = socket(AF_INET6, SOCK_DGRAM); udp.connect_ex((BEYOND6, 1))
for _ in range(2): udp.sendto(b"", ("ff02::98", 1, 0, if_nametoindex("near")))
os.system("tc qdisc add dev near root pfifo limit 0"); udp.sendto(b"", (FAR6, 1))""",
    ),
    "a router": (
        {"ipForwDatagrams": 2, "ipv6OutForwDatagrams": 3, "ipFragFails": 1, "ipv6OutFragFails": 1, "ipv6InTooBigErrors": 1},
        """
write(*[ipv4(253, bytes(8), BEYOND)] * 2, ipv4(253, bytes(1400), BEYOND, 0x4000))
write(*[ipv6(253, bytes(8), BEYOND6)] * 3, ipv6(253, bytes(1400), BEYOND6))""",
        """
far = open_device("far", "10.8.0.", "fd08::", 1280)
configure("ipv4/ip_forward", 1); configure("ipv6/conf/all/forwarding", 1)""",
    ),
    "udp": (
        {"udpInCksumErrs": 1, "udpInErrors": 3, "udpInOverflows": 1, "udpHCInDatagrams": 4, "udpHCOutDatagrams": 2,
         "udpOutErrors": 1, "ipsecInFailed": 1},
        """
def datagram(port, size): return ipv4(17, summed(17, struct.pack("!HHHH", 1, port, 8 + size, 0) + bytes(size), 6, FAR, NEAR))
udp = socket(AF_INET, SOCK_DGRAM); udp.setsockopt(SOL_SOCKET, SO_RCVBUF, 1); udp.bind(("", PORT))
write(spoiled(datagram(PORT, 8)), *[datagram(PORT, 1400)] * 2)
for size in 1, 1, 70000:
    with suppress(OSError): udp.sendto(bytes(size), (FAR, 1))
os.system("ip xfrm policy add dst 10.9.0.1 dir in action block"); write(datagram(PORT, 8))""",
    ),
    "what tcp receives": (
        {"tcpInSegs": 10, "tcpInErrs": 1, "tcpInDataInorderSegs": 2, "tcpInDataInorderBytes": 170, "tcpInDataDupSegs": 1,
         "tcpInDataDupBytes": 100, "tcpInDataPartDupSegs": 1, "tcpInDataPartDupBytes": 30, "tcpInDataUnorderSegs": 1,
         "tcpInDataUnorderBytes": 7, "tcpInDataPastWinSegs": 1, "tcpInDataPastWinBytes": 11, "tcpInAckSegs": 1,
         "tcpInAckBytes": 40, "tcpInDupAck": 1, "tcpInAckUnsent": 1, "tcpEstabResets": 1},
        """
for sequence, size in (1, 100), (1, 100), (71, 100), (500, 7), (1 << 29, 11): write(segment(ACK, sequence, 1, bytes(size)))
server.send(bytes(50)); write(segment(ACK, 171, 41), segment(ACK, 171, 41), segment(ACK, 171, 999))
write(spoiled(segment(SYN, 0), 37)[:22] + b"\\0\\1" + segment(SYN, 0)[24:], segment(RESET, 171, 41))""",
        "server = peer.connect(listener)",
    ),
    "what tcp sends": (
        {"tcpOutSegs": 3, "tcpOutAck": 1, "tcpOutUrg": 1, "tcpListenDrop": 1, "tcpInClosed": 1},
        """
server.send(b"!", MSG_OOB); write(segment(ACK, 1, 2, b"x")); server.recv(1)
server.setsockopt(IPPROTO_TCP, TCP_QUICKACK, 1); peer.port = closed_port; peer.first = closed_first
write(segment(ACK, 1, 2, b"late")); peer.port = 9000; write(segment(SYN, 0))""",
        """
peer.connect(listener).close(); closed_port, closed_first = peer.port, peer.first; write(segment(ACK, 1, 2))
server = peer.connect(listener); waiting = create_connection(("127.0.0.1", PORT))""",
    ),
    "a lost segment": (
        {"tcpOutFastRetrans": 1, "tcpOutSackRetransSegs": 1, "tcpRetransSegs": 1},
        """
for _ in range(5): server.send(bytes(1000))
write(peer.sack(1001, 5001))
while int.from_bytes(peer.read()[4:8], "big") != (peer.first + 4001) % 2**32: pass
peer.read(); write(segment(ACK, 1, 5001))""",
        """
os.system("ip route replace 10.9.0.0/24 dev near rto_min 20s congctl reno"); server = peer.connect(listener)
server.setsockopt(IPPROTO_TCP, TCP_NODELAY, 1)""",
    ),
    "a silent peer": (
        {"tcpTimRetrans": 1, "tcpTimRetransDrop": 1, "tcpTimKeepalive": 2, "tcpTimKeepaliveProbe": 1, "tcpTimKeepaliveDrop": 1,
         "tcpOutWinProbe": 0, "tcpOutFastRetrans": 0, "ipReasmFails": 1, "ipv6ReasmFails": 1},
        """
write(ipv4(253, bytes(16), fragment=0x2000), ipv6(44, struct.pack("!BxHI", 253, 1, 1) + bytes(16)))
for option in TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_KEEPCNT: idle.setsockopt(IPPROTO_TCP, option, 1)
idle.setsockopt(SOL_SOCKET, SO_KEEPALIVE, 1); server.send(b"x")
for each in server, idle:
    with suppress(TimeoutError): each.recv(1)""",
        """
configure("ipv4/tcp_retries2", 0); configure("ipv4/tcp_early_retrans", 0)
configure("ipv4/ipfrag_time", 1); configure("ipv6/ip6frag_time", 1)
idle = peer.connect(listener); server = peer.connect(listener)""",
    ),
    "shut windows": (
        {"tcpOutWinProbe": 1, "tcpInWinProbe": 1, "tcpTimKeepaliveProbe": 0, "tcpOutAckDelayed": 1},
        """
write(segment(ACK, sent - 1, window=0)); peer.read()
full.send(b"x"); peer.read(); write(segment(RESET, sent))
server = peer.connect(listener); server.setsockopt(IPPROTO_TCP, TCP_QUICKACK, 0); write(segment(ACK, 1, 1, b"x"))
server.setsockopt(IPPROTO_TCP, TCP_QUICKACK, 0); peer.read()""",
        """
listener.setsockopt(SOL_SOCKET, SO_RCVBUF, 1); full = peer.connect(listener, window=0); sent, window = 1, 500
while window:
    write(segment(ACK, sent, 1, bytes(window), window=0)); sent, window = struct.unpack("!8xI2xH", peer.read()[:16])""",
    ),
}
QUICK = ("ip errors", "what tcp receives")


@pytest.mark.parametrize("name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.long) for name in CASES])
def test_counters(name):
    expected, load, *before = CASES[name]
    probes = ", ".join(f"mib:::{counter}" for counter in expected)
    seen = totals(probes, load, SETUP + "".join(before), only="arg1 == NETWORK")
    assert {counter: seen.get(counter, 0) for counter in expected} == expected


def test_sctp_is_not_refused_where_there_is_none():
    told = sonde("-qn", "mib:::sctpAborted {} BEGIN { exit(0); }", status=None).stderr
    assert ("no way to see" if Path("/proc/net/sctp").exists() else "has not loaded SCTP") in told
