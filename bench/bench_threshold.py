"""
What `latency --slower-than` adds to a call that is under the threshold, beside what plain `latency`
adds to it. Each way has a process of its own, and they work in turn.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from bench_java import BATCH, costs, start_jvm, timed
from measuring import Row, Rounds, in_turn, less
from support.harness import SONDE, Process, Word, program
from support.php import DEBIAN, OPCACHE, php

ROUNDS = 41
CALLS = 200_000
THRESHOLD = ("--slower-than", "10s")
# More options, and how many times the cost of plain `latency` they may have.
WAYS = (((), 1.5), (("--stack",), 1.5), (("--show", "args[0]"), 1.5), (("--breakdown",), 3), (("--callees",), 3))
OPTIONS = [(), *((*THRESHOLD, *options) for options, _ in WAYS)]


def rows(language: str, alone: Rounds, plain: Rounds, *others: Rounds) -> Iterator[Row]:
    for (options, most), rounds in zip(WAYS, others, strict=True):
        work = f"{language}: added to a call under `{' '.join(('--slower-than', *options[:1]))}`"
        yield Row(work, "ns", less(rounds, alone), "plain `latency`", less(plain, alone), 1 / most)


def java_rows() -> Iterator[Row]:
    with ExitStack() as stack:
        enter = stack.enter_context
        jvms = (enter(start_jvm()), *(enter(timed("Cost.keyed", *options)) for options in OPTIONS))
        measured = costs("keyed", *((jvm, BATCH) for jvm in jvms))
    return rows("Java", *measured)


@contextmanager
def started(command: Sequence[Word]) -> Iterator[Process]:
    with Process(*command) as target:
        target.wait_for("ready")
        yield target


@contextmanager
def traced(command: Sequence[Word], *options: str) -> Iterator[Process]:
    with started(command) as target, Process(SONDE, "latency", "--json", "-p", target.pid, *options, "keyed") as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        yield target
        (row,) = json.loads(tracer.interrupt().stdout)["functions"]
        assert row["calls"] + row["faster"] == ROUNDS * CALLS
        assert row["floor_ns"] < 150, "it was timed by probes"


def call_ns(target: Process) -> float:
    target.send(str(CALLS))
    return float(target.read_line())


def program_rows(language: str, command: Sequence[Word], *common: str) -> Iterator[Row]:
    with ExitStack() as stack:
        ways = (started(command), *(traced(command, *common, *options) for options in OPTIONS))
        measured = in_turn(ROUNDS, *(partial(call_ns, stack.enter_context(way)) for way in ways))
    return rows(language, *measured)


def measure() -> Iterator[Row]:
    yield from java_rows()
    yield from program_rows("PHP", (*php(DEBIAN, *OPCACHE), Path(__file__).resolve().parent / "programs/php/quick.php"))
    yield from program_rows("`--fast`", (program("latency/quick.c"),), "--fast")
