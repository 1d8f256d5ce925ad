"""Counts that need more than a plain load: lost segments, a silent neighbour, reclaim."""

import os
import shutil
from pathlib import Path

import pytest
from support.actor import require_disk
from support.harness import run, sonde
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
    assert seen == expected | {"icmpInMsgs": total, "icmpOutMsgs": total, "icmpInCksumErrs": total, "icmpInErrors": total}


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


def test_ticks_in_the_kernel():
    seen = totals(
        "sysinfo:::cpu_ticks_user, sysinfo:::cpu_ticks_kernel",
        """
        end = time.process_time() + 0.5
        while time.process_time() < end: os.getrandom(1 << 20)""",
    )
    assert 25 <= seen["cpu_ticks_kernel"] <= 80 and seen.get("cpu_ticks_user", 0) < 15


def test_each_tick_of_each_cpu_is_of_one_kind():
    script = """sysinfo:::*ticks* { @[probename] = sum(arg0); } profile-100 { @["all"] = sum(1); }
        tick-1s { printa("%s %@d\\n", @); exit(0); }"""
    seen = {name: int(count) for name, count in map(str.split, sonde("-qn", script).stdout.strip().splitlines())}
    idle, slack = seen.get("cpu_ticks_idle", 0), 10 * os.cpu_count()
    assert abs(idle + seen.get("cpu_ticks_user", 0) + seen.get("cpu_ticks_kernel", 0) - seen["all"]) <= slack
    assert abs(seen.get("cpu_ticks_wait", 0) - seen.get("wait_ticks_io", 0)) <= slack
    assert seen.get("cpu_ticks_wait", 0) <= idle + slack


def test_execs_and_forks_that_fail():
    assert {"sysexec": 3, "procovf": 2} == totals(
        "sysinfo:::sysexec, sysinfo:::procovf",
        """
        for _ in range(3): libc.execv(b"/none", 0)
        for _ in range(2): assert libc.fork() == -1""",
        "import resource; resource.setrlimit(resource.RLIMIT_NPROC, (0, 0)); os.setuid(65534)",
    )


def test_switches(tmp_path):
    """The kernel's own count is of the time between two calls, and so is this."""
    lines = trace_load(
        """self int counts;
        syscall::getrusage:entry /pid == LOAD/ { self->counts = !self->counts; }
        sysinfo:::inv_swtch, sysinfo:::idlethread /self->counts/ { @[probename] = sum(arg0); }
        sched:::off-cpu /self->counts/ { @["to_idle"] = sum(args[0]->pr_lwpid == 0); }
        END { printa("%s %@d\\n", @); }""",
        f"""
        if not (rival := os.fork()):
            while True: pass
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw
        end = time.process_time() + 0.2
        while time.process_time() < end: pass
        os.kill(rival, 9)
        for _ in range(50): time.sleep(0.001)
        print(resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw - before, file=open("{tmp_path}/own", "w"), flush=True)""",
        "import resource; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])",
    )
    seen = {name: int(count) for name, count in map(str.split, lines)}
    own = int((tmp_path / "own").read_text())
    assert own > 5 and abs(seen["inv_swtch"] - own) <= 2 and seen.get("idlethread", 0) == seen["to_idle"]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes two CPUs")
def test_calls_on_another_cpu():
    """That is how a counter of another CPU's is switched on and off."""
    seen = totals(
        "sysinfo:::xcalls",
        "for _ in range(500): fcntl.ioctl(counter, 0x2401); fcntl.ioctl(counter, 0x2400)",
        """
        near, far, *_ = os.sched_getaffinity(0); os.sched_setaffinity(0, [near])
        counter = libc.syscall(298, struct.pack("IIQ112x", 1, 128, 9), -1, far, -1, 0)""",
    )
    assert 1000 <= seen["xcalls"] < 1200


def test_blocks_of_a_device(tmp_path):
    (tmp_path / "disk").write_bytes(bytes(1 << 20))
    device = run("losetup", "--show", "-f", tmp_path / "disk").stdout.strip()
    try:
        seen = totals(
            "sysinfo:::bread, sysinfo:::bwrite, sysinfo:::bawrite, sysinfo:::lwrite",
            """
            for block in 0, 2: os.pwrite(disk, bytes(4096), block * 4096)
            os.fsync(disk)
            os.pwrite(disk, bytes(4096), 4 * 4096); os.posix_fadvise(disk, 0, 0, os.POSIX_FADV_DONTNEED)
            for block in 10, 20, 30, 40: os.pread(disk, 1, block * 4096)""",
            f'disk = os.open("{device}", os.O_RDWR); os.posix_fadvise(disk, 0, 0, os.POSIX_FADV_RANDOM)',
        )
    finally:
        run("losetup", "-d", device)
    assert seen == {"lwrite": 3, "bwrite": 3, "bawrite": 1, "bread": 4}


def test_metadata_is_read_for_each_new_file(tmp_path):
    if run("stat", "-fc%T", tmp_path).stdout.strip() != "ext2/ext3":
        pytest.skip("only ext4 is known to keep its metadata in buffers")
    assert 100 <= totals("sysinfo:::lread", f'for n in range(100): os.mknod(f"{tmp_path}/{{n}}")')["lread"] < 3000


def test_pages_of_a_program_and_of_the_cache(tmp_path):
    require_disk(tmp_path)
    seen = totals(
        "vminfo:::execpg*, vminfo:::pgin, vminfo:::pgout, vminfo:::pgrec, vminfo:::pgfrec",
        """
        for page in 0, 2, 4: os.pwrite(file, bytes(4096), page * 4096); os.fsync(file)
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        for page in 0, 2: os.pread(file, 1, page * 4096)
        for _ in range(200): pages = mmap.mmap(file, 0); pages[0]; pages.close()""",
        f"""
        file = os.open("{tmp_path}/program", os.O_RDWR | os.O_CREAT, 0o700)
        os.posix_fadvise(file, 0, 0, os.POSIX_FADV_RANDOM)""",
    )
    assert 200 <= seen.pop("pgrec") == seen.pop("pgfrec") < 240
    assert seen == {"execpgout": 3, "pgout": 3, "execpgin": 2, "pgin": 2}


def test_reclaim_in_a_cgroup(tmp_path):
    require_disk(tmp_path)
    group = Path(f"/sys/fs/cgroup/sonde-reclaim-{os.getpid()}")
    controllers = group.parent / "cgroup.subtree_control"
    if not controllers.exists() or "memory" not in controllers.read_text():
        pytest.skip("there is no memory controller of version 2")
    group.mkdir()
    try:
        seen = totals(
            "vminfo:::scan, vminfo:::dfree",
            f'os.write(os.open("{group}/memory.reclaim", os.O_WRONLY), b"4M")',
            f"""
            os.write(os.open("{group}/cgroup.procs", os.O_WRONLY), b"0")
            file = os.open("{tmp_path}/data", os.O_RDWR | os.O_CREAT); os.write(file, bytes(16 << 20)); os.fsync(file)""",
        )
        own = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
    finally:
        group.rmdir()
    assert seen["dfree"] >= 1024 and seen == {"scan": int(own["pgscan"]), "dfree": int(own["pgsteal"])}


def test_failures_to_take_a_kernel_lock(tmp_path):
    """A long write holds its file's position, a mutex, and its inode, a semaphore."""
    require_disk(tmp_path)
    lines = trace_load(
        """syscall::lseek:entry, syscall::fchmod:entry /pid == LOAD/ { self->call = probefunc == "lseek" ? arg2 : 9; }
        sysinfo:::mutex_adenters, sysinfo:::rw_* /self->call/ { printf("%d %s\\n", self->call, probename); }
        syscall::lseek:return, syscall::fchmod:return { self->call = 0; }""",
        f"""
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        file, other = (os.open("{tmp_path}/data", os.O_RDWR | os.O_CREAT) for _ in range(2)); os.unlink("{tmp_path}/data")
        for call in (lambda: libc.lseek(file, 0, 1)), (lambda: libc.lseek(other, 0, 3)), (lambda: libc.fchmod(file, 0o600)):
            os.ftruncate(file, 0); os.lseek(file, 0, 0)
            writer = threading.Thread(target=os.write, args=(file, bytes(100 << 20))); writer.start()
            while not os.fstat(file).st_size: pass
            call(); writer.join()""",
    )
    assert {"1 mutex_adenters", "3 rw_rdfails", "9 rw_wrfails"} <= set(lines) and "1 rw_rdfails" not in lines


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="it takes two CPUs")
@pytest.mark.parametrize(
    ("probe", "work"),
    [
        ("spin-spin", "os.eventfd_write(counter, 1)"),
        ("thread-spin", "os.sched_yield(); os.sched_rr_get_interval(other)"),
    ],
)
def test_spins(probe, work):
    """Two processes on two CPUs take one lock: a counter's, or each other's run queue's."""
    lines = trace_load(
        f"""lockstat:::{probe} /pid == LOAD/ {{ @[arg0] = sum(arg1); }} END {{ trunc(@, 1); printa("%@d", @); }}""",
        f"""
        near, far, *_ = os.sched_getaffinity(0); counter = os.eventfd(0); child = os.fork(); other = child or os.getppid()
        os.sched_setaffinity(0, [near if child else far]); end = time.monotonic() + 1
        while time.monotonic() < end: {work}
        if not child: os._exit(0)
        os.wait()""",
    )
    assert 0 < int(lines[0]) < 1_000_000_000
