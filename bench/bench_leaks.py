"""
What leak tracking costs. Beside heaptrack, both tools get the same load, and the figure is the
processor time of the target and all of the tool's processes, from start to exit. They run at once
on one CPU, so that both meet the same machine. Both walk the stack of every allocation.
sonde keeps the live blocks, searches for lost ones and prints its report;
heaptrack names the frames and compresses a trace of every call, and leaves adding it up to
heaptrack_print; with --raw it leaves the naming for later too.

The other rows are of the target's own process while it works, but for redis, which counts sonde too.
"""

from __future__ import annotations

import ctypes
import os
import re
import resource
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

from measuring import Row, in_turn, processor_ns
from peers import bpftrace
from support.harness import PROGRAMS, SONDE, Word, run
from support.leak_reports import attached, built, last_report, load_redis, redis_server

PEER_ROUNDS = 5
HEAPTRACK_ROUNDS = 11
SAMPLING_ROUNDS = 7
PR_SET_CHILD_SUBREAPER = 36
REDIS_REQUESTS = 100_000
# So that every allocation of PHP's is a call of malloc.
ENVIRONMENT = os.environ | {"USE_ZEND_ALLOC": "0"}
# The probes and tables of bcc's memleak, whose stacks follow frame pointers.
MEMLEAK = """
uprobe:libc:malloc /pid == cpid/ { @size[tid] = arg0; }
uprobe:libc:calloc /pid == cpid/ { @size[tid] = arg0 * arg1; }
uprobe:libc:realloc /pid == cpid/ { @size[tid] = arg1; delete(@live[arg0]); }
uretprobe:libc:malloc, uretprobe:libc:calloc, uretprobe:libc:realloc /pid == cpid/ {
    @live[retval] = @size[tid]; @bytes[ustack] = sum(@size[tid]); delete(@size[tid]);
}
uprobe:libc:free /pid == cpid/ { delete(@live[arg0]); }
END { clear(@live); clear(@bytes); clear(@size); }
""".replace("libc:", "/lib/x86_64-linux-gnu/libc.so.6:")

Tool = Callable[[str], tuple[Word, ...]]


@dataclass(frozen=True)
class Load:
    name: str
    command: str
    work: int  # for under a second untraced
    unit: str


def cost_ns(load: Load, tool: Tool, share: float) -> float:
    """Slow tools get a small share of the work."""
    command = tool(f"{load.command} {int(load.work * share)}")
    result = run(*command, env=ENVIRONMENT, timeout_s=300)
    if command[0] == SONDE:
        assert not any(last_report(result.stdout)["drops"].values()), "sonde dropped events"
    found = re.search(r"each took (\S+) ns", result.stderr)
    assert found, result.stderr
    return float(found[1])


@contextmanager
def adopting_orphans() -> Iterator[None]:
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        yield
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def reaped_ns() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (used.ru_utime + used.ru_stime) * 1e9


def whole_cost_ns(load: Load, heaptrack: tuple[Word, ...] = ()) -> float:
    """Of sonde, or of this command. Each has helpers that it does not wait for, so they are adopted here."""
    before = reaped_ns()
    with adopting_orphans(), suppress(ChildProcessError):
        cost_ns(load, under(*heaptrack) if heaptrack else leaks(), 1)
        while True:
            os.wait()
    return (reaped_ns() - before) / load.work


def leaks(*options: str) -> Tool:
    return lambda command: (SONDE, "leaks", "--json", "--top", 1, *options, "-c", command)


def under(*prefix: Word) -> Tool:
    return lambda command: (*prefix, *command.split())


def at_once(load: Load, heaptrack: tuple[Word, ...]) -> tuple[float, float]:
    """sonde's run is the shorter, so it is repeated. Each tool's processes have an adopter of their own."""
    with on_one_cpu(), ProcessPoolExecutor(2) as pool:
        theirs = pool.submit(whole_cost_ns, load, heaptrack)
        ours: list[float] = []
        while not ours or not theirs.done():
            ours.append(pool.submit(whole_cost_ns, load).result())
    return fmean(ours), theirs.result()


def beside_heaptrack(load: Load, folder: Path) -> Iterator[Row]:
    for options, rounds, goal in (((), HEAPTRACK_ROUNDS, 3), (("--raw",), PEER_ROUNDS, None)):
        heaptrack: tuple[Word, ...] = ("heaptrack", "-o", folder / "heaptrack", *options)
        ours, theirs = zip(*(at_once(load, heaptrack) for _ in range(rounds)))
        peer_name = " ".join(("heaptrack", *options))
        yield Row(f"leaks, {load.name}, target and tool", load.unit, ours, peer_name, theirs, goal)


def beside_slower_peers(load: Load) -> Iterator[Row]:
    peer = bpftrace()
    exact, ebpf, memleak, valgrind = in_turn(
        PEER_ROUNDS,
        partial(cost_ns, load, leaks(), 0.4),
        partial(cost_ns, load, leaks("--no-agent"), 0.04),
        partial(cost_ns, load, lambda command: (*peer.command, "-q", "-e", MEMLEAK, "-c", command), 0.01),
        partial(cost_ns, load, under("valgrind", "-q"), 0.02),
    )
    memleak_name = f"memleak's probes in {peer.name}"
    yield Row(f"leaks, {load.name}", load.unit, exact, memleak_name, memleak, 25)
    yield Row(f"leaks, {load.name}", load.unit, exact, "valgrind", valgrind)
    yield Row(f"leaks --no-agent, {load.name}", load.unit, ebpf, memleak_name, memleak, 2)


@contextmanager
def on_one_cpu() -> Iterator[None]:
    """Children that are started meanwhile take turns on it, and so meet the same machine."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def request_ns(socket: Path, *pids: int) -> float:
    before = processor_ns(*pids)
    load_redis(socket, REDIS_REQUESTS, "set,get")
    return (processor_ns(*pids) - before) / (2 * REDIS_REQUESTS)


def sampling_redis() -> Row:
    """Two servers are loaded at once, and swap between being sampled and not."""
    pairs = []
    with on_one_cpu(), ExitStack() as stack, ThreadPoolExecutor() as pool:
        folders = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        servers = [stack.enter_context(redis_server(folder)) for folder in folders]
        for _ in range(SAMPLING_ROUNDS):
            servers.reverse()
            (sampled, sampled_socket), (plain, plain_socket) = servers
            with attached(sampled.pid, "--sample") as tracker:
                ours = pool.submit(request_ns, sampled_socket, sampled.pid, tracker.pid)
                theirs = pool.submit(request_ns, plain_socket, plain.pid)
                pairs.append((ours.result(), theirs.result()))
                tracker.interrupt()
    sampled_ns, plain_ns = zip(*pairs)
    work = "leaks --sample, redis-server, pipelined SET and GET"
    return Row(work, "ns a request", sampled_ns, "untraced", plain_ns, 0.95)


def sampling(load: Load) -> Row:
    """A sampled run and a plain one at once, long enough for sonde's start not to matter."""
    with on_one_cpu(), ThreadPoolExecutor() as pool:
        tools = (leaks("--sample"), under())
        sampled, plain = zip(
            *(list(pool.map(lambda tool: cost_ns(load, tool, 8), tools)) for _ in range(SAMPLING_ROUNDS))
        )
    return Row(f"leaks --sample, {load.name}", load.unit, sampled, "untraced", plain, 0.95)


def measure() -> Iterator[Row]:
    script = PROGRAMS / "leaks/requests.php"
    php = Load("php on malloc", f"/usr/bin/php -n {script}", 500, "ns a round")
    churn = Load("malloc and free alone", str(built("churn.c")), 2_500_000, "ns a pair")
    with tempfile.TemporaryDirectory() as folder:
        for load in (php, churn):
            yield from beside_heaptrack(load, Path(folder))
            yield from beside_slower_peers(load)
    yield sampling(replace(php, name="php", command=f"env USE_ZEND_ALLOC=1 {php.command}"))
    yield sampling(php)
    yield sampling_redis()
