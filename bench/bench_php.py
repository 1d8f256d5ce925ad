"""What tracing adds to a PHP call, beside Xdebug's function trace, and what it adds to others."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from statistics import fmean

from measuring import Row, in_turn
from support.harness import CACHE, SONDE, Process, make_once, run, tracing
from support.php import DEBIAN, OPCACHE, SCRIPTS, jit, php

ROUNDS = 21
TURNS = 5  # of sonde's clauses and of Xdebug, in one round
JIT_MODES = ("tracing", "function")
ROWS = (
    ("PHP: `sonde latency`, added to a call", "Xdebug's trace", 10.0),
    ("PHP: entry and return clauses, added", "Xdebug's trace", 8.0),
    ("PHP: a call of another function meanwhile", "untraced", 0.95),
    ("PHP: the traced call after sonde has gone", "untraced", 0.95),
    ("PHP: a call of another function, beside `--by`", "untraced", 0.95),
    ("PHP: a call of a function, beside `--queries`", "untraced", 0.95),
    ("PHP: a call of a built-in method, beside `--queries`", "untraced", 0.95),
    *(
        (f"PHP, {mode} JIT: a call of {what}", "untraced", 0.95)
        for mode in JIT_MODES
        for what in ("a function meanwhile", "another method meanwhile", "a method, beside `--queries`")
    ),
)
PROBES = """
php$target:App\\Repo:find:entry { self->start = timestamp; }
php$target:App\\Repo:find:return { @ = quantize(timestamp - self->start); }
"""


def xdebug() -> Path:
    """Unpacked, since installing the package would slow every PHP on the machine."""
    root = CACHE / "xdebug"
    version = run(*php(), "-r", "echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;").stdout

    def unpack() -> None:
        root.mkdir(exist_ok=True)
        run("apt-get", "download", f"php{version}-xdebug", cwd=root, timeout_s=300)
        run("dpkg-deb", "-x", max(root.glob("*.deb")), root)

    return next(make_once(root, unpack).glob("usr/lib/php/*/xdebug.so"))


@contextmanager
def timed_php(*settings: str) -> Iterator[Process]:
    with Process(*php(DEBIAN, *OPCACHE, "extension=pdo", *settings), SCRIPTS / "timed.php") as target:
        target.wait_for("ready")
        yield target


def time_calls(target: Process, calls: int, others: int = 40_000) -> list[float]:
    """Nanoseconds a call, of the traced method, of another, of a built-in one, and of a function."""
    target.send(f"{calls} {others}")
    return [float(word) for word in target.read_line().split()]


@contextmanager
def latency(target: Process) -> Iterator[Process]:
    command = (SONDE, "latency", "--json", "--interval", "100ms", "-p", target.pid)
    with Process(*command, "App\\Repo::find") as tracer:
        tracer.read_line()
        yield tracer
        assert "find" in tracer.interrupt().stdout


@contextmanager
def asking(target: Process, *options: str) -> Iterator[Process]:
    with Process(SONDE, "latency", "-p", target.pid, *options) as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        yield tracer
        assert tracer.interrupt().returncode == 0


def under(tracer: AbstractContextManager[Process], target: Process, calls: int) -> list[float]:
    with tracer:
        return time_calls(target, calls)


def beside_xdebug(target: Process, folder: str) -> tuple[float, float]:
    """A call under sonde's clauses and one under Xdebug. They take short turns on one CPU, to meet one speed."""
    options = ("mode=trace", "start_with_request=yes", f"output_dir={folder}", "use_compression=0")
    settings = (f"zend_extension={xdebug()}", *(f"xdebug.{o}" for o in options))
    allowed = os.sched_getaffinity(0)
    with timed_php(*settings) as peer, tracing(PROBES, "-p", target.pid):
        for process in (target, peer):
            os.sched_setaffinity(process.pid, {min(allowed)})
        probed, traced = in_turn(TURNS, lambda: time_calls(target, 5_000, 1)[0], lambda: time_calls(peer, 500, 1)[0])
    os.sched_setaffinity(target.pid, allowed)
    return fmean(probed), fmean(traced)


def under_jit(mode: str) -> list[tuple[float, float]]:
    with timed_php(*jit(mode)) as target:
        _, plain_other, _, plain = time_calls(target, 40_000)
        _, timed_other, _, timed = under(latency(target), target, 40_000)
        _, asked_other, *_ = under(asking(target, "--queries"), target, 40_000)
    return [(timed, plain), (timed_other, plain_other), (asked_other, plain_other)]


def measure_round(folder: str) -> list[tuple[float, float]]:
    """sonde's figure and its peer's, for each of ROWS."""
    with timed_php() as target:
        plain, plain_other, plain_built_in, _ = time_calls(target, 40_000)
        timed, timed_other, *_ = under(latency(target), target, 40_000)
        after, *_ = time_calls(target, 40_000)
        probed, traced = beside_xdebug(target, folder)
        _, by_other, *_ = under(asking(target, "--by", "args[0] % 2", "App\\Repo::find"), target, 500)
        _, asked_other, asked_built_in, _ = under(asking(target, "--queries"), target, 40_000)
    traced -= plain
    return [
        *((timed - plain, traced), (probed - plain, traced), (timed_other, plain_other), (after, plain)),
        *((by_other, plain_other), (asked_other, plain_other), (asked_built_in, plain_built_in)),
        *(pair for mode in JIT_MODES for pair in under_jit(mode)),
    ]


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        rounds = [measure_round(folder) for _ in range(ROUNDS)]
    for (work, peer_name, goal), pairs in zip(ROWS, zip(*rounds)):
        ours, theirs = zip(*pairs)
        yield Row(work, "ns", ours, peer_name, theirs, goal)
