"""How long `leaks --holders` stops a process of small blocks, and how its search grows with them."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator

from measuring import LEAST_ROUNDS, Row
from support.harness import Process
from support.leak_reports import attached, built

MIB = int(os.environ.get("SONDE_HEAP_MIB", "1280"))  # 8,192 blocks in each
MS_IN = {"us": 1e-3, "ms": 1.0, "s": 1e3}


def search(mib: int) -> tuple[float, float]:
    """The pause and the whole search, in ms for each GiB."""
    with Process(built("held.c"), mib) as server:
        server.wait_for("ready")
        with attached(server.pid, "--holders") as tracker:
            server.send()
            server.wait_for("served")
            began = time.monotonic()
            number, unit = tracker.interrupt().stderr.split("was stopped for ")[1].split()[:2]
            return float(number) * MS_IN[unit] * 1024 / mib, (time.monotonic() - began) * 1e3 * 1024 / mib


def measure() -> Iterator[Row]:
    pause, whole, _, small = zip(*(search(MIB) + search(MIB // 10) for _ in range(LEAST_ROUNDS)))
    yield Row("leaks --holders, the pause", "ms a GiB", pause, "the budget", 100, 1)
    yield Row("leaks --holders, the search", "ms a GiB", whole, "a tenth of the heap", small, 0.8)
