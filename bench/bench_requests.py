"""
What `latency --requests` costs a server, in processor time for each request. Twin servers share one
CPU and are loaded at once, so that both meet the same machine. Twins still differ by a few percent,
so in each round they swap between being traced and not. sonde's own time goes by the clock and not
by the request, so it is charged as to a server that fills the rest of one CPU.
"""

from __future__ import annotations

import json
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from bench_leaks import on_one_cpu
from measuring import Row, processor_ns
from support.harness import SONDE, Process, run
from support.jvm import DEBIAN_RELEASE
from support.tomcat import tomcat
from support.wordpress import mariadb, wordpress

INSTALL_PACKAGES = Path(__file__).resolve().parent.parent / "scripts/install-packages"
TOMCAT_ROUNDS = 8
WORDPRESS_ROUNDS = 11
MOST_WARMING_LOADS = 30
MOST_SETTLING_LOADS = 4
QUIET_JIT_NS = 5_000_000  # in one load


@dataclass(frozen=True)
class Server:
    pids: tuple[int, ...]  # the first is the one to trace
    load: Callable[[int], int]  # for about so many seconds; gives the requests that were served


def load_with_wrk(url: str, seconds: int) -> int:
    report = run("wrk", "-t1", "-c2", f"-d{seconds}s", "--timeout=60s", url).stdout
    assert "Non-2xx" not in report, report
    return int(re.findall(r"(\d+) requests in", report)[0])


def load(server: Server, seconds: int) -> tuple[int, int]:
    """The processor time that it took, and the requests that were served."""
    before = processor_ns(*server.pids)
    served = server.load(seconds)
    return processor_ns(*server.pids) - before, served


def compiling_ns(server: Server) -> int:
    threads = Path(f"/proc/{server.pids[0]}/task").iterdir()
    compilers = [thread for thread in threads if "Compiler" in (thread / "comm").read_text()]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in compilers)


def settle(servers: list[Server], most_loads: int) -> None:
    """sonde's coming and going has a JIT compile again, which bench_java_attach.py measures."""
    with ThreadPoolExecutor() as pool:
        for _ in range(most_loads):
            before = sum(map(compiling_ns, servers))
            list(pool.map(partial(load, seconds=1), servers))
            if sum(map(compiling_ns, servers)) - before < QUIET_JIT_NS:
                return


@contextmanager
def timing_requests(server: Server) -> Iterator[Process]:
    with Process(SONDE, "latency", "--json", "--requests", "-p", server.pids[0]) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        yield tracer


def half_round(traced: Server, plain: Server, seconds: int) -> tuple[float, float, float]:
    """What a request took in each, and the share of a CPU that sonde took."""
    with timing_requests(traced) as tracer, ThreadPoolExecutor() as pool:
        settle([traced, plain], MOST_SETTLING_LOADS)
        start_ns, own_before_ns = time.monotonic_ns(), processor_ns(tracer.pid)
        (traced_ns, served), (plain_ns, plain_served) = pool.map(partial(load, seconds=seconds), (traced, plain))
        own_share = (processor_ns(tracer.pid) - own_before_ns) / (time.monotonic_ns() - start_ns)
        (row,) = json.loads(tracer.interrupt().stdout)["functions"]
    assert row["calls"] >= served
    return traced_ns / served, plain_ns / plain_served, own_share


def compare(name: str, first: Server, second: Server, rounds: int, seconds: int) -> list[Row]:
    traced, plain, own = [], [], []
    for _ in range(rounds):
        halves = half_round(first, second, seconds), half_round(second, first, seconds)
        traced_ns, plain_ns, own_share = map(geometric_mean, zip(*halves))
        traced.append(traced_ns / (1 - own_share) / 1000)
        plain.append(plain_ns / 1000)
        own.append(100 * own_share)
    work = f"`latency --requests`, {name}"
    return [
        Row(work, "µs a request", traced, "untraced", plain, 0.99),
        Row(f"{work}: sonde's own part of that", "% of a CPU", own, "a budget", 1),
    ]


def start_tomcat(stack: ExitStack) -> Server:
    base = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    steady = ("-Xms128m", "-XX:-UseDynamicNumberOfCompilerThreads")
    process, port = stack.enter_context(tomcat(DEBIAN_RELEASE, base, *steady))
    (base / "site/users/42").mkdir(parents=True)
    (base / "site/page").rename(base / "site/users/42/profile")
    server = Server((process.pid,), partial(load_with_wrk, f"http://127.0.0.1:{port}/users/42/profile"))
    with timing_requests(server) as tracer:  # the first attach is cheapest before the JIT has done much
        tracer.interrupt()
    return server


def start_wordpress(stack: ExitStack) -> Server:
    site = stack.enter_context(wordpress(stack.enter_context(mariadb()), 0, requests_per_worker=0))
    return Server((site.master.pid, *site.workers()), lambda seconds: site.load(10 * seconds, "/"))


def on_tomcat() -> list[Row]:
    with on_one_cpu(), ExitStack() as stack:
        first, second = start_tomcat(stack), start_tomcat(stack)
        settle([first, second], MOST_WARMING_LOADS)
        rows = compare("a small file from Tomcat", first, second, TOMCAT_ROUNDS, 2)
    return rows


def on_wordpress() -> list[Row]:
    run(INSTALL_PACKAGES, "long-php", timeout_s=600)
    with on_one_cpu(), ExitStack() as stack:
        first, second = start_wordpress(stack), start_wordpress(stack)
        rows = compare("WordPress's front page", first, second, WORDPRESS_ROUNDS, 2)
    return rows


def measure() -> Iterator[Row]:
    yield from on_tomcat()
    yield from on_wordpress()
