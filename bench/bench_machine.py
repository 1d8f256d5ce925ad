"""
What a profile of a whole busy machine costs at 19 Hz, with a collector that fetches it all the time.

The machine is a pid namespace, in which services, compilers, scripts, a browser and short processes
of 500 binaries keep every CPU busy. sonde's cost takes in its HTTP server and its BPF programs and
maps. The run is SONDE_MINUTES long (default 30). Its budget is the OpenTelemetry profiler's.
"""

from __future__ import annotations

import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import Row
from support.harness import PROGRAMS
from support.machine import Machine, MachineProfile, Usage, copies

BINARIES = 500
CPUS = os.cpu_count() or 1


def collect(tracer: MachineProfile, seconds: float) -> list[Usage]:
    seen = [tracer.usage()]
    while seen[-1].time_s - seen[0].time_s < seconds:
        assert tracer.request("/debug/pprof/profile?seconds=10")[0] == 200
        tracer.metrics()
        seen.append(tracer.usage())
    return seen


def percent(seen: list[Usage]) -> float:
    return 100 * (seen[-1].processor_s - seen[0].processor_s) / (seen[-1].time_s - seen[0].time_s) / CPUS


def megabytes(seen: list[Usage]) -> float:
    return statistics.mean(usage.megabytes for usage in seen)


def measure() -> Iterator[Row]:
    third_s = float(os.environ.get("SONDE_MINUTES", 30)) * 20
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "brief").mkdir()
        copies(Path(folder, "brief"), BINARIES)
        # --max-overhead has the kernel time the programs.
        with Machine(PROGRAMS / "fleet/busy_machine.sh", CPUS, cwd=folder) as machine, \
                MachineProfile(machine, "--hz", 19, "--max-overhead", 100) as tracer:
            first, second, last = (collect(tracer, third_s) for _ in range(3))
            metrics = tracer.metrics()
    whole, name = first + second + last, "a whole busy machine at 19 Hz"
    samples = metrics["sonde_profile_samples_total"]
    yield Row(f"{name}: time", "%", percent(whole), "OpenTelemetry's budget", 1, 1)
    yield Row(f"{name}: peak memory", "MB", max(usage.peak_megabytes for usage in whole), "OpenTelemetry's budget", 250, 2.5)
    yield Row("its time in the last third", "%", percent(last), "the second third", percent(second), 0.8)
    yield Row("its mean memory in the last third", "MB", megabytes(last), "the second third", megabytes(second), 0.95)
    yield Row("its samples", "", samples, "19 a second on each CPU", 19 * CPUS * (whole[-1].time_s - whole[0].time_s), 0.9, True)
    yield Row("its whole stacks", "", samples - metrics['sonde_drops_total{kind="stack_cut_short"}'], "its samples", samples, None, True)
