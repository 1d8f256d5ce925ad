"""Does a slice of work for each line of standard input."""

import sys


def work(depth: int) -> int:
    if depth > 0:
        return work(depth - 1) + 1
    return sum(len(f"row {number}") for number in range(40_000))


for _ in sys.stdin:
    print(work(20), flush=True)
