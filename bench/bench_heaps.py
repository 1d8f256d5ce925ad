"""What tracking a runtime's own heap costs it. One process works with sonde and without, in turn."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from measuring import Row, in_turn, processor_ns
from support.jvm import DEBIAN_RELEASE, Jvm
from support.leak_reports import attached, last_report
from support.tomcat import ask_tomcat, tomcat

ROUNDS = 21
WARMING_ROUNDS = 10
HEAP = ("-Xms512m", "-Xmx512m")
CHOICES = {"leaks --heap managed": ("--heap", "managed"), "leaks": ()}


def cost_ms(pid: int, work: Callable[[], object]) -> float:
    """The first run lets the distance between samples settle."""
    work()
    before = processor_ns(pid)
    work()
    return (processor_ns(pid) - before) / 1e6


def tracked_cost_ms(pid: int, work: Callable[[], object], options: tuple[str, ...]) -> float:
    with attached(pid, *options) as tracker:
        cost = cost_ms(pid, work)
        (heap,) = last_report(tracker.interrupt().stdout)["managed"]
    assert heap["sample_bytes"] and not any(heap["drops"].values())
    return cost


def java_rows(name: str, pid: int, work: Callable[[], object]) -> Iterator[Row]:
    for _ in range(WARMING_ROUNDS):
        work()
    tracked = (partial(tracked_cost_ms, pid, work, options) for options in CHOICES.values())
    alone, *costs = in_turn(ROUNDS, partial(cost_ms, pid, work), *tracked)
    for choice, cost in zip(CHOICES, costs, strict=True):
        yield Row(f"{choice}, {name}", "ms of processor time", cost, "no tracing", alone, 0.97)


def load_tomcat(port: int) -> None:
    for _ in range(100):
        ask_tomcat(port, "/page", 100)


def measure_java() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as base, tomcat(DEBIAN_RELEASE, Path(base), *HEAP) as (server, port):
        yield from java_rows("10,000 requests to Tomcat", server.pid, partial(load_tomcat, port))
    with Jvm(DEBIAN_RELEASE, *HEAP) as jvm:
        yield from java_rows("Java that only allocates, 2 GB", jvm.pid, partial(jvm.call, "Leaky run 19 100000 0"))


def measure() -> Iterator[Row]:
    yield from measure_java()
