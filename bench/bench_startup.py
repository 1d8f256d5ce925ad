"""How soon a tracer is at work, and how much memory it takes."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

from measuring import Row, in_turn
from peers import bpftrace
from support.harness import SONDE, Process, Word, program, run

ROUNDS = 11
PROGRAMS = Path(__file__).parent / "programs"
NODE = "console.log('ready'); setInterval(require('v8').getHeapStatistics, 1)"
LLVM = """
import ctypes, ctypes.util, time
llvm = ctypes.CDLL(ctypes.util.find_library("LLVM-14"))
print("ready", flush=True)
while not time.sleep(0.001):
    llvm.LLVMIsMultithreaded()
"""

Pair = tuple[tuple[Word, ...], tuple[Word, ...]]  # sonde's command, and the peer's


def whole_run_ms(*command: Word) -> float:
    start = time.perf_counter()
    with Process(*command) as process:
        status = process.popen.wait()
        elapsed = time.perf_counter() - start
        assert status == 0, process.finish()
    return elapsed * 1000


def first_event_ms(*command: Word) -> float:
    start = time.perf_counter()
    with Process(*command) as process:
        process.wait_for("hit 0")
        elapsed = time.perf_counter() - start
        process.finish()
    return elapsed * 1000


def peak_mib(*command: Word) -> float:
    """time(1) is small, whereas a child of this process would start with our own peak."""
    return int(run("/usr/bin/time", "-f", "%M", *command).stderr.split()[-1]) / 1024


def first_line_ms(*command: Word) -> float:
    start = time.perf_counter()
    with Process(*command) as process:
        line = process.read_line()
        elapsed = time.perf_counter() - start
        assert int(line.split()[-1]) > 0, line
        process.interrupt()
    return elapsed * 1000


def measure_large(module: str, function: str, symbol: str, *command: Word) -> Row:
    """The target calls it each millisecond. bpftrace is told its file and symbol; sonde finds them."""
    peer = bpftrace()
    with Process(*command) as target:
        target.wait_for("ready")
        mapped = (Path(word) for word in Path(f"/proc/{target.pid}/maps").read_text().split())
        files = [path for path in mapped if path.name.removeprefix("lib").startswith(module.removeprefix("lib"))]
        file = max(files, key=lambda path: path.stat().st_size)  # Debian's node is mostly libnode
        script = f"""uprobe:{file}:{symbol} {{ @start[tid] = nsecs; }}
            uretprobe:{file}:{symbol} /@start[tid]/ {{ printf("%s %d %d\\n", comm, pid, nsecs - @start[tid]); }}"""
        mine, peers = in_turn(
            ROUNDS,
            lambda: first_line_ms(SONDE, "latency", "--events", "-p", target.pid, function),
            lambda: first_line_ms(*peer.command, "-q", "-B", "none", "-p", target.pid, "-e", script),
        )
    work = f"`latency` in {module} ({file.stat().st_size >> 20} MiB), start to first event"
    return Row(work, "ms", mine, peer.name, peers, 5)


def measure() -> Iterator[Row]:
    peer = bpftrace()
    emitter = program("runtime/emitter.c")
    target = ("-c", f"{emitter} count 1")
    clause = '{ printf("hit %d\\n", arg0); }'
    empty: Pair = (
        (SONDE, "-q", "-n", "BEGIN { exit(0); }"),
        (*peer.command, "-q", "-e", "BEGIN { exit(); }"),
    )
    one_probe: Pair = (
        (SONDE, "-q", "-n", f"pid$target:a.out:emit:entry {clause}", *target),
        (*peer.command, "-q", "-B", "none", "-e", f"uprobe:{emitter}:emit {clause}", *target),
    )
    for work, unit, figure, (ours, theirs), goal in (
        ("run `BEGIN { exit(0); }`", "ms", whole_run_ms, empty, 10),
        ("its peak memory", "MiB", peak_mib, empty, 5),
        ("start to first event, one probe", "ms", first_event_ms, one_probe, 5),
        ("peak memory, one probe", "MiB", peak_mib, one_probe, 5),
    ):
        mine, peers = in_turn(ROUNDS, lambda: figure(*ours), lambda: figure(*theirs))
        yield Row(work, unit, mine, peer.name, peers, goal)
    symbol = "_ZN2v87Isolate17GetHeapStatisticsEPNS_14HeapStatisticsE"
    yield measure_large("node", "v8::Isolate::GetHeapStatistics", symbol, "node", "-e", NODE)
    yield measure_large("libjvm", "libjvm:JVM_Sleep", "JVM_Sleep", "java", PROGRAMS / "java/Sleeper.java")
    yield measure_large("libLLVM", "LLVMIsMultithreaded", "LLVMIsMultithreaded", "/usr/bin/python3", "-c", LLVM)
