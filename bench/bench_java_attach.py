"""What the first attach costs a warm Tomcat, second by second."""

from __future__ import annotations

import os
import socket
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from operator import attrgetter
from pathlib import Path

from measuring import LEAST_ROUNDS, Row, processor_ns
from support.harness import SONDE, Process, wait_until
from support.jvm import DEBIAN_RELEASE, jdk
from support.tomcat import tomcat_arguments

WARMING_REQUESTS = int(os.environ.get("SONDE_WARMING_REQUESTS", "1000000"))
SECONDS = int(os.environ.get("SONDE_ATTACH_SECONDS", "10"))
RELEASE = int(os.environ.get("SONDE_JDK", DEBIAN_RELEASE))
CORES = 2
# The second has so many callers that all older code has to go.
METHODS = ("DefaultServlet.doGet", "MessageBytes.toString")
FIGURES = (
    ("", "requests/s", "its median second before", 0.8),
    (", in processor time", "requests/s", "its median second before", 0.8),
    (", in processor time left for requests", "cores", "its median second before", 0.8),
    (", in compiled methods lost", "methods", "all that it had", None),
)


@dataclass(frozen=True)
class Moment:
    wall_s: float
    processor_s: float
    serving_s: float  # the part of that in wrk and the server's request threads
    served: int
    discarded: int


def served(folder: Path) -> int:
    """The log has one line of fixed length for each request."""
    return (folder / "served").stat().st_size // len("200\n")


def request_threads_ns(server: Process) -> int:
    total = 0
    for thread in Path(f"/proc/{server.pid}/task").iterdir():
        with suppress(OSError):  # it has ended
            if (thread / "comm").read_text().startswith("http-"):
                total += int((thread / "schedstat").read_text().split()[0])
    return total


def watch(folder: Path, seconds: int, server: Process, load: Process, *others: Process) -> list[Moment]:
    """Ten moments a second, until the processes have had that long on each core."""
    moments: list[Moment] = []
    discarded = 0
    with open(folder / "compiled", "rb") as log:
        log.seek(0, os.SEEK_END)
        while not moments or moments[-1].processor_s - moments[0].processor_s < seconds * CORES:
            discarded += log.read().count(b"made not entrant")
            used_s = processor_ns(*(process.pid for process in (server, load, *others))) / 1e9
            serving_s = (request_threads_ns(server) + processor_ns(load.pid)) / 1e9
            moments.append(Moment(time.monotonic(), used_s, serving_s, served(folder), discarded))
            time.sleep(0.1)
    return moments


def rates(moments: Sequence[Moment], clock: Callable[[Moment], float], count: Callable[[Moment], float]) -> list[float]:
    """In the second that begins at each moment."""
    spans = ((start, next((end for end in moments if clock(end) - clock(start) >= 1), None)) for start in moments)
    return [(count(end) - count(start)) / (clock(end) - clock(start)) for start, end in spans if end]


def on_wall(moment: Moment) -> float:
    return moment.wall_s


def on_processors(moment: Moment) -> float:
    """Time as it would pass if the server, wrk and sonde had the cores to themselves."""
    return moment.processor_s / CORES


def attach(method: str, folder: Path, server: Process, load: Process) -> list[tuple[float, float]]:
    """The figure and its peer for each of FIGURES."""
    before = watch(folder, SECONDS // 2, server, load)
    log = (folder / "compiled").read_text()
    compiled = log.count("\n") - 2 * log.count("made not entrant") - log.count("made zombie")
    with Process(SONDE, "latency", "-p", server.pid, method) as tracer:
        after = watch(folder, SECONDS, server, load, tracer)
        assert method in tracer.interrupt().stdout
    works = ((on_wall, attrgetter("served")), (on_processors, attrgetter("served")), (on_processors, attrgetter("serving_s")))
    return [
        *((min(rates(after, *work)), statistics.median(rates(before, *work))) for work in works),
        (max(1, *rates(after, on_wall, attrgetter("discarded"))), compiled),
    ]


def one_round() -> list[tuple[float, float]]:
    """The first attach replaces so little that the second finds the JVM's code as it was."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        java = (jdk(RELEASE) / "bin/java", "-Xmx512m", "-XX:-UsePerfData", "-XX:+PrintCompilation")
        with Process("sh", "-c", 'exec "$@" >"$0"', folder / "compiled", *java, *tomcat_arguments(folder, port)) as server:
            server.wait_for("Server startup in", "stderr")
            with Process("wrk", "-t1", "-c4", "-d1h", f"http://127.0.0.1:{port}/page") as load:
                wait_until(lambda: served(folder) >= WARMING_REQUESTS, timeout_s=900)
                figures = [pair for method in METHODS for pair in attach(method, folder, server, load)]
        Path(f"/tmp/.java_pid{server.pid}").unlink(missing_ok=True)
    return figures


def measure() -> Iterator[Row]:
    rounds = [one_round() for _ in range(LEAST_ROUNDS)]
    for (method, (what, unit, peer_name, goal)), pairs in zip(product(METHODS, FIGURES), zip(*rounds), strict=True):
        ours, peers = zip(*pairs)
        work = f"Java: a warm Tomcat's worst second after a first attach to `{method}`{what}"
        yield Row(work, unit, ours, peer_name, peers, goal, more_is_better=goal is not None)
