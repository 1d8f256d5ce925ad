"""What a row for each value of a String adds to a call, beside timing it alone."""

from __future__ import annotations

import json
from collections.abc import Iterator

from bench_java import MEASURING_MS, start_jvm
from measuring import Row
from support.harness import SONDE, Process
from support.jvm import Jvm


def keyed_ns(jvm: Jvm) -> float:
    return float(jvm.call(f"Cost keyedNs 100000 {MEASURING_MS}"))


def with_latency(jvm: Jvm, *options: str) -> float:
    with Process(SONDE, "latency", "--json", "-p", jvm.pid, *options, "Cost.keyed") as tracer:
        tracer.wait_for("Ctrl-C", "stderr")
        jvm.call("Cost takeCalls")
        found = keyed_ns(jvm)
        rows = json.loads(tracer.interrupt().stdout)["functions"]
    assert sum(row["calls"] for row in rows) == int(jvm.call("Cost takeCalls"))
    return found


def measure() -> Iterator[Row]:
    with start_jvm() as jvm:
        alone = keyed_ns(jvm)
        plain = with_latency(jvm) - alone
        keyed = with_latency(jvm, "--by", "args[0]") - alone
    yield Row("Java: added to a call by `latency --by` a String", "ns", keyed, "plain `latency`", plain, 0.5)
