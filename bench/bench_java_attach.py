"""What the first attach costs a warm Tomcat, second by second."""

from __future__ import annotations

import os
import socket
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import Row
from support.harness import SONDE, Process
from support.jvm import DEBIAN_RELEASE, jdk
from support.tomcat import tomcat_arguments

WARMING_S = int(os.environ.get("SONDE_WARMING_S", "90"))
BEFORE_S = 10
AFTER_S = 15
METHOD = "DefaultServlet.doGet"


def served_each_second(log: Path, seconds: int) -> list[float]:
    """The log has one line of fixed length for each request."""
    rates = []
    for _ in range(seconds):
        size, start = log.stat().st_size, time.monotonic()
        time.sleep(1)
        rates.append((log.stat().st_size - size) / len("200\n") / (time.monotonic() - start))
    return rates


def measure() -> Iterator[Row]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "served"
        java = (jdk(DEBIAN_RELEASE) / "bin/java", "-Xmx512m", "-XX:-UsePerfData")
        with Process(*java, *tomcat_arguments(Path(folder), port)) as server:
            server.wait_for("Server startup in", "stderr")
            with Process("wrk", "-t1", "-c4", "-d1h", f"http://127.0.0.1:{port}/page"):
                time.sleep(WARMING_S)
                before = served_each_second(log, BEFORE_S)
                with Process(SONDE, "latency", "-p", server.pid, METHOD) as tracer:
                    after = served_each_second(log, AFTER_S)
                    assert METHOD in tracer.interrupt().stdout
        Path(f"/tmp/.java_pid{server.pid}").unlink(missing_ok=True)
    work = "Java: a warm Tomcat's worst second after the first attach"
    yield Row(work, "requests/s", min(after), "its median second before", statistics.median(before), 0.8, True)
