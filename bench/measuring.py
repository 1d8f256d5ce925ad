"""What the benchmarks share. Each bench_NAME.py has `measure() -> Iterator[Row]`."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

Rounds = Sequence[float]  # one figure for each round

LEAST_ROUNDS = 5  # with fewer, not even the lowest and the highest hold the median that surely
DOUBT = 0.1


@dataclass(frozen=True)
class Row:
    """A virtual machine's speed jumps, but seldom within a round, so rounds are compared one by one."""

    work: str
    unit: str
    sonde: Rounds | float  # a number is of one long run, and has no spread
    peer_name: str
    peer: Rounds | float  # a number is a budget
    goal: float | None = None  # times better than the peer; 0.95 allows 5% worse
    more_is_better: bool = False

    def markdown(self) -> str:
        own = self.sonde if isinstance(self.sonde, Sequence) else [self.sonde] * LEAST_ROUNDS
        peer = self.peer if isinstance(self.peer, Sequence) else [self.peer] * len(own)
        pairs = zip(own, peer, strict=True) if self.more_is_better else zip(peer, own, strict=True)
        # A cost so small that noise makes it negative is no loss.
        ratios = [top / bottom if bottom > 0 else math.inf for top, bottom in pairs]
        low, high = spread(ratios)
        cells = (
            self.work,
            f"{figure(statistics.median(own))} {self.unit}",
            self.peer_name,
            f"{figure(statistics.median(peer))} {self.unit}",
            f"{figure(statistics.median(ratios))}x",
            f"{figure(low)} to {figure(high)}" if own is self.sonde else "",
            "" if self.goal is None else f"{figure(self.goal)}x",
            "" if self.goal is None else "yes" if low >= self.goal else "**no**" if high < self.goal else "**unclear**",
        )
        return f"| {' | '.join(cells)} |"


def spread(values: Rounds) -> tuple[float, float]:
    """The two of them between which their true median lies nine times in ten, however they are distributed."""
    count = len(values)
    assert count >= LEAST_ROUNDS, f"{count} rounds have no spread"
    left_out = 0
    while 2 * sum(math.comb(count, below) for below in range(left_out + 2)) <= DOUBT * 2**count:
        left_out += 1
    ordered = sorted(values)
    return ordered[left_out], ordered[-1 - left_out]


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def in_turn(rounds: int, *measurements: Callable[[], float]) -> list[Rounds]:
    """Take the measurements in turn, so that a change in the machine's load falls on all."""
    return list(zip(*([measure() for measure in measurements] for _ in range(rounds))))


def scaled(factor: float, rounds: Rounds) -> Rounds:
    return [factor * each for each in rounds]


def less(rounds: Rounds, base: Rounds) -> Rounds:
    return [each - other for each, other in zip(rounds, base, strict=True)]


def processor_ns(*pids: int) -> int:
    """What all their threads have used so far, from the clock that clock_getcpuclockid would give."""
    return sum(time.clock_gettime_ns(~pid << 3 | 2) for pid in pids)
