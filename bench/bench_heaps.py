"""What tracking a runtime's own heap costs it. One process works with sonde and without, in turn."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from measuring import Row, in_turn, processor_ns
from support.harness import Process, Word
from support.jvm import DEBIAN_RELEASE, Jvm
from support.leak_reports import attached, last_report
from support.php import php
from support.servers import DOKUWIKI, wiki_load
from support.tomcat import ask_tomcat, tomcat
from support.workload import Run, children, started

ROUNDS = 21
WARMING_ROUNDS = 10
HEAP = ("-Xms512m", "-Xmx512m")
CHOICES = {"leaks --heap managed": ("--heap", "managed"), "leaks --sample": ("--sample",), "leaks": ()}


def cost_ms(pid: int, work: Callable[[], object]) -> float:
    """Its workers count too. The first run lets the distance between samples settle."""
    work()
    pids = (pid, *children(pid))
    before = processor_ns(*pids)
    work()
    return (processor_ns(*pids) - before) / 1e6


def tracked_cost_ms(pid: int, work: Callable[[], object], options: tuple[str, ...], is_exact: bool = False) -> float:
    with attached(pid, *options) as tracker:
        cost = cost_ms(pid, work)
        (heap,) = last_report(tracker.interrupt().stdout)["managed"]
    assert bool(heap["sample_bytes"]) != is_exact and not any(heap["drops"].values())
    return cost


def java_rows(name: str, pid: int, work: Callable[[], object]) -> Iterator[Row]:
    for _ in range(WARMING_ROUNDS):
        work()
    tracked = (partial(tracked_cost_ms, pid, work, options) for options in CHOICES.values())
    alone, *costs = in_turn(ROUNDS, partial(cost_ms, pid, work), *tracked)
    for choice, cost in zip(CHOICES, costs, strict=True):
        yield Row(f"{choice}, {name}", "ms of processor time", cost, "no tracing", alone, 0.97 if "managed" in choice else None)


def load_tomcat(port: int) -> None:
    for _ in range(100):
        ask_tomcat(port, "/page", 100)


def measure_java() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as base, tomcat(DEBIAN_RELEASE, Path(base), *HEAP) as (server, port):
        yield from java_rows("10,000 requests to Tomcat", server.pid, partial(load_tomcat, port))
    with Jvm(DEBIAN_RELEASE, *HEAP) as jvm:
        yield from java_rows("Java that only allocates, 2 GB", jvm.pid, partial(jvm.call, "Leaky run 19 100000 0"))


def abandoned_cost_ms(pid: int, work: Callable[[], object]) -> float:
    with attached(pid):
        work()
    cost = cost_ms(pid, work)
    with attached(pid) as tidying:
        tidying.interrupt()
    return cost


def php_rows(name: str, pid: int, work: Callable[[], object], sampled_goal: float | None) -> Iterator[Row]:
    alone, exact, sampled, abandoned = in_turn(
        ROUNDS,
        partial(cost_ms, pid, work),
        partial(tracked_cost_ms, pid, work, (), is_exact=True),
        partial(tracked_cost_ms, pid, work, ("--sample",)),
        partial(abandoned_cost_ms, pid, work),
    )
    yield Row(f"leaks, {name}", "ms of processor time", exact, "no tracing", alone)
    yield Row(f"leaks --sample, {name}", "ms of processor time", sampled, "no tracing", alone, sampled_goal)
    yield Row(f"leaks after kill -9, {name}", "ms of processor time", abandoned, "no tracing", alone, 0.97)


def wiki_with_lasting_workers(run: Run) -> Sequence[Word]:
    command = DOKUWIKI.command(run)
    pool = run.folder / "fpm.conf"
    pool.write_text(re.sub(r"pm.max_requests = \d+", "", pool.read_text()))
    return command


def ask(target: Process) -> str:
    target.send()
    return target.read_line()


def measure_php() -> Iterator[Row]:
    with started(replace(DOKUWIKI, command=wiki_with_lasting_workers)) as wiki:
        wiki.wait_until_ready()
        yield from php_rows("20 DokuWiki pages", wiki.pid, lambda: [wiki_load(wiki) for _ in range(20)], 0.95)
    with Process(*php(), Path(__file__).parent / "programs/php/allocating.php") as target:
        ask(target)
        yield from php_rows("PHP that only allocates", target.pid, partial(ask, target), None)


def measure() -> Iterator[Row]:
    yield from measure_java()
    yield from measure_php()
