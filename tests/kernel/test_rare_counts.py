"""Counts that need more than a plain load: lost segments, a silent neighbour, reclaim."""

import shutil

import pytest
from support.actor import require_disk
from support.load import totals, trace_load

pytestmark = pytest.mark.long


def test_a_lost_segment_is_resent():
    """A filter on the server's socket drops what comes, until it is taken off."""
    seen = totals(
        "mib:::tcpOutDataBytes, mib:::tcpRetransBytes, mib:::tcpRetransSegs",
        """
        nothing = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0))
        server.setsockopt(SOL_SOCKET, 26, struct.pack("HP", 1, ctypes.addressof(nothing)))
        client.send(bytes(777)); server.setsockopt(SOL_SOCKET, 27, 0); server.recv(777)""",
        """
        own_network(); listener = create_server(("127.0.0.1", 7000))
        client = create_connection(("127.0.0.1", 7000)); server = listener.accept()[0]""",
        only="arg0 == 777",
    )
    assert seen == {"tcpOutDataBytes": 777, "tcpRetransBytes": 777}


def test_a_request_that_waits_for_arp_fires_in_the_caller():
    if not shutil.which("ip"):
        pytest.skip("iproute2 is not installed")
    lines = trace_load(
        'tcp:::connect-request /pid == LOAD/ { printf("%s %d\\n", args[2]->ip_daddr, args[4]->tcp_dport); }',
        'client = socket(); client.setblocking(False); client.connect_ex(("10.9.0.2", 80))',
        """
        own_network()
        assert not os.system("ip link add near type veth peer name far && ip addr add 10.9.0.1/24 dev near"
                             " && ip link set near up && ip link set far up")""",
    )
    assert lines == ["10.9.0.2 80"]


def test_fragments_and_overflows():
    expected = {"ipFragCreates": 3, "ipFragOKs": 1, "ipReasmReqds": 3, "ipInReceives": 3, "ipOutRequests": 1,
                "ipInDelivers": 1, "ipv6OutFragCreates": 3, "ipv6OutFragOKs": 1, "ipv6ReasmReqds": 3,
                "ipv6InReceives": 3, "ipv6OutRequests": 1, "ipv6InDelivers": 1, "udpInDatagrams": 2, "udpInOverflows": 1}
    assert expected == totals(
        ", ".join(f"mib:::{name}" for name in expected),
        """
        server = socket(AF_INET6, SOCK_DGRAM); server.setsockopt(SOL_SOCKET, SO_RCVBUF, 1); server.bind(("", 7000))
        socket(AF_INET, SOCK_DGRAM).sendto(bytes(4000), ("127.0.0.1", 7000))
        socket(AF_INET6, SOCK_DGRAM).sendto(bytes(4000), ("::1", 7000))""",
        'own_network(); fcntl.ioctl(socket(), 0x8922, struct.pack("16si20x", b"lo", 1500))',
    )


def test_every_kind_of_icmp_message():
    kinds = {"Echos": 8, "EchoReps": 0, "DestUnreachs": 3, "SrcQuenchs": 4, "Redirects": 5, "TimeExcds": 11,
             "ParmProbs": 12, "Timestamps": 13, "TimestampReps": 14, "AddrMasks": 17, "AddrMaskReps": 18}
    seen = totals(
        "mib::icmp_*:",
        f"""
        raw = socket(AF_INET, SOCK_RAW, 1)
        for kind in {list(kinds.values())}:  # their checksums are wrong, so none is answered
            for _ in range(kind + 1): raw.sendto(bytes([kind]) + bytes(6) + b"x", ("127.0.0.1", 0))""",
        "own_network()",
    )
    total = sum(kind + 1 for kind in kinds.values())
    expected = {f"icmp{way}{name}": kind + 1 for name, kind in kinds.items() for way in ("In", "Out")}
    assert seen == expected | {"icmpInMsgs": total, "icmpOutMsgs": total, "icmpInCksumErrs": total}


def test_reclaimed_pages(tmp_path):
    require_disk(tmp_path)
    seen = totals(
        "vminfo:::fsfree, vminfo:::execfree",
        f"""
        resident = ctypes.create_string_buffer(64)
        for pages in maps:
            pages.madvise(21)  # MADV_PAGEOUT, which may spare some
            start = ctypes.byref(ctypes.c_char.from_buffer(pages))
            assert libc.mincore(start, len(pages), resident) == 0
            print(resident.raw[: len(pages) // 4096].count(0), file=open("{tmp_path}/gone", "a"), flush=True)""",
        f"""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); maps = []
        for name, mode, count in ("data", 0o600, 64), ("program", 0o700, 32):
            file = os.open("{tmp_path}/" + name, os.O_RDWR | os.O_CREAT, mode)
            os.write(file, bytes(count * 4096)); os.fsync(file); maps.append(mmap.mmap(file, 0)); maps[-1][:]""",
    )
    data, program = map(int, (tmp_path / "gone").read_text().split())
    assert data and program and seen == {"fsfree": data, "execfree": program}


def test_ticks_follow_the_time_on_a_cpu():
    seen = totals(
        "sysinfo:::cpu_ticks_user, sysinfo:::cpu_ticks_kernel",
        """
        end = time.process_time() + 0.5
        while time.process_time() < end: sum(range(100000))""",
    )
    assert 25 <= seen["cpu_ticks_user"] <= 80 and seen.get("cpu_ticks_kernel", 0) < 15
