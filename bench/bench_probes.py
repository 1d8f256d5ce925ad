"""What user probes cost the traced process, and how long attaching them takes, beside bpftrace.

Costs are the processor time that tracing adds to the target, divided by the calls that were made.
"""

from __future__ import annotations

import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from measuring import LEAST_ROUNDS, Row, in_turn, scaled
from peers import bpftrace
from support.harness import PROGRAMS, SONDE, Process, Word, program, run

PHP = Path(shutil.which("php") or "php").resolve()
PHP_BATCHES = 25
FAST_PHP_BATCHES = 200
ROUNDS = 7


@dataclass(frozen=True)
class Tracer:
    command: Callable[[int], Sequence[Word]]
    announcement: str = "live"
    stream: str = "stdout"


def sonde(script: str, *options: str) -> Tracer:
    whole = 'BEGIN { printf("live\\n"); } ' + script
    return Tracer(lambda pid: (SONDE, "-q", *options, "-n", whole, "-p", pid))


def peer(script: str) -> Tracer:
    """Its BEGIN runs before its probes are attached, but its timers start after."""
    whole = script + ' interval:ms:20 /!@told/ { @told = 1; printf("live\\n"); }'
    limits = ("env", "BPFTRACE_MAX_PROBES=10000", "BPFTRACE_MAX_BPF_PROGS=10000")
    return Tracer(lambda pid: (*limits, *bpftrace().command, "-B", "none", "-e", whole, "-p", pid))


def run_traced(target: Sequence[Word], tracer: Tracer | None) -> tuple[int, str]:
    """The target's processor time in ns, and what the tracer printed."""

    def work(process: Process) -> int:
        process.send()
        return int(process.wait_for("took ").split()[1])

    with Process(*target) as process:
        process.wait_for("ready")
        if tracer is None:
            return work(process), ""
        with Process(*tracer.command(process.pid)) as tracing:
            tracing.wait_for(tracer.announcement, tracer.stream)
            return work(process), tracing.interrupt().stdout


def cost(target: Sequence[Word], calls: int, tracer: Tracer) -> Callable[[], float]:
    return lambda: (run_traced(target, tracer)[0] - run_traced(target, None)[0]) / calls


def php_load(batches: int) -> tuple[Sequence[Word], int]:
    target = (PHP, "-n", PROGRAMS / "pid/timed_work.php", batches)
    counter = sonde("pid$target:php::entry { @ = count(); }", "-x", "fastprobes")
    return target, int(run_traced(target, counter)[1])


def php_rows() -> Iterator[Row]:
    load, fast_load = php_load(PHP_BATCHES), php_load(FAST_PHP_BATCHES)
    works = {
        "entry probes with count()": (
            "pid$target:php::entry { @ = count(); }",
            f"uprobe:{PHP}:* {{ @ = count(); }}",
            1.7,
        ),
        "entry and return with quantize()": (
            "pid$target:php::entry { self->t = timestamp; }"
            "pid$target:php::return { @ = quantize(timestamp - self->t); }",
            f"uprobe:{PHP}:* {{ @t[tid] = nsecs; }} uretprobe:{PHP}:* {{ @ = hist(nsecs - @t[tid]); }}",
            1.5,
        ),
    }
    for work, (script, peer_script, goal) in works.items():
        plain, fast, theirs = in_turn(
            ROUNDS,
            cost(*load, sonde(script)),
            cost(*fast_load, sonde(script, "-x", "fastprobes")),
            cost(*load, peer(peer_script)),
        )
        work = f"{work} on all of php's functions"
        yield Row(work, "ns a call", plain, bpftrace().name, theirs, goal)
        yield Row(f"{work}, `-x fastprobes`", "ns a call", fast, bpftrace().name, theirs, 8)


def timer_rows() -> Iterator[Row]:
    path = program("pid/timed_calls.c")
    kinds = {
        "checksum": ("a native function", 50.0),
        "with_frame": ("one that starts with a push, where uprobes are cheapest", None),
    }
    for name, (what, goal) in kinds.items():
        command = lambda pid, name=name: (SONDE, "latency", "--fast", "-p", pid, name)
        theirs = peer(
            f"uprobe:{path}:{name} {{ @t[tid] = nsecs; }}"
            f"uretprobe:{path}:{name} {{ @ = hist(nsecs - @t[tid]); }}"
        )
        ours, peers = in_turn(
            ROUNDS,
            cost((path, name, 2_000_000), 2_000_000, Tracer(command, "Ctrl-C", "stderr")),
            cost((path, name, 30_000), 30_000, theirs),
        )
        yield Row(f"`sonde latency --fast` on {what}", "ns a call", ours, bpftrace().name, peers, goal)


def usdt_rows() -> Iterator[Row]:
    path = program("pid/timed_calls.c")
    load = ((path, "marked", 300_000), 300_000)
    fast_load = ((path, "marked", 3_000_000), 3_000_000)
    script = "bench$target:::mark { @ = count(); }"
    plain, fast, theirs = in_turn(
        15,
        cost(*load, sonde(script)),
        cost(*fast_load, sonde(script, "-x", "fastprobes")),
        cost(*load, peer(f"usdt:{path}:bench:mark {{ @ = count(); }}")),
    )
    work = "USDT probe with count()"
    yield Row(work, "ns a call", plain, bpftrace().name, theirs, 0.95)
    yield Row(f"{work}, `-x fastprobes`", "ns a call", fast, bpftrace().name, theirs, 8)


def milliseconds(*command: Word) -> float:
    began = time.perf_counter()
    run(*command)
    return (time.perf_counter() - began) * 1000


def attach_rows() -> Iterator[Row]:
    symbols = run("nm", "-D", "--defined-only", PHP).stdout
    names = list({address: name for address, name in re.findall(r"^(\w+) T (\w+)", symbols, re.M)}.values())
    with Process(PHP, "-n", "-r", 'echo "ready\n"; fgets(STDIN);') as php:
        php.wait_for("ready")

        def ours(probes: str) -> Callable[[], float]:
            script = probes + " { @ = count(); } BEGIN { exit(0); }"
            return lambda: milliseconds(SONDE, "-q", "-n", script, "-p", php.pid)

        script = ",".join(f"uprobe:{PHP}:{name}" for name in names[:100])
        script += " { @ = count(); } interval:ms:1 { exit(); }"
        hundred, every, theirs = in_turn(
            LEAST_ROUNDS,
            ours(",".join(f"pid$target:php:{name}:entry" for name in names[:100])),
            ours("pid$target:php::entry"),
            lambda: milliseconds(*bpftrace().command, "-q", "-e", script, "-p", php.pid),
        )
    yield Row("attach and detach 100 probes", "ms", hundred, bpftrace().name, theirs, 50)
    yield Row(f"attach and detach {len(names):,} probes", "ms", every, "sonde, 100 probes", hundred, 0.5)


def growth_rows() -> Iterator[Row]:
    def attach(count: int) -> tuple[float, float]:
        with Process(program("pid/many.c", f"-DFUNCTIONS={count}")) as target:
            target.wait_for("ready")
            script = "pid$target:a.out:many_*:entry { @ = count(); } BEGIN { exit(0); }"
            command = (SONDE, "-q", "-n", script, "-p", target.pid)
            peak_kib = run("/usr/bin/time", "-f", "%M", *command).stderr
            return milliseconds(*command), int(peak_kib) / 1024

    small_ms, small_mib, large_ms, large_mib = zip(*(attach(2_000) + attach(20_000) for _ in range(LEAST_ROUNDS)))
    linear = "10 x sonde at 2,000"
    yield Row("attach and detach 20,000 probes", "ms", large_ms, linear, scaled(10, small_ms), 0.9)
    yield Row("its peak memory", "MiB", large_mib, linear, scaled(10, small_mib), 0.9)


def measure() -> Iterator[Row]:
    yield from php_rows()
    yield from timer_rows()
    yield from usdt_rows()
    yield from attach_rows()
    yield from growth_rows()
