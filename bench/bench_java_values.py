"""What a row for each value of a String adds to a call, beside timing it alone."""

from __future__ import annotations

from collections.abc import Iterator

from bench_java import BATCH, costs, start_jvm, timed
from measuring import Row, less


def measure() -> Iterator[Row]:
    with start_jvm() as first, timed("Cost.keyed") as second, timed("Cost.keyed", "--by", "args[0]") as third:
        alone, plain, keyed = costs("keyed", *((jvm, BATCH) for jvm in (first, second, third)))
    work = "Java: added to a call by `latency --by` a String"
    yield Row(work, "ns", less(keyed, alone), "plain `latency`", less(plain, alone), 0.5)
