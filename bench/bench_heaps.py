"""What tracking a runtime's heaps costs it. Each process works with sonde and without, in turn."""

from __future__ import annotations

import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from measuring import LEAST_ROUNDS, Rounds, Row, processor_ns
from support.harness import Process, Word
from support.jvm import DEBIAN_RELEASE, Jvm
from support.leak_reports import attached, last_report
from support.php import php
from support.servers import DOKUWIKI, wiki_load
from support.tomcat import ask_tomcat, tomcat
from support.workload import Run, children, started

Work = Callable[[], object]

HEAP = ("-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch")
SETTLING_SECONDS = 0.5  # in which sonde adjusts its sampling to the load
MEASURING_SECONDS = 1.0
PHP_SECONDS = 18


class Worker(NamedTuple):
    pid: int
    work: Work  # a few milliseconds of it


def rounds_in(seconds: float, measure_round: Callable[[], Sequence[float]]) -> list[Rounds]:
    deadline = time.monotonic() + seconds
    rounds: list[Sequence[float]] = []
    while len(rounds) < LEAST_ROUNDS or time.monotonic() < deadline:
        rounds.append(measure_round())
    return list(zip(*rounds))


@contextmanager
def tracked(pid: int, options: tuple[str, ...], is_exact: bool = False) -> Iterator[None]:
    with attached(pid, *options) as tracker:
        yield
        report = last_report(tracker.interrupt().stdout)
    (heap,) = report["managed"]
    assert bool(heap["sample_bytes"]) != is_exact and not any(heap["drops"].values())
    assert report["tracker"] != "ebpf"


def side_by_side_ms(workers: Sequence[Worker], seconds: float) -> list[float]:
    """The mean cost of each one's work. They take such short turns that the machine's speed is the same for all."""
    before = [processor_ns(worker.pid) for worker in workers]
    deadline = time.monotonic() + seconds
    turns = 0
    while time.monotonic() < deadline:
        for worker in workers:
            worker.work()
        turns += 1
    return [(processor_ns(worker.pid) - ns) / 1e6 / turns for worker, ns in zip(workers, before, strict=True)]


def crossover_ms(pair: Sequence[Worker], options: tuple[str, ...]) -> list[float]:
    """With sonde and without. No two JVMs compile alike, so each is tracked once."""
    costs = []
    for workers in (pair, pair[::-1]):
        with tracked(workers[0].pid, options):
            side_by_side_ms(workers, SETTLING_SECONDS)
            costs.append(side_by_side_ms(workers, MEASURING_SECONDS))
    return [statistics.geometric_mean(both) for both in zip(*costs)]


def java_row(name: str, pair: Sequence[Worker], options: tuple[str, ...], seconds: float, goal: float) -> Row:
    cost, alone = rounds_in(seconds, partial(crossover_ms, pair, options))
    return Row(f"{' '.join(('leaks', *options))}, {name}", "ms of processor time", cost, "no tracing", alone, goal)


def measure_java() -> Iterator[Row]:
    managed = ("--heap", "managed")
    with ExitStack() as stack:
        bases = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        servers = [stack.enter_context(tomcat(DEBIAN_RELEASE, base, *HEAP)) for base in bases]
        pair = [Worker(server.pid, partial(ask_tomcat, port, "/page", 100)) for server, port in servers]
        side_by_side_ms(pair, 20)  # until the compilers have ended
        yield java_row("100 requests to Tomcat", pair, managed, 33, 0.97)
        yield java_row("100 requests to Tomcat", pair, (), 24, 0.95)
    with Jvm(DEBIAN_RELEASE, *HEAP) as one, Jvm(DEBIAN_RELEASE, *HEAP) as other:
        pair = [Worker(jvm.pid, partial(jvm.call, "Leaky run 1 100000 0")) for jvm in (one, other)]
        side_by_side_ms(pair, 2)
        yield java_row("Java that only allocates, 100 MB", pair, managed, 27, 0.97)


def cost_ms(pid: int, work: Work) -> float:
    """Its workers count too. The first run fills the agent's tables."""
    work()
    pids = (pid, *children(pid))
    before = processor_ns(*pids)
    work()
    return (processor_ns(*pids) - before) / 1e6


def tracked_cost_ms(pid: int, work: Work, options: tuple[str, ...], is_exact: bool = False) -> float:
    with tracked(pid, options, is_exact):
        return cost_ms(pid, work)


def abandoned_cost_ms(pid: int, work: Work) -> float:
    with attached(pid):
        work()
    cost = cost_ms(pid, work)
    with attached(pid) as tidying:
        tidying.interrupt()
    return cost


def php_rows(name: str, pid: int, work: Work, sampled_goal: float | None) -> Iterator[Row]:
    ways = (
        partial(cost_ms, pid, work),
        partial(tracked_cost_ms, pid, work, (), is_exact=True),
        partial(tracked_cost_ms, pid, work, ("--sample",)),
        partial(abandoned_cost_ms, pid, work),
    )
    alone, exact, sampled, abandoned = rounds_in(PHP_SECONDS, lambda: [way() for way in ways])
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
