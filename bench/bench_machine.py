"""
What a profile of a whole busy machine costs at 19 Hz, with a collector that fetches it all the time.

Every CPU runs short processes of 500 binaries. sonde's time is its own and that of its BPF programs,
and its memory is what is resident and what is in its maps. The run is SONDE_MINUTES long (default
30), and is judged by its second and its last third, beside the OpenTelemetry profiler's budget.
"""

from __future__ import annotations

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from measuring import Row
from support.fleet import Listening
from support.harness import Process, program

BINARIES = 500
CHURN = 'while :; do for each in "$0"/*; do echo 1 "$((RANDOM % 40000))" | "$each"; done; done > /dev/null'


def usage(tracer: Listening) -> tuple[float, float, float]:
    """The time now, processor seconds, and MB."""
    metrics = tracer.metrics()
    notes = ""
    for path in Path(f"/proc/{tracer.pid}/fdinfo").iterdir():
        try:
            notes += path.read_text()
        except FileNotFoundError:
            continue
    in_programs = sum(map(int, re.findall(r"run_time_ns:\s*(\d+)", notes))) / 1e9
    in_maps = sum(map(int, re.findall(r"memlock:\s*(\d+)", notes)))
    assert in_programs > 0 or metrics["sonde_profile_samples_total"] == 0
    return (
        time.monotonic(),
        metrics["process_cpu_seconds_total"] + in_programs,
        (metrics["process_resident_memory_bytes"] + in_maps) / 1e6,
    )


def collect(tracer: Listening, seconds: float) -> tuple[float, float]:
    """The percentage of the machine's time, and the most MB."""
    seen = [usage(tracer)]
    while seen[-1][0] - seen[0][0] < seconds:
        assert tracer.request("/debug/pprof/profile?seconds=10")[0] == 200
        seen.append(usage(tracer))
    share = (seen[-1][1] - seen[0][1]) / (seen[-1][0] - seen[0][0]) / (os.cpu_count() or 1)
    return 100 * share, max(megabytes for _, _, megabytes in seen)


def measure() -> Iterator[Row]:
    third_s = float(os.environ.get("SONDE_MINUTES", 30)) * 20
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for number in range(BINARIES):
            shutil.copy(program("fleet/service.c"), f"{folder}/brief_{number}")
        for _ in range(os.cpu_count() or 1):
            stack.enter_context(Process("bash", "-c", CHURN, folder))
        # --max-overhead has the kernel time the programs.
        tracer = stack.enter_context(Listening("profile", "--hz", 19, "--max-overhead", 100))
        tracer.wait_for("profiling", "stderr")
        _, (earlier_share, earlier_mb), (share, megabytes) = (collect(tracer, third_s) for _ in range(3))
    name = "a whole busy machine at 19 Hz"
    yield Row(f"{name}: time", "%", share, "OpenTelemetry's budget", 1, 1)
    yield Row(f"{name}: memory", "MB", megabytes, "OpenTelemetry's budget", 250, 2.5)
    yield Row("the same time in the last third", "%", share, "the second third", earlier_share, 0.8)
    yield Row("the same memory in the last third", "MB", megabytes, "the second third", earlier_mb, 0.95)
