"""
What leak tracking costs a program: the CPU time of its own process, while it works. That leaves
out each tracker's start, and what sonde and heaptrack do beside it on another core, but for the
redis row, which counts sonde too.
"""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from measuring import Row, Rounds, in_turn, processor_ns
from peers import bpftrace
from support.harness import PROGRAMS, SONDE, Word, run
from support.leak_reports import attached, built, last_report, load_redis, redis_server

PEER_ROUNDS = 11
SAMPLING_ROUNDS = 7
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


def compare(load: Load, ours: tuple[Tool, float], theirs: tuple[Tool, float]) -> list[Rounds]:
    return in_turn(PEER_ROUNDS, partial(cost_ns, load, *ours), partial(cost_ns, load, *theirs))


def leaks(*options: str) -> Tool:
    return lambda command: (SONDE, "leaks", "--json", "--top", 1, *options, "-c", command)


def under(*prefix: Word) -> Tool:
    return lambda command: (*prefix, *command.split())


def beside_peers(load: Load, folder: Path) -> Iterator[Row]:
    peer = bpftrace()
    exact, heaptrack = compare(
        load, (leaks(), 0.4), (under("heaptrack", "--raw", "-o", folder / "heaptrack"), 0.2)
    )
    ebpf, memleak = compare(
        load,
        (leaks("--no-agent"), 0.04),
        (lambda command: (*peer.command, "-q", "-e", MEMLEAK, "-c", command), 0.01),
    )
    (valgrind,) = in_turn(PEER_ROUNDS, lambda: cost_ns(load, under("valgrind", "-q"), 0.02))
    memleak_name = f"memleak's probes in {peer.name}"
    yield Row(f"leaks, {load.name}", load.unit, exact, "heaptrack", heaptrack, 2)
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
            yield from beside_peers(load, Path(folder))
    yield sampling(replace(php, name="php", command=f"env USE_ZEND_ALLOC=1 {php.command}"))
    yield sampling(php)
    yield sampling_redis()
