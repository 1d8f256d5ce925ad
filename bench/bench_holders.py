"""How long `leaks --holders` stops a process of small blocks or objects, and how its search grows with them."""

from __future__ import annotations

import os
import re
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from measuring import LEAST_ROUNDS, Rounds, Row
from support.harness import SONDE, Process, run
from support.java_holders import call, holding_jvm
from support.leak_reports import attached, built
from support.php import DEBIAN, SCRIPTS, php

MIB = int(os.environ.get("SONDE_HEAP_MIB", "1280"))  # 8,192 blocks in each
OBJECTS = int(os.environ.get("SONDE_HEAP_OBJECTS", "10000000"))
MS_IN = {"us": 1e-3, "ms": 1.0, "s": 1e3}

Costs = list[tuple[float, float, float]]


def pause_ms(notices: str) -> float:
    number, unit = notices.split("was stopped for ")[1].split()[:2]
    return float(number) * MS_IN[unit]


def search(mib: int) -> tuple[float, float]:
    """The pause and the whole search, in ms for each GiB."""
    with Process(built("held.c"), mib) as server:
        server.wait_for("ready")
        with attached(server.pid, "--holders") as tracker:
            server.send()
            server.wait_for("served")
            began = time.monotonic()
            pause = pause_ms(tracker.interrupt().stderr)
            return pause * 1024 / mib, (time.monotonic() - began) * 1e3 * 1024 / mib


def search_managed(pid: int, objects: int) -> Costs:
    """For each round: the pause in ms a resident GiB, and sonde's processor seconds and peak KiB."""
    rounds = []
    words = ("leaks", "-p", pid, "--heap", "managed", "--holders", "--duration", "1ms")
    for _ in range(LEAST_ROUNDS):
        kib = int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
        result = run("/usr/bin/time", "-f", "%U %S %M", SONDE, *words, timeout_s=600)
        assert int(re.findall(r"PATH\n.*?B +(\d+)", result.stdout)[0]) >= objects, result.stdout
        user, system, peak = map(float, result.stderr.split()[-3:])
        rounds.append((pause_ms(result.stderr) * 2**20 / kib, user + system, peak))
    return rounds


def search_java(kind: str, objects: int) -> Costs:
    """A session is five objects."""
    with holding_jvm(17, "-Xmx4g", "-XX:+UseG1GC") as jvm:
        call(jvm, f"{kind} {objects // (5 if kind == 'sessions' else 1)}")
        return search_managed(jvm.pid, objects)


def search_php(kind: str, values: int) -> Costs:
    """A session is an object and a string."""
    order = ["shuffled"] * (kind == "shuffled")
    with Process(*php(DEBIAN, "memory_limit=-1"), SCRIPTS / "held.php", values // 2, *order) as worker:
        worker.wait_for(" used")
        return search_managed(worker.pid, values)


def for_each(objects: int, unit: float, rounds: Rounds, empty: Rounds) -> Rounds:
    """Without what an empty heap costs, which would flatter the larger one."""
    return [(figure - statistics.median(empty)) * unit / objects for figure in rounds]


def measure_managed(noun: str, search_heap: Callable[[str, int], Costs]) -> Iterator[Row]:
    """Shuffled ones are the worst case for reading them."""
    _, *empty = zip(*search_heap("sessions", 0))
    for kind in ("sessions", "shuffled"):
        pause, *large = zip(*search_heap(kind, OBJECTS))
        _, *small = zip(*search_heap(kind, OBJECTS // 10))
        work = f"leaks --holders, {OBJECTS:,} {noun} ({kind})"
        if kind == "sessions":
            yield Row(f"{work}, the pause", "ms a GiB", pause, "the budget", 100, 1)
        for i, (what, name, unit) in enumerate((("the search", "ns", 1e9), ("sonde's memory", "bytes", 1024))):
            tenth = for_each(OBJECTS // 10, unit, small[i], empty[i])
            whole = for_each(OBJECTS, unit, large[i], empty[i])
            yield Row(f"{work}, {what}", f"{name} an object", whole, "a tenth of the heap", tenth, 0.8)


def measure() -> Iterator[Row]:
    pause, whole, _, small = zip(*(search(MIB) + search(MIB // 10) for _ in range(LEAST_ROUNDS)))
    yield Row("leaks --holders, the pause", "ms a GiB", pause, "the budget", 100, 1)
    yield Row("leaks --holders, the search", "ms a GiB", whole, "a tenth of the heap", small, 0.8)
    yield from measure_managed("Java objects", search_java)
    yield from measure_managed("PHP values", search_php)
