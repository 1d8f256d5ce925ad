"""Small jobs whose time, waits and memory are planted. The argument names one."""

import os
import sys
import threading
import time
import zlib


def spin(turns):
    while turns: turns -= 1


def heavy():
    spin(7000)


def medium():
    spin(2000)


def light():
    spin(1000)


def split():
    while True:
        heavy()
        medium()
        light()


def ones():
    while True:
        yield 1


def resume():
    """Enters and leaves the evaluator as often as can be."""
    sum(ones())


def squeeze(data):
    while True:
        zlib.compress(data)  # lets go of the GIL


def beside():
    threading.Thread(target=squeeze, args=(os.urandom(1 << 20),)).start()
    split()


def nap():
    time.sleep(0.01)


def naps():
    while True:
        nap()


def hang(lock):
    lock.acquire()


def hangs():
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=hang, args=(lock,)).start()
    print("hanging", file=sys.stderr, flush=True)
    sorted([1], key=lambda item: sys.stdin.readline())


def weigh(item):
    heavy()
    nap()
    return item


def sorts():
    while True:
        [1, 2].sort(key=weigh)


def hoard(kept):
    block = bytearray(5000)
    kept.append(block)


def leak():
    kept = []
    for _ in range(100):
        hoard(kept)
    os._exit(0)


print("running", file=sys.stderr, flush=True)
globals()[sys.argv[1]]()
