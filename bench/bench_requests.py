"""
What `latency --requests` costs a server, in processor time for each request. Twin servers share one
CPU, and are loaded at once or in turns of a few milliseconds, so that both meet the same machine.
Twins still differ by a few percent, so in each round they swap between being traced and not.
sonde's own time goes by the clock and not by the request, so it is charged as to a server that
fills the rest of one CPU.
"""

from __future__ import annotations

import json
import socket
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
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
TOMCAT_ROUNDS = 31
WORDPRESS_ROUNDS = 11
WARMING_REQUESTS = 100_000
# Code that was discarded comes back in stages, and the JIT is quiet between them.
RECOMPILING_REQUESTS = 6_000
SETTLING_REQUESTS = 2_000
MOST_SETTLING_LOADS = 10
QUIET_JIT_NS = 2_000_000  # in one such load
PAIRS_IN_A_TURN = 25  # of requests
REQUEST = b"GET /users/42/profile HTTP/1.1\r\nHost: h\r\n\r\n"


@dataclass(frozen=True)
class Twins:
    pids: Sequence[Sequence[int]]  # the first of each is the one to trace
    load: Callable[[int], Sequence[int]]  # asks each for so many requests, and gives what they served
    has_jit: bool = False


class Client:
    """
    Asks on two connections, and waits for both answers. Under a client that never waits, the
    scheduler decides how many requests share a waking, which moves their cost by several percent.
    """

    def __init__(self, port: int) -> None:
        self.port = port
        self.connections = [self.connect(), self.connect()]

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port))

    def ask_twice(self) -> None:
        for connection in self.connections:
            connection.sendall(REQUEST)
        for index, connection in enumerate(self.connections):
            answer = connection.recv(4096)
            while not answer.endswith(b"hello\n"):
                more = connection.recv(4096)
                assert more and answer.startswith(b"HTTP/1.1 200"), answer
                answer += more
            if b"Connection: close" in answer:
                connection.close()
                self.connections[index] = self.connect()


def load_in_turns(clients: Sequence[Client], requests: int) -> list[int]:
    turns = requests // (2 * PAIRS_IN_A_TURN)
    for client in turns * list(clients):
        for _ in range(PAIRS_IN_A_TURN):
            client.ask_twice()
    return [2 * PAIRS_IN_A_TURN * turns] * len(clients)


def compiling_ns(twins: Twins) -> int:
    threads = [thread for pids in twins.pids for thread in Path(f"/proc/{pids[0]}/task").iterdir()]
    compilers = [thread for thread in threads if "Compiler" in (thread / "comm").read_text()]
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in compilers)


def settle(twins: Twins, requests: int) -> None:
    """sonde's coming and going has a JIT compile again, which bench_java_attach.py measures."""
    twins.load(requests)
    for _ in range(MOST_SETTLING_LOADS):
        before = compiling_ns(twins)
        twins.load(SETTLING_REQUESTS)
        if compiling_ns(twins) - before < QUIET_JIT_NS:
            return


@contextmanager
def timing_requests(pid: int) -> Iterator[Process]:
    with Process(SONDE, "latency", "--json", "--requests", "-p", pid) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        yield tracer


def half_round(twins: Twins, which: int, requests: int) -> tuple[float, float, float]:
    """What a request took in the traced one and in the other, and the share of a CPU that sonde took."""
    with timing_requests(twins.pids[which][0]) as tracer:
        if twins.has_jit:
            settle(twins, RECOMPILING_REQUESTS)
        else:
            twins.load(requests // 2)
        parties = (twins.pids[which], twins.pids[1 - which], [tracer.pid])
        start_ns, before = time.monotonic_ns(), [processor_ns(*pids) for pids in parties]
        served = twins.load(requests)
        traced_ns, plain_ns, own_ns = (processor_ns(*pids) - ns for pids, ns in zip(parties, before))
        own_share = own_ns / (time.monotonic_ns() - start_ns)
        (row,) = json.loads(tracer.interrupt().stdout)["functions"]
    assert row["calls"] >= served[which]
    return traced_ns / served[which], plain_ns / served[1 - which], own_share


def compare(name: str, twins: Twins, rounds: int, requests: int) -> list[Row]:
    traced, plain, own = [], [], []
    for _ in range(rounds):
        halves = [half_round(twins, which, requests) for which in range(2)]
        traced_ns, plain_ns, own_share = map(geometric_mean, zip(*halves))
        traced.append(traced_ns / (1 - own_share) / 1000)
        plain.append(plain_ns / 1000)
        own.append(100 * own_share)
    work = f"`latency --requests`, {name}"
    return [
        Row(work, "µs a request", traced, "untraced", plain, 0.99),
        Row(f"{work}: sonde's own part of that", "% of a CPU", own, "a budget", 1),
    ]


def start_tomcat(stack: ExitStack) -> tuple[int, int]:
    """Its pid and its port."""
    base = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    steady = ("-Xms128m", "-XX:-UseDynamicNumberOfCompilerThreads")
    process, port = stack.enter_context(tomcat(DEBIAN_RELEASE, base, *steady))
    (base / "site/users/42").mkdir(parents=True)
    (base / "site/page").rename(base / "site/users/42/profile")
    with timing_requests(process.pid) as tracer:  # the first attach is cheapest before the JIT has done much
        tracer.interrupt()
    return process.pid, port


def on_tomcat() -> list[Row]:
    with on_one_cpu(), ExitStack() as stack:
        servers = [start_tomcat(stack) for _ in range(2)]
        clients = [Client(port) for _, port in servers]
        twins = Twins([[pid] for pid, _ in servers], partial(load_in_turns, clients), has_jit=True)
        settle(twins, WARMING_REQUESTS)
        rows = compare("a small file from Tomcat", twins, TOMCAT_ROUNDS, 8_000)
    return rows


def on_wordpress() -> list[Row]:
    run(INSTALL_PACKAGES, "long-php", timeout_s=600)
    with on_one_cpu(), ExitStack() as stack, ThreadPoolExecutor() as pool:
        sites = [stack.enter_context(wordpress(stack.enter_context(mariadb()), 0, requests_per_worker=0)) for _ in range(2)]

        def load_at_once(requests: int) -> list[int]:
            return [load.result() for load in [pool.submit(site.load, requests, "/") for site in sites]]

        twins = Twins([(site.master.pid, *site.workers()) for site in sites], load_at_once)
        rows = compare("WordPress's front page", twins, WORDPRESS_ROUNDS, 20)
    return rows


def measure() -> Iterator[Row]:
    yield from on_tomcat()
    yield from on_wordpress()
