"""
The processor time that profiling costs, that of the target and of the profiler together.

A machine's speed drifts by far more than 1% from one run to the next. So the profiler stays attached
to a target whose work comes in equal slices of a few milliseconds, and samples every other slice.
Each target works 20 calls deep.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import re
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from measuring import Row, Rounds, in_turn, less, processor_ns, scaled
from peers import first_release
from support.harness import PROGRAMS, SONDE, Process, Word, conda, descriptor_notes, program, run

ROUNDS = 15
SLICES = 60
HIGH_HZ = 999  # enough samples to tell what one costs
PIDFD_GETFD = 438
FIRST_KEPT = 500  # as in keep_events.c
BPF, BPF_ENABLE_STATS = 321, 32
PERF_ENABLE, PERF_DISABLE = 0x2400, 0x2401


@dataclass
class Profiler:
    switch: Callable[[bool], object]
    pids: tuple[int, ...] = ()
    events: Sequence[int] = ()
    samples: int = 0  # once it has ended


Start = Callable[[Process, int], AbstractContextManager[Profiler]]


def perf_events(pid: int) -> list[int]:
    return sorted(int(path.name) for path in Path(f"/proc/{pid}/fd").iterdir() if "perf_event" in str(path.resolve()))


def switch_events(events: Sequence[int], on: bool) -> None:
    for event in events:
        fcntl.ioctl(event, PERF_ENABLE if on else PERF_DISABLE)


@contextmanager
def switched_by_its_events(process: Process, first_fd: int = 0) -> Iterator[Profiler]:
    with ExitStack() as stack:
        stack.callback(os.close, pidfd := os.pidfd_open(process.pid))
        events = [ctypes.CDLL(None).syscall(PIDFD_GETFD, pidfd, fd, 0) for fd in perf_events(process.pid) if fd >= first_fd]
        assert events and min(events) >= 0
        for event in events:
            stack.callback(os.close, event)
        yield Profiler(partial(switch_events, events), (process.pid,), events)


def count_folded(text: str, frame: str = "work") -> int:
    return sum(int(line.split()[-1]) for line in text.splitlines() if len(re.findall(frame, line)) >= 20)


def keeping_events(*command: Word) -> Process:
    library = program("profile/keep_events.c", "-shared", "-fPIC")
    return Process(*command, env={**os.environ, "LD_PRELOAD": str(library)})


@contextmanager
def sonde(target: Process, hz: int, binary: Word = SONDE) -> Iterator[Profiler]:
    with keeping_events(binary, "profile", "-p", target.pid, "--hz", hz, "--folded") as process:
        process.wait_for("profiling", "stderr")
        with switched_by_its_events(process, FIRST_KEPT) as profiler:
            yield profiler
        # Release 0.1.0 walks all of a stack of new functions, but names only some.
        profiler.samples = count_folded(process.interrupt().stdout, "work" if binary == SONDE else "work|{unknown}")


@contextmanager
def empty_clause(target: Process, hz: int) -> Iterator[Profiler]:
    script = f'BEGIN {{ printf("live\\n"); }} profile-{hz} /pid == {target.pid}/ {{}}'
    with keeping_events(SONDE, "-q", "-n", script) as process:
        process.wait_for("live")
        with switched_by_its_events(process, FIRST_KEPT) as profiler:
            yield profiler


def perf(call_graph: str) -> Start:
    @contextmanager
    def start(target: Process, hz: int) -> Iterator[Profiler]:
        with tempfile.TemporaryDirectory() as folder:
            options = ("-e", "cpu-clock", "-F", hz, "--call-graph", call_graph, "-o", f"{folder}/data")
            with Process("perf", "record", "--no-buildid", "--no-bpf-event", *options, "-D", 1, "-p", target.pid) as process:
                process.wait_for("Events enabled", "stderr")
                with switched_by_its_events(process) as profiler:
                    yield profiler
                process.interrupt()
            profiler.samples = len(run("perf", "script", "-G", "-F", "tid", "-i", f"{folder}/data").stdout.split())

    return start


@contextmanager
def py_spy(target: Process, hz: int) -> Iterator[Profiler]:
    """In its cheapest way, which does not pause the target. It makes up for the time that it is stopped."""
    with tempfile.NamedTemporaryFile("r") as out:
        options = ("--nonblocking", "--rate", hz // 2, "--format", "raw", "-o", out.name)
        with Process(conda("py-spy") / "bin/py-spy", "record", *options, "-p", target.pid) as process:
            process.wait_for("Sampling")
            send = process.popen.send_signal
            yield (profiler := Profiler(lambda on: send(signal.SIGCONT if on else signal.SIGSTOP), (process.pid,)))
            send(signal.SIGCONT)
            process.interrupt()
        profiler.samples = count_folded(out.read())


@contextmanager
def excimer(target: Process, hz: int) -> Iterator[Profiler]:
    def switch(on: bool) -> int:
        target.send(str(hz if on else 0))
        return int(target.read_line())

    yield (profiler := Profiler(switch))
    profiler.samples = switch(False)


def slice_ns(target: Process, profiler: Profiler, on: bool) -> int:
    profiler.switch(on)
    before = processor_ns(target.pid)
    target.send()
    target.read_line()
    return processor_ns(target.pid) - before


def round_ns(target: Process, profiler: Profiler, slices: int) -> tuple[float, float]:
    """The processor time of the slices with the profiler, and of those without."""
    own = processor_ns(*profiler.pids)
    sampled, plain = map(sum, zip(*([slice_ns(target, profiler, on) for on in (True, False)] for _ in range(slices))))
    return sampled + processor_ns(*profiler.pids) - own, plain


def sample_us(target: Process, start: Start) -> float:
    with start(target, HIGH_HZ) as profiler:
        sampled, plain = round_ns(target, profiler, SLICES)
    return (sampled - plain) / profiler.samples / 1e3


def compare(target: Process, *starts: Start) -> list[Rounds]:
    return in_turn(ROUNDS, *(partial(sample_us, target, start) for start in starts))


@contextmanager
def programs_timed() -> Iterator[None]:
    """Has the kernel add up the run time of each BPF program."""
    fd = ctypes.CDLL(None).syscall(BPF, BPF_ENABLE_STATS, bytes(4), 4)
    assert fd >= 0, "the kernel can't time BPF programs"
    with open(fd, "rb"):
        yield


def programs_ns(pid: int) -> int:
    """Of its programs for perf events."""
    texts = descriptor_notes(pid)
    return sum(int(ns) for text in texts for ns in re.findall(r"(?s)^prog_type:\t7$.*run_time_ns:\t(\d+)", text, re.M))


def program_us(target: Process, profiler: Profiler) -> float:
    """Only the target's CPU is sampled. The profiler's last event is that of the last CPU."""
    os.sched_setaffinity(target.pid, {max(os.sched_getaffinity(0))})
    on_its_cpu = Profiler(partial(switch_events, profiler.events[-1:]))
    before = programs_ns(*profiler.pids)
    worked_ns = sum(slice_ns(target, on_its_cpu, True) for _ in range(SLICES // 3))
    profiler.switch(False)
    return (programs_ns(*profiler.pids) - before) / 1e3 / (worked_ns * HIGH_HZ / 1e9)


def measure_program(php: Process, calls: str) -> Row:
    release = first_release()
    starts: list[Start] = [sonde, partial(sonde, binary=release.command[0]), empty_clause]
    with programs_timed(), ExitStack() as stack:
        profilers = [stack.enter_context(start(php, HIGH_HZ)) for start in starts]
        for profiler in profilers:
            profiler.switch(False)
        ours, theirs, empty = in_turn(2 * ROUNDS, *(partial(program_us, php, each) for each in profilers))
    assert profilers[0].samples > 0.9 * profilers[1].samples > 0
    work = f"a PHP stack of {calls}: the BPF program, beyond an empty clause"
    return Row(work, "µs a sample", less(ours, empty), release.name, less(theirs, empty), 3)


def measure() -> Iterator[Row]:
    unit = "µs a sample"
    with Process("php", "-n", "-d", "extension=excimer", PROGRAMS / "profile/timed.php") as php:
        with sonde(php, 99) as profiler:
            sampled, plain = zip(*(round_ns(php, profiler, 3 * SLICES) for _ in range(ROUNDS)))
        assert 0.9 < profiler.samples / (99 * sum(plain) / 1e9) < 1.3, "just every other slice must be sampled"
        yield Row("PHP work, profiled at 99 Hz", "ms", scaled(1e-6, sampled), "no profiler", scaled(1e-6, plain), 0.99)
        ours, theirs = compare(php, sonde, excimer)
        yield Row("a PHP stack, with its native frames", unit, ours, "Excimer, PHP's frames alone", theirs)
        yield measure_program(php, "one function")
    with Process("php", "-n", PROGRAMS / "profile/timed.php", "methods") as php:
        yield measure_program(php, "20 methods")
    with Process("/usr/bin/python3", PROGRAMS / "profile/timed.py") as python:
        ours, theirs = compare(python, sonde, py_spy)
        yield Row("a Python stack, with its native frames", unit, ours, "py-spy --nonblocking, Python's alone", theirs)
    with Process(program("profile/timed.c", "-fno-omit-frame-pointer")) as native:
        ours, by_tables, by_pointers = compare(native, sonde, perf("dwarf"), perf("fp"))
        yield Row("a native stack", unit, ours, "perf record --call-graph dwarf", by_tables)
        yield Row("a native stack", unit, ours, "perf record -g, which needs frame pointers", by_pointers)
