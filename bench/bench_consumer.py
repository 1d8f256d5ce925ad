"""How fast a tracer gets records and aggregations out of the kernel and into a file."""

from __future__ import annotations

import re
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from measuring import LEAST_ROUNDS, Row, in_turn, scaled
from peers import bpftrace
from support.harness import SONDE, Process, Word, program

SECONDS = 1
KEYS = 1_000_000
# The peer's table must hold every key. Versions differ in the variable's name.
PEER_KEYS = ("env", f"BPFTRACE_MAX_MAP_KEYS={2 * KEYS}", f"BPFTRACE_MAP_KEYS_MAX={2 * KEYS}")
PEER_BUFFER = ("env", "BPFTRACE_PERF_RB_PAGES=1024")  # 4 MiB, as sonde's is


@dataclass(frozen=True)
class Outcome:
    sent: int
    printed: int
    tail_s: float  # from the target's last call until the tracer has exited
    peak_mib: float


def trace(tracer: Sequence[Word], work: str, line: bytes) -> Outcome:
    target = f"{program('runtime/emitter.c')} {work}"
    command = ("/usr/bin/time", "-f", "peak %M", *tracer, "-c", target)
    with tempfile.TemporaryFile() as out:
        with Process(*command, stdout=out) as process:
            errors = process.finish(timeout_s=300).stderr
            ended = time.monotonic()
        out.seek(0)
        printed = sum(line in each for each in out)
    found = re.search(r"sent (\d+) at (\S+).*peak (\d+)", errors, re.S)
    assert found, errors
    return Outcome(int(found[1]), printed, ended - float(found[2]), int(found[3]) / 1024)


def lossless_rate(tracer: Sequence[Word]) -> float:
    """Starts flat out, and slows down until every record is printed."""
    rate = 1e9
    while True:
        outcome = trace(tracer, f"rate {rate} {SECONDS}", b"hit ")
        assert outcome.printed, "nothing was printed"
        if outcome.printed == outcome.sent:
            return outcome.sent / SECONDS
        rate = min(outcome.printed, 0.9 * outcome.sent) / SECONDS


def aggregate(tracer: Sequence[Word], keys: int) -> Outcome:
    outcome = trace(tracer, f"count {keys}", b" 1\n")
    assert outcome.printed == keys, f"{tracer} printed {outcome.printed} of {keys} keys"
    return outcome


def measure() -> Iterator[Row]:
    peer = bpftrace()
    ours = (SONDE, "-q", "-n")
    theirs = (*peer.command, "-q", "-e")
    tuned = (*peer.command, "-q", "-B", "full", "-e")
    probe = "pid$target:a.out:emit:entry"
    peer_probe = f"uprobe:{program('runtime/emitter.c')}:emit"

    clause = '{ printf("hit %d\\n", arg0); }'
    tracers = (
        (*ours, f"{probe} {clause}"),
        (SONDE, "-x", "fastprobes", *ours[1:], f"{probe} {clause}"),
        (*theirs, f"{peer_probe} {clause}"),
        (*PEER_BUFFER, *tuned, f"{peer_probe} {clause}"),
    )
    plain, fast, peers, tuned_peers = in_turn(LEAST_ROUNDS, *(partial(lossless_rate, each) for each in tracers))
    for name, peer_rates, goal in ((peer.name, peers, 10), (f"{peer.name}, 4 MiB buffer, `-B full`", tuned_peers, None)):
        yield Row("printf records with no drop", "/s", plain, name, peer_rates, goal, True)
        yield Row("printf records with no drop, `-x fastprobes`", "/s", fast, name, peer_rates, goal, True)

    def print_keys() -> tuple[float, ...]:
        clause = "{ @[arg0] = count(); }"
        small = aggregate((*ours, f"{probe} {clause}"), KEYS)
        other = aggregate((*PEER_KEYS, *tuned, f"{peer_probe} {clause}"), KEYS)
        # The kernel's tables must bridge the pauses in which sonde's own one grows.
        large = aggregate((SONDE, "-x", "aggsize=64m", *ours[1:], f"{probe} {clause}"), 10 * KEYS)
        return other.tail_s, small.tail_s, large.tail_s, small.peak_mib, large.peak_mib

    peer_s, small_s, large_s, small_mib, large_mib = zip(*(print_keys() for _ in range(LEAST_ROUNDS)))
    linear = "10 x sonde at 1 million"
    yield Row("print 1 million keys", "s", small_s, peer.name, peer_s, 5)
    yield Row("print 10 million keys", "s", large_s, linear, scaled(10, small_s), 0.9)
    yield Row("its peak memory", "MiB", large_mib, linear, scaled(10, small_mib), 0.9)
