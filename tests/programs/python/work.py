"""Small jobs whose time, waits and memory are planted. The argument names one."""

import os
import sys
import threading
import time
import zlib
from typing import Iterator


def spin(turns: int) -> None:
    while turns: turns -= 1


def heavy(unit: int) -> None:
    spin(7 * unit)


def medium(unit: int) -> None:
    spin(2 * unit)


def light(unit: int) -> None:
    spin(unit)


def split() -> None:
    """Rounds vary in length, so that they can't keep step with a sampler."""
    seed = 1
    while True:
        seed = seed * 75 % 65537
        unit = 1000 + seed % 2000
        heavy(unit)
        medium(unit)
        light(unit)


def ones() -> Iterator[int]:
    while True:
        yield 1


def resume() -> None:
    """Enters and leaves the evaluator as often as can be."""
    sum(ones())


def squeeze(data: bytes) -> None:
    while True:
        zlib.compress(data)  # lets go of the GIL


def beside() -> None:
    """On one CPU, the two threads get like shares whatever else is running."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    threading.Thread(target=squeeze, args=(os.urandom(1 << 20),)).start()
    split()


def nap() -> None:
    time.sleep(0.01)


def naps() -> None:
    while True:
        nap()


def hang(lock: threading.Lock) -> None:
    lock.acquire()


def hangs() -> None:
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=hang, args=(lock,)).start()
    print("hanging", file=sys.stderr, flush=True)
    sorted([1], key=lambda item: sys.stdin.readline())


def weigh(item: int) -> int:
    heavy(1000)
    nap()
    return item


def sorts() -> None:
    while True:
        [1, 2].sort(key=weigh)


def hoard(kept: "list[object]") -> None:
    block = bytearray(5000)
    kept.append(block)


def leak() -> None:
    kept: "list[object]" = []
    for _ in range(100):
        hoard(kept)
    os._exit(0)


print("running", file=sys.stderr, flush=True)
globals()[sys.argv[1]]()
