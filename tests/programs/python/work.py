"""Small jobs whose time, waits and memory are planted. The argument names one."""

import os
import sys
import threading
import time
import zlib
from typing import Iterator


def spin(turns: int) -> None:
    while turns: turns -= 1


def heavy() -> None:
    spin(7000)


def medium() -> None:
    spin(2000)


def light() -> None:
    spin(1000)


def split() -> None:
    while True:
        heavy()
        medium()
        light()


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
    heavy()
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
